# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_restore
short_description: Replace a cluster's etcd with a snapshot
description:
  - Needs C(talos_confirm) to name the cluster, and C(downtime) in C(talos_allow) if etcd still has quorum.
  - Before it touches a machine, it verifies the snapshot's checksum and that the snapshot is this cluster's.
  - Refuses if the wipe would destroy other data on a control plane, unless C(talos_allow) has C(local_data).
  - Saves what etcd still holds. Without quorum, it also copies each member's database file.
  - Compares Longhorn's replicas with the nodes' disks before etcd starts. A volume with no replica left stays down.
  - Wipes etcd's data from the control planes, configures those in maintenance mode for the cluster in the snapshot,
    starts etcd on C(talos_bootstrap_host), and waits for the others to join.
  - Then enters the present machines in the cluster record, and restarts the kubelets and network pods.
  - A control plane that does not answer stops it, unless C(talos_confirm) names that host too.
  - Run it on one host of the cluster.
extends_documentation_fragment: [bronze.talos._common, bronze.talos._common.nodes]
options:
  snapshot:
    description:
      - The snapshot file. By default C(talos_snapshot).
      - A copy of a member's database file needs C(unverified_snapshot) in C(talos_allow).
      - An encrypted one is decrypted with C(talos_backup_identity).
    type: path
"""

EXAMPLES = r"""
- name: Recover the cluster
  bronze.talos.talos_restore:
    snapshot: /srv/backup/etcd/etcd-prod-20260301T020000Z.snapshot
  vars:
    talos_confirm: prod
  run_once: true
"""

RETURN = r"""
wiped:
  description: The control planes whose etcd data was wiped.
  type: list
  elements: str
  returned: success
installed:
  description: The control planes that were in maintenance mode, and were configured.
  type: list
  elements: str
  returned: success
previous:
  description: A snapshot of what etcd held just before the wipe, or null if no member could give one.
  type: str
  returned: success
databases:
  description: The copies of the members' database files, which are made if etcd has no quorum.
  type: list
  elements: str
  returned: success
lost:
  description: By host, the data that the wipe destroyed besides etcd's.
  type: dict
  returned: success
corrections:
  description: What was changed in the restored objects because it no longer matched the machines.
  type: list
  elements: str
  returned: success
revoked:
  description:
    - The Secrets in C(kube-system) that were deleted because a rotation had replaced their bootstrap token.
    - In check mode it also has any bootstrap token of your own, which a real run keeps.
  type: list
  elements: str
  returned: success
next_steps:
  description: What is left for the operator to do.
  type: list
  elements: str
  returned: success
"""

from ..module_utils._cluster.context import Context, Params, Result, Scope
from ..module_utils._operations.restore.restore import restore

SCOPE: Scope = "cluster"
ARGUMENT_SPEC = {"snapshot": {"type": "path"}, "nodes": {"type": "list", "elements": "str"}}
OPTION_VARIABLES = {"snapshot": "talos_snapshot"}


def run(params: Params, context: Context) -> Result:
    session = context.session
    with session.exclusive("controlplane"):
        done = restore(session, context.targets(session, params["nodes"]))
    return {
        "changed": True,
        "wiped": [node.name for node in done.wiped],
        "installed": [node.name for node in done.installed],
        "previous": done.previous.snapshot and str(done.previous.snapshot),
        "databases": [str(path) for path in done.previous.databases],
        "lost": {node.name: [loss.subject for loss in lost] for node, lost in done.lost.items()},
        "corrections": list(done.corrections),
        "revoked": list(done.revoked),
        "next_steps": list(done.next_steps),
    }
