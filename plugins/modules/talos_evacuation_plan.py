# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_evacuation_plan
short_description: Check that a cluster can do without some nodes together
description:
  - Checks for all hosts in C(talos_nodes) at once what M(bronze.talos.longhorn_evacuate) and
    M(bronze.talos.node_drain) would refuse, and that etcd keeps its quorum without them. It changes nothing.
  - Run it once for the play.
extends_documentation_fragment: [bronze.talos._common, bronze.talos._common.internal]
"""

EXAMPLES = r"""
- name: Check the evacuation
  bronze.talos.talos_evacuation_plan:
  run_once: true
"""

RETURN = r"""
targets:
  description: The hosts that were checked.
  type: list
  elements: str
  returned: success
"""


from ..module_utils._base.errors import Problem, refuse_if_any
from ..module_utils._cluster.context import Context, Params, Result, Scope
from ..module_utils._cluster.disruption.drain import pod_problems
from ..module_utils._cluster.disruption.guards import problems_with
from ..module_utils._cluster.record.service import node_names
from ..module_utils._cluster.session import Session
from ..module_utils._cluster.unknown_nodes import warn_of_unknown_nodes
from ..module_utils._contracts.guard import Disruption
from ..module_utils._inventory.cluster import Node

SCOPE: Scope = "play"


def run(params: Params, context: Context) -> Result:
    targets = context.named_targets()
    for session in targets:
        warn_of_unknown_nodes(session)
    refuse_if_any(problem for session, nodes in targets.items() for problem in _problems(session, nodes))
    return {"targets": [node.name for nodes in targets.values() for node in nodes]}


def _problems(session: Session, nodes: list[Node]) -> list[Problem]:
    names = dict(zip(nodes, node_names(session.records, nodes), strict=True))
    return [*problems_with(session, Disruption(names, "evacuate")), *pod_problems(session, names)]
