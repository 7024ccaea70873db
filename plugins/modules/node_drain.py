# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: node_drain
short_description: Cordon a node and evict its pods, within their PodDisruptionBudgets
description:
  - Marks the node out of service in the cluster record, cordons it, evicts its pods concurrently, and waits for its
    volumes to detach. DaemonSet pods, mirror pods and finished pods stay. Data in C(emptyDir) volumes is lost.
  - An eviction that a PodDisruptionBudget refuses is retried until the deadline. Then the task undoes its cordon, and
    fails with the names of the pod and the budget.
  - Refuses at once a pod under two budgets, and a pod without a controller unless C(talos_allow) has
    C(ownerless_pods).
  - A drain stops the node's Longhorn replicas, so it passes the same gate as M(bronze.talos.longhorn_evacuate).
  - Check mode fails on what would be refused, and returns what would be waited for.
extends_documentation_fragment: bronze.talos._common
options:
  state:
    description: V(uncordoned) undoes this module's own cordon. One that was there before stays.
    type: str
    choices: [drained, uncordoned]
    default: drained
  reason:
    description: Why the node is out of service. It is only stored and shown. A node that is out keeps its own.
    type: str
    default: evacuate
  timeout:
    description: Seconds in which the pods must leave and the volumes detach. Replaces C(talos_drain_timeout).
    type: int
  allow_dead:
    description: Only cordon a node that is not Ready, instead of refusing because its pods cannot be stopped.
    type: bool
    default: false
  wait:
    description: With O(state=uncordoned), wait first until the node is Ready.
    type: bool
    default: true
"""

EXAMPLES = r"""
- name: Drain the node
  bronze.talos.node_drain:
    state: drained
    timeout: 1200

- name: Let pods back
  bronze.talos.node_drain:
    state: uncordoned
"""

RETURN = r"""
evicted:
  description: The evicted pods, as C(namespace/name).
  type: list
  elements: str
  returned: when O(state=drained)
blockers:
  description: In check mode, the budgets and volumes that would hold the drain up as they are now.
  type: list
  elements: str
  returned: when O(state=drained)
"""

from ..module_utils._cluster.context import Context, Params, Result
from ..module_utils._cluster.disruption.drain import Drain, uncordon_step
from ..module_utils._cluster.disruption.operation import requested_disruption
from ..module_utils._cluster.etcd.guard import EtcdGuard
from ..module_utils._engine.runner import run_steps

OPTION_VARIABLES = {"timeout": "talos_drain_timeout"}


def run(params: Params, context: Context) -> Result:
    session, node = context.session, context.node
    if params["state"] == "uncordoned":
        return {"changed": run_steps(session, uncordon_step(session, node, wait=params["wait"])).changed}
    disruption = requested_disruption(session, node, params["reason"])
    drain = Drain(session, disruption, allow_dead=params["allow_dead"])
    report = run_steps(session, *EtcdGuard(session).prepare(disruption), *drain.steps)
    return {"changed": report.changed, "evicted": drain.evicted, "blockers": [each.cause for each in report.forecast]}
