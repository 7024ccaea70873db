# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_destroy
short_description: Return every node of a cluster to maintenance mode
description:
  - Needs C(talos_confirm) to name the cluster. Saves a last snapshot, then wipes the config and the runtime data of
    the workers, and then of the control planes. Talos stays installed.
  - Data disks are wiped only with C(wipe_data_disks) in C(talos_allow). No file in the cluster folder is deleted.
  - Names the data that each machine loses. A data volume whose keys are all locked to C(STATE) needs C(local_data) in
    C(talos_allow).
  - A machine that is not this cluster's is not touched. One that does not answer, or has another certificate
    authority, must be in C(talos_confirm) too.
  - Run it on one host of the cluster.
extends_documentation_fragment: [bronze.talos._common, bronze.talos._common.nodes]
"""

EXAMPLES = r"""
- name: Tear the cluster down
  bronze.talos.talos_destroy:
  vars:
    talos_confirm: staging
  run_once: true
"""

RETURN = r"""
wiped:
  description: For each host, the partitions and disks that this task had it wipe.
  type: dict
  returned: success
  sample: {w1: [STATE, EPHEMERAL, /dev/nvme0n1]}
lost:
  description: For each host, the data that its wipe destroys.
  type: dict
  returned: success
  sample: {w1: [the folder /var/lib/rook]}
"""

from ..module_utils._cluster.context import Context, Params, Result, Scope
from ..module_utils._operations.destroy.destroy import destroy

SCOPE: Scope = "cluster"
ARGUMENT_SPEC = {"nodes": {"type": "list", "elements": "str"}}


def run(params: Params, context: Context) -> Result:
    doomed = destroy(context.session, context.targets(context.session, params["nodes"]))
    return {
        "changed": bool(doomed),
        "wiped": {node.name: each.wipe.names for node, each in doomed.items()},
        "lost": {node.name: [loss.subject for loss in each.lost] for node, each in doomed.items()},
    }
