"""Reading what a machine holds, for `losses`, and asking for consent to lose it."""

from collections.abc import Collection, Iterable
from functools import cache, partial

from ..._base.errors import Problem
from ..._clients.kubernetes import NODE, POD, Kind, Kubernetes
from ..._contracts.plan import Confirmation
from ..._inventory.cluster import Node
from ..._talos.machine import Machine
from ..session import Session
from .losses import Contents, Loss, Workloads, losses
from .observe import read_disks
from .wipe import Wipe

PERSISTENT_VOLUME = Kind("v1", "persistentvolumes")


def read_workloads(kubernetes: Kubernetes) -> Workloads:
    pods = [pod for page in kubernetes.pages(POD) for pod in page]
    return Workloads(kubernetes.find(NODE), kubernetes.find(PERSISTENT_VOLUME), pods)


def read_contents(session: Session, machine: Machine, node_name: str | None = None) -> Contents:
    talos = session.talos
    return Contents(
        node_name=node_name or machine.node_name,
        config=machine.config,
        disks=list(read_disks(talos, machine.probe)),
        volumes={volume.id: volume.spec for volume in talos.get(machine.address, "volumestatus")},
        list_folder=cache(partial(talos.list_folder, machine.address)),
    )


def read_losses(
    session: Session, machine: Machine, wipe: Wipe, workloads: Workloads, wiped_too: Collection[str] = ()
) -> list[Loss]:
    storages = session.presets.storages.values()
    return losses(wipe, read_contents(session, machine), workloads, storages, wiped_too=wiped_too)


def local_data_confirmations(node: Node, lost: Iterable[Loss]) -> list[Confirmation]:
    remedy = "Save it, then add -e talos_allow=local_data."
    return [
        Confirmation.allowing("local_data", Problem(each.subject, each.cause, remedy, (node.name,))) for each in lost
    ]
