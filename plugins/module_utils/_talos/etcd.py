"""etcd as it was observed, whether that is healthy, and whether it can spare a member for a while or for good."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self
from urllib.parse import urlsplit

from .._base.commands import command
from .._base.errors import Problem
from .etcd_space import parse_size

# Until it is promoted, a joining member gives its own status, and refuses to list the members or the alarms.
LEARNER_REFUSAL = "rpc not supported for learner"
ALARM = re.compile(r"memberID:(\d+)\s+alarm:(\w+)[, ]*")
NOSPACE = "NOSPACE"
# If the alarms cannot be read, one that begins with these words stands in for them.
UNREADABLE = "list unreadable"


def short_name(hostname: str) -> str:
    """etcd keeps a hostname as it is written, and Talos makes a Node's name of it like this."""
    return re.sub(r"[^a-z0-9-]", "", hostname.partition(".")[0].lower().replace("_", "-")).strip("-")


@dataclass(frozen=True)
class EtcdMember:
    id: str
    # Empty while the member has been added but has not started.
    hostname: str
    peer_urls: tuple[str, ...]
    learner: bool

    @property
    def addresses(self) -> list[str]:
        return [urlsplit(url).hostname or "" for url in self.peer_urls]

    def __str__(self) -> str:
        return self.hostname or f"{self.id} ({', '.join(self.addresses)})"


@dataclass(frozen=True)
class EtcdStatus:
    member_id: str
    leader_id: str
    errors: str
    # The version of its data. Empty before etcd 3.6.
    storage: str = ""
    # The version of the program, which Talos calls the protocol.
    version: str = ""
    # The size of its database, and how much of that is in use, in bytes.
    size: int = 0
    in_use: int = 0

    @classmethod
    def parse(cls, row: Mapping[str, str]) -> Self:
        """Read a row of `talosctl etcd status`."""
        versions = row.get("STORAGE", ""), row.get("PROTOCOL", "")
        sizes = parse_size(row["DB SIZE"]), parse_size(row["IN USE"])
        return cls(row["MEMBER"], row["LEADER"], row["ERRORS"], *versions, *sizes)

    @property
    def own_errors(self) -> str:
        """Every member repeats all alarms. A full database still serves reads; a corrupt one is its member's fault."""
        alarms = ALARM.findall(self.errors)
        is_corrupt = any(kind == "CORRUPT" and int(member) == int(self.member_id, 16) for member, kind in alarms)
        return "its data is corrupt" if is_corrupt else ALARM.sub("", self.errors).strip(", ")


@dataclass(frozen=True)
class Etcd:
    """The live member list, and what each member answered. One that did not answer has no status."""

    members: tuple[EtcdMember, ...]
    statuses: Mapping[str, EtcdStatus]
    alarms: tuple[str, ...] = ()
    # The address of the control plane through which the members were read.
    via: str = ""

    @property
    def is_full(self) -> bool:
        return any(alarm.startswith(NOSPACE) for alarm in self.alarms)

    @property
    def voters(self) -> list[EtcdMember]:
        return [member for member in self.members if not member.learner]

    @property
    def quorum(self) -> int:
        return len(self.voters) // 2 + 1

    @property
    def leader(self) -> EtcdMember | None:
        leaders = {status.leader_id for status in self.statuses.values() if status.leader_id.strip("0")}
        return next((member for member in self.members if {member.id} == leaders), None)

    def member(self, node_name: str | None, address: str) -> EtcdMember | None:
        """Find a member by name first, since etcd may use another of the node's addresses than the inventory does."""
        by_name = [each for each in self.members if node_name and short_name(each.hostname) == short_name(node_name)]
        return next(iter(by_name or (member for member in self.members if address in member.addresses)), None)

    def problem_with(self, member: EtcdMember) -> str | None:
        status = self.statuses.get(member.id)
        if status is None:
            return f"etcd member {member} does not answer"
        if status.own_errors:
            return f"etcd member {member} reports: {status.own_errors}"
        if member.learner:
            return f"etcd member {member} is still a learner"
        return None if status.leader_id.strip("0") else f"etcd member {member} sees no leader"

    def health_problems(self) -> Iterator[str]:
        yield from filter(None, map(self.problem_with, self.members))
        if self.leader is None:
            yield "the etcd members do not agree on a leader"
        for alarm in self.alarms:
            advice = f", so it is full until you run {command('defrag')}" if alarm.startswith(NOSPACE) else ""
            yield f"etcd has the alarm {alarm}{advice}"

    def can_spare(self, member: EtcdMember | None) -> bool:
        """Return whether the other voters, if healthy, are a quorum. That takes at least three voters."""
        return sum(voter != member for voter in self.voters) >= self.quorum

    def disruption_blockers(self, member: EtcdMember | None) -> Iterator[str]:
        """Yield the reasons why this member may not go down now. Check `can_spare` as well.

        Its own problem never counts, since a reboot may fix it. None stands for a node that is no member.
        """
        own = self.problem_with(member) if member else None
        yield from (error_text for error_text in self.health_problems() if error_text != own)


def alarm_problem(alarm: str) -> Problem:
    """`alarm` is one of `Etcd.alarms`."""
    if alarm.startswith(UNREADABLE):
        return Problem("etcd", f"its alarm {alarm}, so it may have any", "Run again when it answers.")
    if alarm.startswith(NOSPACE):
        cause = f"it has the alarm {alarm}, so it is full and takes no writes"
        return Problem("etcd", cause, f"Make room with {command('defrag')}.")
    # No playbook that needs the Lease can run, and the alarm outlasts the removal of its member.
    remedy = f"Do not disarm it. Restore a snapshot from before the alarm with {command('restore')}."
    return Problem("etcd", f"it has the alarm {alarm}, and takes no writes", remedy)


def without(etcd: Etcd, member: EtcdMember) -> Etcd:
    return replace(etcd, members=tuple(each for each in etcd.members if each != member))


def leave_problems(etcd: Etcd, member: EtcdMember, *, accepts_downtime: bool) -> Iterator[Problem]:
    """Yield the reasons why a member may not leave. Talos and etcd allow removals that cost the quorum."""
    rest = without(etcd, member)
    if not rest.voters:
        yield Problem("etcd", "this is the last control plane", f"Add another with {command('site')} first.")
        return
    health_problems = [error_text for each in rest.members if (error_text := etcd.problem_with(each))]
    healthy = sum(not etcd.problem_with(each) for each in rest.voters)
    is_healthy = not etcd.problem_with(member)
    if is_healthy and health_problems:
        cause = f"a healthy member may not leave while {', and '.join(health_problems)}"
        yield Problem("etcd", cause, "Repair or remove that one first.")
    elif not is_healthy and healthy < etcd.quorum:
        reasons = "; ".join(health_problems)
        cause = f"only {healthy} of its members are healthy, and a change needs {etcd.quorum}: {reasons}"
        yield Problem("etcd", cause, f"Bring a member back, or see {command('restore')}.")
    elif is_healthy and len(rest.voters) == 1 and not accepts_downtime:
        cause = "one member would be left, and every reboot of it would be an outage"
        yield Problem("etcd", cause, "Add a control plane first, or add -e talos_allow=downtime.")
