# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_remove
short_description: Remove a node from its cluster for good
description:
  - Needs C(talos_confirm) to name the host. Refuses to break quorum, to remove the last control plane, and to wipe
    a node that still has Longhorn replicas. Move those with M(bronze.talos.longhorn_evacuate) first.
  - Drains the node, takes it out of etcd, resets it to maintenance mode, deletes its Node and Longhorn's node, and
    marks it as removed in the cluster record.
  - Data disks are wiped only with C(wipe_data_disks) in C(talos_allow).
  - Any other data that the wipe would destroy is named, and needs C(local_data) in C(talos_allow).
  - A host that is dead, already wiped or half removed gets the steps that are left.
extends_documentation_fragment: bronze.talos._common
"""

EXAMPLES = r"""
- name: Move the replicas off the node
  bronze.talos.longhorn_evacuate:
    state: evacuated
    purpose: removal

- name: Remove it
  bronze.talos.talos_remove:
  vars:
    talos_confirm: w3
"""

RETURN = r"""
left_etcd:
  description: Whether this task removed its etcd member.
  type: bool
  returned: success
wiped:
  description: The partitions and disks that this task had the machine wipe.
  type: list
  elements: str
  returned: success
  sample: [STATE, EPHEMERAL, /dev/nvme0n1]
lost:
  description: The data that the wipe destroys.
  type: list
  elements: str
  returned: success
  sample: [the hostPath /var/cache/builds of pod ci/runner-0]
"""


from ..module_utils._cluster.context import Context, Params, Result
from ..module_utils._engine.runner import run_steps
from ..module_utils._operations.removal.remove import NodeRemoval


def run(params: Params, context: Context) -> Result:
    removal = NodeRemoval(context.session, context.node)
    return {"changed": run_steps(context.session, removal.step).changed, **removal.result}
