# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: longhorn_evacuate
short_description: Make Longhorn's volumes safe from a node's reboot or removal
description:
  - Decides first whether the volumes can do without the node, and refuses at once, naming each volume, if not.
  - Waits while one of the node's volumes is degraded by another node, or Longhorn's API cannot be read.
  - Marks the node out of service in the cluster record, turns its scheduling off, and moves the replicas that have
    to go. If they make no progress, the node gets its earlier settings back and the task fails.
  - To move only last healthy replicas, it cordons the node and changes Longhorn's C(node-drain-policy) for the length
    of the move.
  - Nothing moves off a node that is not Ready. Its removal passes if every volume has a healthy replica elsewhere.
  - Without Longhorn there is nothing to do.
extends_documentation_fragment: bronze.talos._common
options:
  state:
    description: V(restored) gives the node the settings that it had before it was evacuated.
    type: str
    choices: [evacuated, restored]
    default: evacuated
  purpose:
    description: Whether the node comes back with its replicas. V(removal) moves all of them.
    type: str
    choices: [reboot, removal]
    default: reboot
  mode:
    description: Before a reboot, move only last healthy replicas (V(auto)) or all. Replaces C(talos_evacuation).
    type: str
    choices: [auto, always]
  reason:
    description: Why the node is out of service. It is only stored and shown. A node that is out keeps its own.
    type: str
    default: evacuate
  timeout:
    description: Seconds without progress after which the move is given up. Replaces C(talos_evacuation_timeout).
    type: int
  wait:
    description: With O(state=restored), wait until the node's disks are Ready and its volumes healthy.
    type: bool
    default: true
seealso:
  - module: bronze.talos.node_drain
  - module: bronze.talos.node_guards
"""

EXAMPLES = r"""
- name: Move last replicas off the node
  bronze.talos.longhorn_evacuate:
    state: evacuated

- name: Move every replica off a node that will not return
  bronze.talos.longhorn_evacuate:
    purpose: removal

- name: Give the node back to Longhorn
  bronze.talos.longhorn_evacuate:
    state: restored
"""

RETURN = r"""
installed:
  description: Whether the cluster has Longhorn.
  type: bool
  returned: when O(state=evacuated)
moved:
  description: The volumes of which a replica was moved.
  type: list
  elements: str
  returned: when O(state=evacuated)
"""

from functools import partial

from ..module_utils._cluster.context import Context, Params, Result
from ..module_utils._cluster.disruption.operation import requested_disruption
from ..module_utils._cluster.etcd.guard import EtcdGuard
from ..module_utils._cluster.record.service import saved
from ..module_utils._contracts.plan import Step
from ..module_utils._engine.runner import run_steps
from ..module_utils._presets.longhorn.evacuate import FLAGS, Evacuation, restore

OPTION_VARIABLES = {"mode": "talos_evacuation", "timeout": "talos_evacuation_timeout"}


def run(params: Params, context: Context) -> Result:
    session, node = context.session, context.node
    if params["state"] == "restored":
        is_evacuated = saved(session.records, node.name, FLAGS) is not None
        step = Step("", partial(restore, session, node, params["wait"]), expects_change=is_evacuated)
        return {"changed": run_steps(session, step).changed}
    disruption = requested_disruption(session, node, params["reason"], params["purpose"])
    evacuation = Evacuation(session, disruption)
    report = run_steps(session, *EtcdGuard(session).prepare(disruption), *evacuation.steps)
    return {"changed": report.changed, "installed": evacuation.is_installed, "moved": list(evacuation.moved)}
