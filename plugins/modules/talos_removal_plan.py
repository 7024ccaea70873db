# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_removal_plan
short_description: Check that nodes can be removed, and put them in order
description:
  - Checks for all hosts in C(talos_nodes) what M(bronze.talos.talos_remove) and M(bronze.talos.longhorn_evacuate)
    would refuse. It fails with all problems at once, and changes nothing.
  - Quorum is counted as it will be once the earlier hosts are gone. Dead hosts go first.
  - Prints for each host the replicas that move, the partitions and disks that are wiped, and the data that is lost.
  - Run it once for the play.
extends_documentation_fragment: [bronze.talos._common, bronze.talos._common.internal]
"""

EXAMPLES = r"""
- name: Check the removal
  bronze.talos.talos_removal_plan:
  run_once: true
  register: removal
"""

RETURN = r"""
leads:
  description: One host for each cluster that has work left.
  type: list
  elements: str
  returned: success
targets:
  description: The hosts that are not wholly removed yet, in the order in which to remove them.
  type: list
  elements: str
  returned: success
recorded:
  description: Those targets whose Node the cluster record knows. Only they can be evacuated.
  type: list
  elements: str
  returned: success
"""


from ..module_utils._base.errors import Problem, collecting, refuse_if_any
from ..module_utils._cluster.context import Context, Params, Result, Scope
from ..module_utils._cluster.disruption.operation import begin_operation
from ..module_utils._jobs.site.survey import warn_of_unknown_variables
from ..module_utils._operations.removal.checks import plan_removal
from ..module_utils._operations.removal.remove import describe

SCOPE: Scope = "play"


def run(params: Params, context: Context) -> Result:
    warn_of_unknown_variables(context)
    problems: list[Problem] = []
    orders, lines = [], list[str]()
    for session, nodes in context.named_targets().items():
        with collecting(problems):
            orders.append(plan_removal(session, nodes))
            lines += (describe(session, each) for each in orders[-1])
    refuse_if_any(problems)
    for session, nodes in context.named_targets().items():
        for node in nodes:
            begin_operation(session, node, "remove")
    context.controller.say("\n".join(lines) or "Nothing to do.")
    removals = [each for order in orders for each in order]
    return {
        "leads": [order[0].node.name for order in orders if order],
        "targets": [each.node.name for each in removals],
        "recorded": [each.node.name for each in removals if each.is_recorded],
    }
