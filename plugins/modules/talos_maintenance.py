# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_maintenance
short_description: Take a node through one phase of its maintenance
description:
  - A node's maintenance lasts from before its drain until it is healthy again. It is kept in the cluster record, so it
    binds all forks, and a later run finishes an interrupted maintenance before it begins another.
  - A control plane is in maintenance alone, and only while etcd can do without it. Workers go together up to
    C(talos_max_unavailable), unless they share a volume or more pods than a PodDisruptionBudget allows.
  - No maintenance begins after C(talos_window_end), outside C(talos_windows) or while the cluster is paused. An
    interrupted node that has not gone down is then only returned to service.
  - Nor does one begin once another node of the run has failed.
  - Waiting for other nodes needs the free strategy or C(serial), since the linear one holds every host at this task.
  - V(begin) and V(end) take and release a lock, so they report no change.
extends_documentation_fragment: [bronze.talos._common, bronze.talos._common.internal]
options:
  phase:
    description:
      - V(begin) waits until the node may go down, if it has work.
      - V(work) upgrades, reboots or rolls back the node, and confirms what came back.
      - V(recover) returns the node to service, and waits for its Node, its CNI agent, etcd and its volumes.
        What was out of service before the maintenance stays so.
      - V(end) lets the next node begin.
      - V(abandon) is for a rescue section. It stops the rollout, and uncordons the node unless it may be changing.
    type: str
    choices: [begin, work, recover, end, abandon]
    required: true
  purpose:
    description: The work. V(rotate) and V(reinstall) are only for the waves of M(bronze.talos.talos_operation).
    type: str
    choices: [upgrade, reboot, rollback, kubelet, rotate, reinstall]
    default: upgrade
  planned:
    description:
      - The host is in a wave of M(bronze.talos.talos_operation), so it is known to have work.
      - If replicas or pods have moved so that it no longer fits its wave, it is deferred instead of waiting.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Wait until the node may go down
  bronze.talos.talos_maintenance:
    phase: begin
    purpose: reboot
  register: maintenance

- name: Reboot it, return it to service, and let the next one begin
  bronze.talos.talos_maintenance:
    phase: "{{ item }}"
    purpose: reboot
  loop: [work, recover, end]
  when: maintenance.begun
"""

RETURN = r"""
begun:
  description: It is false if the node has no work or is deferred, or if a window or a pause holds it back.
  type: bool
  returned: for O(phase=begin)
deferred:
  description: Whether the node did not fit its wave, and is still to be done.
  type: bool
  returned: for O(phase=begin)
evacuation:
  description:
    - The purpose of its evacuation, which is V(removal) for a rename and otherwise V(reboot).
    - It is null if the work that is left needs no drain.
  type: str
  returned: for O(phase=begin)
hooks:
  description: The absolute paths in C(talos_before_node_tasks) and C(talos_after_node_tasks), for those that are set.
  type: dict
  returned: for O(phase=begin)
"""

from ..module_utils._cluster.context import Context, Params, Result
from ..module_utils._engine.maintenance import NodeMaintenance
from ..module_utils._engine.rollout import hook_files
from ..module_utils._engine.runner import run_steps
from ..module_utils._operations.registry import NODE_WORK


def run(params: Params, context: Context) -> Result:
    session = context.session
    work = NODE_WORK[params["purpose"]](session, context.node)
    maintenance = NodeMaintenance(work, context.play_hosts)
    if params["phase"] == "abandon":
        return {"changed": maintenance.abandon()}
    if params["phase"] != "begin":
        steps = {"work": maintenance.work_step, "recover": maintenance.recovery_step, "end": maintenance.end_step}
        report = run_steps(session, steps[params["phase"]]())
        return {"changed": report.changed and params["phase"] != "end", **work.result}
    is_needed = params["planned"] or work.is_needed()
    begun = is_needed and run_steps(session, *maintenance.begin(is_planned=params["planned"]).steps).is_finished
    return {
        "begun": begun,
        "deferred": is_needed and not begun and not maintenance.is_left_for_later,
        "evacuation": work.drain_kind() if begun and not maintenance.is_cancelled() else None,
        "hooks": {name: str(path) for name, path in hook_files(session).items()},
    }
