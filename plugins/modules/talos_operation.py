# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_operation
short_description: Plan and run an operation on a whole cluster
description:
  - Plans the operation, and prints the plan. If anything speaks against it, or a
    confirmation is missing, it fails with all problems at once and changes nothing.
  - Then takes the cluster's Lease, and carries the plan out. After an interruption, the same task goes on from where
    the earlier one stopped.
  - Each operation takes the variables, and needs the confirmations, that the manual lists for the playbook of its name.
  - It works on one cluster. Run it once for the play, or with O(nodes) once for each cluster.
extends_documentation_fragment: [bronze.talos._common, bronze.talos._common.nodes]
options:
  name:
    description:
      - V(upgrade) rolls out Talos versions, schematics and config that needs a reboot, and then does V(kubernetes).
      - V(kubernetes) does V(contract_move), and then upgrades the control plane and the kubelets.
      - V(contract_move) moves the nodes to C(talos_config_contract) that need no reboot for it.
      - V(reboot), V(rollback), V(evacuate), V(remove) and V(replace_disk) act on O(nodes), or on C(talos_nodes).
      - V(reinstall) gives those nodes a new system, and keeps their names and data disks.
      - V(rotate) replaces the secrets in C(talos_rotate).
      - V(restore) replaces etcd with C(talos_snapshot).
      - V(defrag) defragments etcd, and disarms its alarm C(NOSPACE). It takes the Lease only if etcd takes writes.
      - V(destroy) returns every node to maintenance mode.
    type: str
    required: true
    choices:
      [upgrade, contract_move, kubernetes, reboot, rollback, evacuate, remove, reinstall, replace_disk, rotate, restore,
       defrag, destroy]
  defer_rollouts:
    description:
      - Stop where nodes are to go down in waves, and return their waves. The playbooks then run the role C(upgrade)
        or C(node_evacuate) on each node.
      - Otherwise this task takes the nodes through their maintenance itself, and runs no hooks.
    type: bool
    default: false
  plan_only:
    description:
      - Only check the plan, for every cluster of the play, and take no Lease. It reports all their problems.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Void every talosconfig
  bronze.talos.talos_operation:
    name: rotate
  vars:
    talos_rotate: [talos_ca]
    talos_confirm: prod
  run_once: true
"""

RETURN = r"""
idle:
  description: The names of the clusters that have no work.
  type: list
  elements: str
  returned: with O(plan_only), instead of all other values
targets:
  description: The hosts that the operation is about.
  type: list
  elements: str
  returned: success
paused:
  description: Whether it has stopped at a rollout, because of O(defer_rollouts).
  type: bool
  returned: success
waves:
  description: The hosts of that rollout. Those of one wave may be down together.
  type: list
  elements: list
  returned: success
steps:
  description:
    - By host, what an upgrade, a reboot, a rollback or a reinstall does to it.
    - For a rotation, the passes that were left.
  type: raw
  returned: for those operations
stages:
  description: The stages of the control plane that changed.
  type: list
  elements: str
  returned: for O(name=kubernetes)
changed_hosts:
  description:
    - The hosts that the operation changed.
    - For O(name=kubernetes), one of the cluster's hosts if only the cluster's own objects changed.
  type: list
  elements: str
  returned: for O(name=kubernetes), and if a restore, a destruction, a rotation or a defragmentation changed a node
moved:
  description: The hosts that moved to the new contract.
  type: list
  elements: str
  returned: for O(name=contract_move)
finished:
  description: Whether the move or the rotation has ended. It has not after C(talos_window_end).
  type: bool
  returned: for O(name=contract_move) and O(name=rotate)
recorded:
  description: The hosts whose Node the cluster record knows. Only they can be evacuated.
  type: list
  elements: str
  returned: for O(name=remove)
state:
  description: Whether the disk is still to be swapped.
  type: str
  choices: [waiting, replaced]
  returned: for O(name=replace_disk)
rotated:
  description: The secrets that the rotation replaces. It is empty if the run only abandoned or cleared away another.
  type: list
  elements: str
  returned: for O(name=rotate)
skipped_secrets:
  description: What V(all) leaves out, each with the reason.
  type: dict
  returned: for O(name=rotate)
gaps:
  description: The gaps in service of a rotation that this task began, by the secret that causes each.
  type: dict
  returned: for O(name=rotate)
proof:
  description: What was tried and read at the end.
  type: list
  elements: str
  returned: for O(name=rotate)
old_bundle:
  description: The file that keeps the old secrets bundle, or null if the rotation is unfinished or that bundle is lost.
  type: str
  returned: for O(name=rotate)
