"""Changes that a running node stores, and that do less than they seem to."""

from collections.abc import Iterator

from ..._base.errors import Problem
from ..._clients.talos_api import TalosApi
from ..._cluster.configure.plan import NodePlan
from ..._cluster.configure.volume_changes import relocation_effect
from ..._cluster.machines.install_disk import install_disk_problems, kept_disk_problems
from ..._cluster.machines.observe import SYSTEM_DISK, read_disks
from ..._config import paths
from ..._config.compare import ABSENT
from ..._config.impact import PARTITIONS, concerns, relocates_volume
from ..._talos.forms import install_disk_of

CLUSTER_NAME = list(map(paths.parse, ("cluster.clusterName", "KubeClusterConfig.clusterName")))
INSTALL_DISK = list(
    map(paths.parse, ("machine.install.disk", "machine.install.diskSelector", "UnattendedInstallConfig.provisioning"))
)


def idle_change_warnings(talos: TalosApi, plan: NodePlan) -> Iterator[Problem]:
    if plan.machine.is_new:
        return
    for difference in plan.differences:
        if concerns(difference, CLUSTER_NAME) and difference.before is not ABSENT:
            cause = f"cluster {difference.before} only gets the label {difference.after}, and keeps its keys and data"
            remedy = "New client configs and snapshots bear the new name; the old snapshots are no longer pruned."
            yield Problem("talos_cluster_name", cause, remedy)
        elif relocates_volume(difference):
            yield Problem(str(difference.path[0]), relocation_effect(difference))
        elif concerns(difference, PARTITIONS) and "provisioning" in difference.path:
            cause = "a volume that exists stays on its disk, with its size and its data"
            remedy = "The new disk selector or size counts only when it is made anew."
            yield Problem(str(difference.path[0]), cause, remedy)
    if plan.concerns(INSTALL_DISK):
        yield from _install_disk_warnings(talos, plan)


def _install_disk_warnings(talos: TalosApi, plan: NodePlan) -> Iterator[Problem]:
    wanted = install_disk_of(plan.rendered.config, plan.node.settings.install_disk)
    system = (talos.spec(plan.machine.address, *SYSTEM_DISK) or {}).get("devPath")
    disks = list(read_disks(talos, plan.machine.probe))
    if wanted and system and any(kept_disk_problems(wanted, disks, system)):
        blockers = [problem.cause for problem in install_disk_problems(wanted, disks, overridden=False)]
        cause = f"the node stays on {system}, and only an install on a blank machine would use the new value"
        yield Problem("talos_install_disk", ", but ".join([cause, *blockers[:1]]))
