# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_contract_move
short_description: Move a running cluster to the inventory's config contract
description:
  - Does nothing unless C(talos_config_contract) was raised, and needs C(talos_confirm_contract) to begin.
  - First proves for every member that its config means the same under the new contract, and writes the patches in the
    new form beside the old ones.
  - Then moves one worker, each control plane, and the other workers. A node that is not healthy afterwards gets its
    old config again, and the move stops.
  - A node that needs a reboot for the move is left to M(bronze.talos.talos_upgrade).
  - Run it on one host of each cluster.
extends_documentation_fragment: [bronze.talos._common, bronze.talos._common.nodes]
"""

EXAMPLES = r"""
- name: Move to the inventory's contract
  bronze.talos.talos_contract_move:
  run_once: true
  vars:
    talos_confirm_contract: v1.14
"""

RETURN = r"""
moved:
  description: The hosts that got their config in the new layout, in order.
  type: list
  elements: str
  returned: success
finished:
  description: Whether this task ended the move, so that the cluster record now has the new contract.
  type: bool
  returned: success
"""

from ..module_utils._cluster.context import Context, Params, Result, Scope
from ..module_utils._operations.contract.move import move_cluster

SCOPE: Scope = "cluster"
ARGUMENT_SPEC = {"nodes": {"type": "list", "elements": "str"}}


def run(params: Params, context: Context) -> Result:
    outcome = move_cluster(context.session, context.targets(context.session, params["nodes"]))
    return {"changed": bool(outcome.moved) or outcome.finished, **vars(outcome)}
