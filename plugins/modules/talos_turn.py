# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_turn
short_description: Begin and end a node's turn in a roll
description:
  - A turn lasts from before a node's drain until it is healthy again. It is kept in the cluster record, so it binds all
    forks, and a later run finishes an interrupted turn before it begins another.
  - A control plane has its turn alone, and only while etcd can do without it. Workers have theirs together up to
    C(talos_max_unavailable), unless they share a volume or more pods than a budget allows.
  - No turn begins after C(talos_window_end), or once another node of the run has failed. After the window, an
    interrupted turn whose node has not gone down only returns that node to service.
  - Waiting for a turn needs the free strategy or C(serial), since the linear strategy holds every host at this task.
extends_documentation_fragment: [bronze.talos._common, bronze.talos._common.internal]
options:
  state:
    description:
      - V(begun) waits for the turn, if the node needs one.
      - V(healthy) returns the node to service, and waits for its Node, its Cilium agent, etcd and its volumes.
        What was out of service before the turn stays so.
      - V(ended) lets the next node begin.
      - V(abandoned) is for a rescue section. It stops the roll, and returns the node to service unless it is in doubt.
    type: str
    choices: [begun, healthy, ended, abandoned]
    default: begun
  purpose:
    description: The work that the turn is for.
    type: str
    choices: [upgrade, reboot, rollback, kubelet]
    default: upgrade
  planned:
    description:
      - The host is in a wave of M(bronze.talos.talos_upgrade_plan), so it is known to need its turn.
      - If replicas or pods have moved so that it no longer fits its wave, it is deferred instead of waiting.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Wait for the node's turn
  bronze.talos.talos_turn:
    purpose: reboot
  register: turn

- name: Work on the node
  when: turn.begun
  block:
    - name: Reboot it
      bronze.talos.talos_upgrade:
        reboot: true

    - name: Return it to service
      bronze.talos.talos_turn:
        state: healthy

    - name: Let the next one begin
      bronze.talos.talos_turn:
        state: ended
"""

RETURN = r"""
begun:
  description: Whether the node has its turn. It has none if it needs nothing, is deferred, or the window has closed.
  type: bool
  returned: for O(state=begun)
deferred:
  description: Whether the node did not fit its wave, and is still to be done.
  type: bool
  returned: for O(state=begun)
drains:
  description: Whether the work that is left needs the node drained.
  type: bool
  returned: for O(state=begun)
evacuation:
  description: The O(bronze.talos.longhorn_evacuate#module:purpose) for its evacuation. It is V(removal) for a rename.
  type: str
  returned: for O(state=begun)
before_tasks:
  description: The file in C(talos_before_node_tasks), as an absolute path, or null.
  type: str
  returned: for O(state=begun)
after_tasks:
  description: The same for C(talos_after_node_tasks).
  type: str
  returned: for O(state=begun)
"""

from ..module_utils._cluster.context import Context, Params, Result
from ..module_utils._engine import maintenance as service
from ..module_utils._operations.upgrade.admission import admit

ARGUMENT_SPEC = {
    "state": {"type": "str", "choices": ["begun", "healthy", "ended", "abandoned"], "default": "begun"},
    "purpose": {"type": "str", "choices": ["upgrade", "reboot", "rollback", "kubelet"], "default": "upgrade"},
    "planned": {"type": "bool", "default": False},
}
ENDINGS = {"healthy": service.bring_back, "ended": service.end, "abandoned": service.abandon}


def run(params: Params, context: Context) -> Result:
    session, node = context.session, context.node
    if params["state"] in ENDINGS:
        return {"changed": ENDINGS[params["state"]](session, node)}
    admission = admit(session, node, params["purpose"], context.play_hosts, planned=params["planned"])
    before, after = session.settings.before_node_tasks, session.settings.after_node_tasks
    return {
        "changed": admission.begun,
        **vars(admission),
        "before_tasks": str(before) if before else None,
        "after_tasks": str(after) if after else None,
    }
