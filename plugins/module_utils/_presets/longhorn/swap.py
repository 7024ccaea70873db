"""Another data disk under the same Longhorn node."""

from collections.abc import Iterator
from dataclasses import replace

from ..._base.commands import HOST, again, command
from ..._base.errors import DeadlineExpired, Problem, Refusal, certain, refuse_if_any
from ..._base.yaml_text import Document
from ..._cluster.record.service import node_name
from ..._cluster.session import Session
from ..._contracts.guard import Disruption
from ..._contracts.plan import Plan
from ..._contracts.storage import DiskSwap
from ..._inventory.cluster import Node
from . import checks
from .api import delete_replicas, read_longhorn, set_disks, wait_for_longhorn
from .evacuate import Evacuation
from .gates import situation_in
from .observed import RESERVED_SHARE, Longhorn, StorageDisk, Volume
from .preset import MOUNT_POINT, VOLUME
from .variables import LonghornNodeVariables
from .verdicts import Situation, degradation, judge_disruption, judge_emptying

LEFT = f"The node stays out of service. Run {again('replace_disk')}."


class LonghornDiskSwap(DiskSwap):
    volume = f"u-{VOLUME}"

    def __init__(self, session: Session, node: Node) -> None:
        self._session, self._node, self._name = session, node, node_name(session.records, node)

    def problems_with(self) -> Iterator[Problem]:
        situation, disk = self._look()
        # No consent to downtime covers the loss of a volume.
        movable = judge_disruption(replace(situation, allows_downtime=False)).to_move
        return _loss_problems([volume for volume in _only_on(situation, disk) if volume not in movable])

    def empty(self, reason: str) -> Plan:
        situation, _ = self._look()
        has_room = self._name not in situation.cordoned and not judge_emptying(situation).refusals
        disruption = Disruption({self._node: self._name}, reason, [self._node] if has_room else [])
        return Plan(Evacuation(self._session, disruption).steps)

    def is_sound(self) -> bool:
        return not self._look()[1].fault

    def finds_new_filesystem(self) -> bool:
        def blocker(seen: tuple[Situation, StorageDisk]) -> str | None:
            return seen[1].fault if seen[1].awaits_node else None

        _, disk = self._session.wait("Longhorn to look at the disk", self._look, blocker, left=LEFT)
        return disk.fault.startswith("DiskFilesystemChanged")

    def take_new(self, status: Document) -> None:
        session, name = self._session, f"disk-{status['partitionUUID'][:8]}"
        if self._look()[1].name != name:
            self._exchange(name, status["size"])
        _, disk = session.wait("the new disk to be Ready", self._look, lambda seen: seen[1].fault, left=LEFT)
        if problem := checks.size_problem(disk, checks.DataVolume((), status, is_mounted=True)):
            set_disks(session, self._name, {name: {"allowScheduling": False}})
            raise Refusal(problem.on(self._node.name))

    def await_repair(self) -> None:
        def degraded(longhorn: Longhorn) -> Iterator[str]:
            return (f"{each}: {why}" for each in longhorn.volumes if (why := degradation(longhorn, each)))

        try:
            wait_for_longhorn(self._session, "the volumes to be rebuilt", self._name, degraded, left="")
        except DeadlineExpired as error:
            self._session.warn(Problem("Longhorn", str(error)))
        for volume in self._look()[0].longhorn.volumes:
            if not volume.is_in_use and len(volume.replicas) < volume.wanted:
                self._session.warn(Problem(str(volume), "it is short of a replica until it is attached again"))

    def _exchange(self, name: str, size: int) -> None:
        """Longhorn would fill a list of no disks from the annotation at once, so both change in one patch."""
        session, settings = self._session, LonghornNodeVariables.of(self._node.settings)
        situation, old = session.wait(
            "Longhorn to miss the old disk",
            self._look,
            lambda seen: None if seen[1].fault else "it still calls it Ready",
            left=LEFT,
        )
        refuse_if_any(problem.on(self._node.name) for problem in _loss_problems(_only_on(situation, old)))
        set_disks(session, self._name, {old.name: {"allowScheduling": False}})
        replicas = (each for volume in situation.volumes for each in volume.replicas_on(self._name))
        delete_replicas(session.kubernetes, (each for each in replicas if each.disk == old.uuid))
        new = {
            "path": MOUNT_POINT,
            "diskType": "filesystem",
            # The node itself takes no replicas until its disk has been checked.
            "allowScheduling": True,
            "storageReserved": settings.storage_reserved
            or size * int(situation.longhorn.settings[RESERVED_SHARE]) // 100,
            "tags": sorted({*old.tags, *settings.storage_tags}),
        }
        set_disks(session, self._name, {old.name: None, name: new})

    def _look(self) -> tuple[Situation, StorageDisk]:
        longhorn = read_longhorn(self._session.kubernetes)
        if not (disk := checks.own_disk(longhorn, self._name) if longhorn else None):
            remedy = f"Swap the disk, then run {command('reboot', HOST)} and {command('site')}."
            raise Refusal(Problem("Longhorn", f"it has no disk at {MOUNT_POINT}", remedy, (self._node.name,)))
        return situation_in(self._session, certain(longhorn), self._name), disk


def _only_on(situation: Situation, disk: StorageDisk) -> list[Volume]:
    return [
        volume
        for volume in situation.volumes
        if situation.holds_last_replica(volume)
        and any(each.disk == disk.uuid and each.has_data for each in volume.replicas_on(situation.node))
    ]


def _loss_problems(volumes: list[Volume]) -> Iterator[Problem]:
    remedy = "Give it a healthy replica on another node, or delete it if its data is lost or can be made again."
    return (Problem(str(volume), "its last replica is on the disk, and cannot leave it", remedy) for volume in volumes)
