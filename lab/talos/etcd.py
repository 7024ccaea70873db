"""Simulated etcd membership. The data itself is in the one real etcd of the Kubernetes half."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from lab import chance
from lab.kube.etcd import ALARM_FAULTS, NOSPACE, QUOTA_FLAG, Database, quota_of
from lab.kube.trust import Trust
from lab.network import authority
from lab.talos.config import Config
from lab.talos.machine import Machine, Phase

JOIN_STEP_SECONDS = 0.3
# By Talos's minor version: each patch release that changed DefaultEtcdVersion.
DEFAULT_VERSIONS = {
    11: {0: "3.6.4", 3: "3.6.5"},
    12: {0: "3.6.7", 5: "3.6.8", 7: "3.6.9", 8: "3.6.11"},
    13: {0: "3.6.9", 1: "3.6.11", 4: "3.6.12"},
    14: {0: "3.7.1"},
    15: {0: "3.7.1"},
}


def etcd_series(talos_minor: int) -> str:
    return DEFAULT_VERSIONS[talos_minor][0].rpartition(".")[0]


class EtcdError(Exception):
    """etcd refused, in its own words."""


@dataclass(eq=False)
class Member:
    """An entry of the member list. Its data is on the machine whose `etcd` it is."""

    ring: Ring
    machine: Machine
    hostname: str
    address: str
    learner: bool = False
    id: int = field(default_factory=lambda: chance.SOURCE.getrandbits(63) | 1 << 63)
    # etcd gets its arguments as it starts, and Talos does not restart it for a new config.
    started_in_boot: str = ""
    extra_arguments: dict[str, str] = field(default_factory=dict)
    listens_on: str = "0.0.0.0"
    # All members share one database. This is the size that it had before another member defragmented it.
    undefragmented_size: int = 0

    def follow_boot(self) -> None:
        """Take the arguments of a new start, and raise the alarm if this member alone is over its quota."""
        machine = self.machine
        if self.running and machine.config and self.started_in_boot != machine.boot_id:
            self.started_in_boot = machine.boot_id
            has_subnets = any(machine.config.get(f"cluster.etcd.{key}Subnets") for key in ("listen", "advertised"))
            self.listens_on = machine.address if has_subnets else "0.0.0.0"
            stated = machine.config.get("cluster.etcd.extraArgs", {})
            self.extra_arguments = {
                name: str(value[-1] if isinstance(value, list) else value) for name, value in stated.items()
            }
        if self.running and 0 <= self.quota <= self.undefragmented_size:
            machine.faults["etcd-alarm"] = ""

    @property
    def command_line(self) -> str:
        """Of Talos's own arguments, it has only those that tell this etcd from any other, and where it listens."""
        own = {"cert-file": "/system/secrets/etcd/server.crt", "data-dir": "/var/lib/etcd", "name": self.hostname}
        own["listen-peer-urls"] = f"https://{authority(self.listens_on, 2380)}"
        arguments = sorted((own | self.extra_arguments).items())
        return " ".join(["/usr/local/bin/etcd", *(f"--{name}={value}" for name, value in arguments)])

    @property
    def quota(self) -> int:
        """It is negative if there is none."""
        return quota_of(self.extra_arguments.get(QUOTA_FLAG))

    @property
    def size(self) -> int:
        return max(self.ring.database.size, self.undefragmented_size)

    @property
    def has_data(self) -> bool:
        return self.machine.etcd is self

    @property
    def version(self) -> str:
        machine = self.machine
        image = machine.config.get("cluster.etcd.image", "") if machine.config else ""
        if pinned := re.search(r":v?(\d+\.\d+\.\d+)", image):
            return pinned[1]
        patch, defaults = int(re.split(r"[.-]", machine.talos_version)[2]), DEFAULT_VERSIONS[machine.minor]
        return defaults[max(first for first in defaults if first <= patch)]

    @property
    def running(self) -> bool:
        machine = self.machine
        pinned = machine.config.get("cluster.etcd.image", "") if machine.config else ""
        is_too_old = machine.minor >= 14 and re.search(r":v?3\.[0-5]\.", pinned)
        return self.has_data and machine.booted and self in self.ring.members and not is_too_old

    @property
    def responds(self) -> bool:
        is_well = self.running and "etcd-unhealthy" not in self.machine.faults
        return is_well and self._is_understood and not self._is_cut_off

    @property
    def _has_lost_its_listener(self) -> bool:
        return self.listens_on not in ("0.0.0.0", *self.machine.addresses)

    @property
    def _is_cut_off(self) -> bool:
        """Two members talk as long as either can dial the other."""
        others = [each for each in self.ring.members if each is not self]
        return bool(others) and all(each._has_lost_its_listener for each in (self, *others))

    @property
    def trust(self) -> Trust:
        """A live change replaces its certificates, but not the CAs with which it started."""
        config = self.machine.config or self.machine.stored_config
        return config.secrets.etcd if config else Trust()

    @property
    def _is_understood(self) -> bool:
        """By itself, and by the running members of a majority. Those that are off tell nothing."""
        strangers = [
            other
            for other in self.ring.members
            if other.running
            and not (
                other.trust.issuer in self.machine.boot.etcd_trust.accepted
                and self.trust.issuer in other.machine.boot.etcd_trust.accepted
            )
        ]
        return self not in strangers and len(strangers) * 2 < len(self.ring.members)

    @property
    def healthy(self) -> bool:
        return self.responds and not self.learner and self.ring.has_quorum


