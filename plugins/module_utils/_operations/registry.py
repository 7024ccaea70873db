"""The operations that the module talos_operation runs, and the work that the role `upgrade` can do on a node."""

from collections.abc import Callable
from functools import partial

from .._cluster.session import Session
from .._engine.maintenance import NodeWork
from .._engine.operation import Operation
from .._inventory.cluster import Node
from .contract.move import MoveContract
from .defrag.defrag import Defrag
from .destroy.destroy import Destroy
from .disk_replacement import ReplaceDisk
from .evacuation import Evacuate
from .kubernetes.kubelet import KubeletWork
from .kubernetes.upgrade import KubernetesUpgrade
from .reinstall.reinstall import Reinstall
from .reinstall.work import ReinstallWork
from .removal.remove import Remove
from .restore.restore import Restore
from .rotation.passes import RotationWork
from .rotation.resuming import paused_rotation
from .rotation.rotate import Rotate
from .upgrade.node import TalosWork
from .upgrade.upgrade import Reboot, RollBack, Upgrade

OPERATIONS: dict[str, type[Operation]] = {
    each.name: each
    for each in (
        Upgrade,
        MoveContract,
        KubernetesUpgrade,
        Reboot,
        RollBack,
        Evacuate,
        Remove,
        Reinstall,
        ReplaceDisk,
        Rotate,
        Restore,
        Defrag,
        Destroy,
    )
}

NODE_WORK: dict[str, Callable[[Session, Node], NodeWork]] = {
    "upgrade": partial(TalosWork, aim="upgrade"),
    "reboot": partial(TalosWork, aim="reboot"),
    "rollback": partial(TalosWork, aim="rollback"),
    "kubelet": KubeletWork,
    "rotate": lambda session, node: RotationWork(session, node, partial(paused_rotation, session, node)),
    "reinstall": ReinstallWork,
}
