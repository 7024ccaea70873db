# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_patch_together
short_description: Render and apply the configs of many nodes in one task
description:
  - Does what M(bronze.talos.talos_patch) does, with the same checks, for all nodes of the play at once.
  - Workers whose change restarts nothing get it side by side, as many as the forks and eight at most. Any other node
    goes before them, alone.
  - Run it once for the play.
extends_documentation_fragment: [bronze.talos._common, bronze.talos._common.nodes]
"""

EXAMPLES = r"""
- name: Give every worker its new labels
  bronze.talos.talos_patch_together:
  run_once: true
"""

RETURN = r"""
hosts:
  description: The hosts that were changed.
  type: list
  elements: str
  returned: once the nodes are planned
failures:
  description: The cause for each host whose change failed. No other change begins after one has.
  type: dict
  returned: once the nodes are planned
changed_by_host:
  description: For each of the task's nodes, whether it was changed.
  type: dict
  returned: once the nodes are planned
"""

from ..module_utils._cluster.configure.converge import warn_if_deferred
from ..module_utils._cluster.configure.plan import plan_nodes
from ..module_utils._cluster.configure.together import converge_all
from ..module_utils._cluster.context import Context, Params, Result, Scope
from ..module_utils._cluster.state import observe_cluster

SCOPE: Scope = "play"


def run(params: Params, context: Context) -> Result:
    among = params["nodes"]
    targets = {session: nodes for session in context.sessions if (nodes := context.targets(session, among))}
    plans = {
        session: plan_nodes(session, observe_cluster(session, nodes, with_stage=False), nodes)
        for session, nodes in targets.items()
    }
    for session, plan in plans.items():
        for each in plan.nodes.values():
            warn_if_deferred(session, each)
    failures: dict[str, str] = {}
    hosts = [node.name for session, plan in plans.items() for node in converge_all(session, plan, failures)]
    changed_by_host = {node.name: False for nodes in targets.values() for node in nodes} | dict.fromkeys(hosts, True)
    result = {"changed": bool(hosts), "hosts": hosts, "failures": failures, "changed_by_host": changed_by_host}
    message = "\n".join(f"{host}: {cause}" for host, cause in failures.items())
    return {**result, "failed": True, "msg": message} if failures else result