class Ring:
    """The members that grew from one bootstrap."""

    def __init__(self, founder: Machine, config: Config, changed: Callable[[Machine], None]) -> None:
        self.config = config
        self.members: list[Member] = []
        self.leader: Member | None = self._add(founder, learner=False)
        self.term = 2
        # As it was last read.
        self.database = Database()
        # It rises once every member runs a newer etcd, and never falls.
        self.storage_version = etcd_series(founder.minor)
        self._changed = changed
        self._joining: asyncio.Task[None] | None = None

    @property
    def voters(self) -> list[Member]:
        return [member for member in self.members if not member.learner]

    @property
    def active(self) -> list[Member]:
        return [member for member in self.voters if member.responds]

    @property
    def has_quorum(self) -> bool:
        return len(self.active) > len(self.voters) // 2

    @property
    def has_data(self) -> bool:
        return any(member.has_data for member in self.members)

    @property
    def alarms(self) -> list[tuple[Member, str]]:
        """An alarm of the shared database is that of the member with the least room."""
        injected = [
            (each, kind)
            for each in self.members
            for fault, kind in ALARM_FAULTS.items()
            if fault in each.machine.faults
        ]
        tightest = min(self.members, key=lambda member: (member.quota < 0, member.quota))
        return list(dict.fromkeys([*injected, *((tightest, kind) for kind in sorted(self.database.alarms))]))

    @property
    def is_full(self) -> bool:
        return any(kind == NOSPACE for _, kind in self.alarms)

    def elect(self, avoiding: Member | None = None) -> None:
        for member in self.members:
            member.follow_boot()
        if self.members and all(member.running for member in self.members):
            oldest = min(etcd_series(member.machine.minor) for member in self.members)
            self.storage_version = max(self.storage_version, oldest)
        candidates = [member for member in self.active if member is not avoiding] if self.has_quorum else []
        if self.leader not in candidates:
            self.leader = next(iter(candidates), None)
            self.term += bool(candidates)

    def update_peer_urls(self) -> None:
        """Talos does this for its own member when the node's address changes."""
        for member in self.members:
            if member.healthy:
                member.address = member.machine.address

    def require_leader(self) -> Member:
        if not self.leader:
            raise EtcdError("etcdserver: no leader")
        return self.leader

    def remove(self, member: Member) -> None:
        """etcd protects its quorum from the removal of a live voter, and from nothing else."""
        self.require_leader()
        if member in self.active:
            if len(self.voters) == 1:
                raise EtcdError("etcdserver: re-configuration failed due to not enough started members")
            if len(self.active) - 1 <= (len(self.voters) - 1) // 2:
                raise EtcdError("etcdserver: unhealthy cluster")
        self.members.remove(member)

    def leave(self, member: Member) -> None:
        self.remove(member)
        member.machine.etcd = None
        member.machine.boot.left_etcd = True

    def admit(self, machines: Sequence[Machine]) -> None:
        """Let waiting control planes in, one after another."""
        if (not self._joining or self._joining.done()) and self._next(machines):
            self._joining = asyncio.create_task(self._join(machines))

    def _add(self, machine: Machine, *, learner: bool) -> Member:
        machine.etcd = Member(self, machine, machine.hostname, machine.address, learner)
        self.members.append(machine.etcd)
        return machine.etcd

    def _former_entry(self, machine: Machine) -> Member | None:
        return next((m for m in self.members if m.hostname == machine.hostname and not m.has_data), None)

    def _next(self, machines: Sequence[Machine]) -> Machine | None:
        if not self.has_quorum:
            return None
        if learner := next((member for member in self.members if member.learner and member.responds), None):
            return None if "etcd-learner" in learner.machine.faults else learner.machine
        has_room = all(member.responds for member in self.members)
        for machine in machines:
            has_stopped = machine.boot.left_etcd or machine.boot.etcd_gave_up
            waits = not machine.etcd and machine.phase is Phase.RUNNING and not has_stopped
            ours = machine.config and machine.config.secrets.etcd.agrees_with(self.config.secrets.etcd)
            if (
                waits
                and ours
                and machine.booted
                and machine.is_controlplane
                and (has_room or self._former_entry(machine))
            ):
                return machine
        return None

    async def _join(self, machines: Sequence[Machine]) -> None:
        while True:
            await asyncio.sleep(JOIN_STEP_SECONDS)
            if not (machine := self._next(machines)):
                return
            if machine.etcd:
                machine.etcd.learner = False
            elif entry := self._former_entry(machine):
                # Talos removes the member of its own name, and then joins like any other.
                self.members.remove(entry)
            else:
                self._add(machine, learner=True)
            self._changed(machine)
