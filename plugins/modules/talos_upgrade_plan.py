# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_upgrade_plan
short_description: Check whole clusters before a roll, and put their nodes in waves
description:
  - Checks health, version paths, installer images and volumes of every cluster in the play, and fails with all
    problems at once. It changes no node.
  - Prints the waves. Nodes whose turn was interrupted come first, then each control plane with the etcd leader last,
    then the workers.
  - A wave has at most C(talos_max_unavailable) workers, never two with replicas of one volume, and never more pods
    than a budget allows.
  - If C(talos_config_contract) was raised, it proves that the configs keep their meaning, and writes the patches in the
    new form. Without C(talos_confirm_contract) it then fails, so that they can be reviewed.
  - Run it once for the play.
extends_documentation_fragment: [bronze.talos._common, bronze.talos._common.nodes, bronze.talos._common.internal]
options:
  purpose:
    description:
      - V(upgrade) is for Talos versions, schematics and config that needs a reboot. It checks Kubernetes too.
      - V(reboot) and V(rollback) are for the hosts in C(talos_nodes).
      - V(kubelet) is for the last stage of a Kubernetes upgrade.
    type: str
    choices: [upgrade, reboot, rollback, kubelet]
    default: upgrade
"""

EXAMPLES = r"""
- name: Check the clusters and show the waves
  bronze.talos.talos_upgrade_plan:
  run_once: true
  register: roll
"""

RETURN = r"""
leads:
  description: One host of the play for each cluster, to run cluster-wide tasks on.
  type: list
  elements: str
  returned: success
targets:
  description: The Talos nodes of the play, narrowed to C(talos_nodes) when that is set.
  type: list
  elements: str
  returned: success
waves:
  description: The hosts that need work. Those of one wave may be down together.
  type: list
  elements: list
  returned: success
steps:
  description: For each of those hosts, what it needs, in words.
  type: dict
  returned: success
busy:
  description: The leads of the clusters that have any work.
  type: list
  elements: str
  returned: success
kubernetes:
  description: The leads of the clusters whose Kubernetes is to be upgraded after the waves.
  type: list
  elements: str
  returned: success
"""

from ..module_utils._base.errors import Problem, collecting, refuse_if_any
from ..module_utils._cluster.context import Context, Params, Result, Scope
from ..module_utils._jobs.site.survey import delegate_of, side_by_side, unused_patch_problems
from ..module_utils._operations.upgrade.upgrade import Roll, plan_kubelet_roll, plan_roll

SCOPE: Scope = "play"
ARGUMENT_SPEC = {
    "purpose": {"type": "str", "choices": ["upgrade", "reboot", "rollback", "kubelet"], "default": "upgrade"},
    "nodes": {"type": "list", "elements": "str"},
}


def run(params: Params, context: Context) -> Result:
    purpose = params["purpose"]
    sessions = context.named_targets() if purpose in ("reboot", "rollback") else context.sessions
    targets = {session: nodes for session in sessions if (nodes := context.targets(session, params["nodes"]))}
    rolls, problems = {}, list[Problem]()
    for session, nodes in targets.items():
        problems += unused_patch_problems(session)
        with collecting(problems):
            rolls[session] = (
                plan_kubelet_roll(session, nodes) if purpose == "kubelet" else plan_roll(session, nodes, purpose)
            )
    refuse_if_any(problems)
    for session, roll in rolls.items():
        if purpose != "kubelet" or roll != Roll():
            context.controller.say("\n".join([f"Cluster {session.cluster.name}", *roll.lines()]))
    waves = side_by_side([list(roll.waves) for roll in rolls.values()])
    if (largest := max(map(len, waves), default=0)) > context.controller.forks:
        cause = f"there are {context.controller.forks}, so the {largest} nodes of a wave stay drained for longer"
        context.controller.warn(str(Problem("forks", cause, f"Add --forks {largest}.")))
    leads = {session: delegate_of(session, nodes).name for session, nodes in targets.items()}
    return {
        "leads": list(leads.values()),
        "targets": [node.name for nodes in targets.values() for node in nodes],
        "waves": waves,
        "steps": {node.name: list(steps) for roll in rolls.values() for node, steps in roll.steps.items()},
        "busy": [leads[session] for session, roll in rolls.items() if roll.waves or roll.contract or roll.kubernetes],
        "kubernetes": [leads[session] for session, roll in rolls.items() if roll.kubernetes],
    }
