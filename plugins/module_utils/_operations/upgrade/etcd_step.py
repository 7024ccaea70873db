"""etcd moves to its next minor version only from a recent patch release, which every member has to run."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from ..._base.commands import HOST, command
from ..._base.compatibility.etcd import REQUIRED
from ..._base.errors import Problem, Unreadable, certain, name_some
from ..._base.versions import Minor, Version
from ..._cluster.configure.plan import NodePlan
from ..._cluster.etcd.reading import read_etcd
from ..._cluster.session import Session
from ..._cluster.state import ClusterState
from ..._config.etcd_version import etcd_version, pinned_image


@dataclass(frozen=True)
class Member:
    name: str
    etcd: Version
    # The Talos that chooses its etcd. None if its config pins an image, or if the inventory lacks the member.
    talos: Version | None


def etcd_step_problems(session: Session, state: ClusterState, plan: NodePlan) -> Iterator[Problem]:
    """Check a control plane that is about to reboot with the inventory's Talos version and config."""
    config = plan.rendered.config
    wanted = etcd_version(config, plan.node.settings.version)
    running = etcd_version(certain(plan.machine.config), plan.machine.version)
    if wanted is None or (running and running.series >= wanted.series):
        return
    subject = "cluster.etcd.image" if pinned_image(config) else "talos_version"
    yield from member_problems(subject, _members(session, state), wanted.series)


def member_problems(subject: str, members: Sequence[Member], wanted: Minor) -> Iterator[Problem]:
    # Once a member runs the new version, finishing the move is the shortest way out of the mixed cluster.
    if wanted not in REQUIRED or any(member.etcd.series >= wanted for member in members):
        return
    needed, releases = REQUIRED[wanted]
    behind: dict[tuple[Version, str], list[str]] = {}
    for member in members:
        if member.etcd < needed:
            behind.setdefault((member.etcd, _remedy(member, needed, releases)), []).append(member.name)
    for (etcd, remedy), names in behind.items():
        cause = f"it moves etcd to {wanted}, which needs {needed} or later on every member"
        yield Problem(subject, f"{cause}, and etcd is at {etcd} on {name_some(names)}", remedy)


def _remedy(member: Member, needed: Version, releases: Sequence[Version]) -> str:
    if member.talos is None:
        return f"First set cluster.etcd.image to {needed} or a later patch release there, and run {command('upgrade')}."
    release = next((each for each in releases if each > member.talos), None)
    if release is None:
        return f"Talos {member.talos} ships a newer etcd than that. Run {command('reboot', HOST)} first."
    return f"First upgrade the control planes to Talos {release} or a later patch release of {release.series}."


def _members(session: Session, state: ClusterState) -> list[Member]:
    """Take the version that a member reports. For one that does not answer, go by its config and its Talos."""
    reported: dict[str, Version] = {}
    etcd = None
    with suppress(Unreadable):
        etcd = read_etcd(session)
        reported = {member: Version.parse(each.version) for member, each in etcd.statuses.items() if each.version}
    members = []
    for node, machine in state.machines.items():
        if node.is_controlplane and machine.config:
            own = etcd.member(machine.node_name, node.address) if etcd else None
            version = reported.pop(own.id, None) if own else None
            if version := version or etcd_version(machine.config, machine.version):
                members.append(Member(node.name, version, None if pinned_image(machine.config) else machine.version))
    others = [each for each in etcd.members if each.id in reported] if etcd else []
    return [*members, *(Member(str(each), reported[each.id], None) for each in others)]
