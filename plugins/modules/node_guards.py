# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: node_guards
short_description: Have every guard prepare for a node to stop, or take the node back
description:
  - A guard is whatever has a say in stopping a node, such as etcd or Longhorn. Each finds its system by itself.
  - It fails, with the node as it was, if one of them refuses or cannot be read.
extends_documentation_fragment: [bronze.talos._common, bronze.talos._common.internal]
options:
  state:
    description: V(restored) undoes what the guards did to prepare.
    type: str
    choices: [prepared, restored]
    default: prepared
  purpose:
    description: Whether the node comes back with its data.
    type: str
    choices: [reboot, removal]
    default: reboot
  reason:
    description: Why the node is out of service. It is only stored in the record and shown.
    type: str
    default: evacuate
  wait:
    description: With O(state=restored), wait until every guard reports the node healthy.
    type: bool
    default: true
"""

EXAMPLES = r"""
- name: Make etcd and the volumes safe from the node's reboot
  bronze.talos.node_guards:
"""

RETURN = r"""
restored:
  description: Whether the node was given back.
  type: bool
  returned: success
"""

from functools import partial

from ..module_utils._cluster.context import Context, Params, Result
from ..module_utils._cluster.disruption import guards
from ..module_utils._cluster.disruption.operation import requested_disruption
from ..module_utils._contracts.plan import Step
from ..module_utils._engine.runner import run_steps


def run(params: Params, context: Context) -> Result:
    session, node = context.session, context.node
    if params["state"] == "restored":
        report = run_steps(session, guards.restore_step(session, node, wait=params["wait"]))
        return {"changed": report.changed, "restored": True}
    disruption = requested_disruption(session, node, params["reason"], params["purpose"])
    # A node's maintenance has asked the guards as it began.
    admit = Step.check(partial(guards.admit, session, disruption), is_done=lambda: disruption.is_rolling)
    report = run_steps(session, admit, Step.check(partial(guards.prepare, session, disruption)))
    return {"changed": report.changed, "restored": False}
