# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_restore
short_description: Replace a cluster's etcd with a snapshot
description:
  - Needs C(talos_confirm) to name the cluster, and C(downtime) in C(talos_allow) if etcd still has quorum.
  - Before it touches a machine, it verifies the snapshot's checksum and that the snapshot is this cluster's.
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
"""

from ..module_utils._cluster.context import Context, Params, Result, Scope
from ..module_utils._jobs.recovery.restore import restore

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
        "previous": done.previous and str(done.previous),
    }