wiped:
  description: The control planes whose etcd data a restore wiped. For a destruction, each host's partitions and disks.
  type: raw
  returned: for O(name=restore) and O(name=destroy)
lost:
  description: By host, the data that the wipe destroyed besides etcd's.
  type: dict
  returned: for O(name=restore) and O(name=destroy)
installed:
  description: The control planes that were in maintenance mode, and were configured.
  type: list
  elements: str
  returned: for O(name=restore)
previous:
  description: A snapshot of what etcd held just before the wipe, or null if no member could give one.
  type: str
  returned: for O(name=restore)
databases:
  description: The copies of the members' database files, which are made if etcd has no quorum.
  type: list
  elements: str
  returned: for O(name=restore)
corrections:
  description: What was changed in the restored objects because it no longer matched the machines.
  type: list
  elements: str
  returned: for O(name=restore)
revoked:
  description:
    - The Secrets in C(kube-system) that were deleted because a rotation had replaced their bootstrap token.
    - In check mode it also has any bootstrap token of your own, which a real run keeps.
  type: list
  elements: str
  returned: for O(name=restore)
next_steps:
  description: What is left for the operator to do.
  type: list
  elements: str
  returned: for O(name=restore)
sizes:
  description:
    - By host, its etcd member's C(size), C(in_use) and C(quota) in bytes, under C(before) and C(after).
    - The sizes have two significant digits. C(quota) is -1 if there is none. In check mode, C(after) is null.
  type: dict
  returned: for O(name=defrag)
snapshots:
  description: The snapshot that was saved first, if there was work.
  type: list
  elements: str
  returned: for O(name=defrag)
defragmented:
  description: The hosts whose member was defragmented, in order.
  type: list
  elements: str
  returned: for O(name=defrag)
rebooted:
  description: The hosts that were rebooted into a larger quota.
  type: list
  elements: str
  returned: for O(name=defrag)
disarmed:
  description: The cluster's name, if its alarm C(NOSPACE) was disarmed.
  type: list
  elements: str
  returned: for O(name=defrag)
"""

from collections.abc import Sequence

from ..module_utils._base.errors import Problem, Refusal
from ..module_utils._cluster.context import Context, Params, Result, Scope
from ..module_utils._cluster.record.wave_numbers import number_waves
from ..module_utils._contracts.plan import hosts_changed_by
from ..module_utils._engine import runner
from ..module_utils._engine.operation import Operation
from ..module_utils._jobs.site.survey import wave_names
from ..module_utils._operations.registry import OPERATIONS

SCOPE: Scope = "play"


def run(params: Params, context: Context) -> Result:
    kind = OPERATIONS[params["name"]]
    context = context.with_credentials(kind.credentials)
    if kind.needs_named_nodes and params["nodes"] is None:
        targets = context.named_targets()
    else:
        targets = {session: context.targets(session, params["nodes"]) for session in context.sessions}
    operations = [kind(session, nodes) for session, nodes in targets.items() if nodes]
    if len(operations) > 1 and (kind.takes_one_cluster or not params["plan_only"]):
        cause = f"{kind.name} works on one cluster at a time"
        raise Refusal(Problem("the play", cause, "Choose one with -e talos_clusters=NAME."))
    if params["plan_only"]:
        return _check(operations, context)
    if not operations:
        return {"targets": [], "paused": False, "waves": []}
    return _carry_out(operations[0], context, params["defer_rollouts"])


def _check(operations: Sequence[Operation], context: Context) -> Result:
    with_work = runner.check_all(operations)
    idle = [each.session.cluster.name for each in operations if each not in with_work]
    names = (each.session.cluster.name + ("" if each in with_work else " (nothing to do)") for each in operations)
    context.controller.say(f"Every plan has passed. The clusters go in this order: {', '.join(names)}.")
    return {"idle": idle}


def _carry_out(operation: Operation, context: Context, defer_rollouts: bool) -> Result:
    report = runner.run(operation, defer_rollouts=defer_rollouts)
    waves = report.waves or []
    number_waves(operation.session, waves)
    if (largest := max(map(len, waves), default=0)) > context.controller.forks:
        cause = f"there are {context.controller.forks}, so the {largest} nodes of a wave stay drained for longer"
        context.controller.warn(str(Problem("forks", cause, f"Add --forks {largest}.")))
    result: Result = {
        "changed": report.changed,
        "targets": [node.name for node in operation.nodes],
        "paused": report.waves is not None,
        "waves": wave_names([waves]),
    }
    if hosts := hosts_changed_by(report.changes):
        result["changed_hosts"] = hosts
    return {**result, **operation.result(report)}
