"""Replacing a cluster's etcd with a snapshot."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from ..._base.errors import DeadlineExpired, Refusal, Unreachable, name_some, refuse_if_any
from ..._base.parallel import in_parallel
from ..._base.waiting import blocker_of
from ..._clients import snapshot_transfer
from ..._cluster.configure.converge import converge, register_image
from ..._cluster.configure.first_build import forget_first_build
from ..._cluster.enrolment import api_blocker
from ..._cluster.etcd.backup import Store
from ..._cluster.etcd.bootstrap import attempt_bootstrap
from ..._cluster.etcd.reading import has_etcd_data
from ..._cluster.machines.boot_state import drop_staged, mount_blocker
from ..._cluster.machines.losses import Loss
from ..._cluster.machines.wipe import Wipe
from ..._cluster.record.journal import read_errand, write_errand
from ..._cluster.session import Session
from ..._inventory.cluster import Node
from .checks import RestorePlan, correct, plan_restore, request_problems
from .old_etcd import Saved, save_old_etcd
from .recovery import is_unfinished, other_tokens, revoke_replaced_secrets, settle, take_over
from .snapshot_file import Snapshot, load_snapshot

RUN_AGAIN = "Run restore.yml again."
RUN_SITE = "Run site.yml, which repeats what the inventory has changed in the cluster since the snapshot."
REBOOT_WORKERS = "Run reboot.yml for the workers, whose pods may still cache objects from after the snapshot."
MOUNT_TIMEOUT = 120
MOST_WIPES = 3


@dataclass(frozen=True)
class Restoration:
    wiped: Sequence[Node] = ()
    installed: Sequence[Node] = ()
    lost: Mapping[Node, Sequence[Loss]] = field(default_factory=dict)
    # What etcd held just before.
    previous: Saved = field(default_factory=Saved)
    # How the snapshot was brought in line with the machines.
    corrections: Sequence[str] = ()
    revoked: Sequence[str] = ()
    next_steps: Sequence[str] = ()


def restore(session: Session, in_play: Sequence[Node]) -> Restoration:
    session.is_on_errand = True
    problems = list(request_problems(session, in_play))
    try:
        snapshot = load_snapshot(session)
    except Refusal as refusal:
        raise Refusal(*problems, *refusal.problems) from None
    revoked = other_tokens(session, snapshot)
    api_is_up = not blocker_of(lambda: api_blocker(session.kubernetes))
    if api_is_up and is_unfinished(session.records, snapshot):
        refuse_if_any(problems)
        session.say("etcd already runs from this snapshot; finishing that restore")
        if session.check_mode:
            return Restoration(revoked=revoked)
        return _finish(session, Restoration(), in_play)

    plan = plan_restore(session, snapshot, api_is_up, problems)
    installs = plan.to_install.nodes
    for node, reason in plan.to_install.skipped.items():
        session.say(f"{node.name} is left out: {reason}")
    store = Store(session) if plan.wipes else None
    session.say("\n".join([f"etcd goes back to {snapshot}.", *_steps(plan, revoked)]))
    planned = Restoration(list(plan.wipes), list(installs), plan.lost, corrections=plan.corrections, revoked=revoked)
    if session.check_mode:
        return planned
    if api_is_up:
        session.before_write()
    for each in installs.values():
        register_image(session, each.rendered.image)
    previous = save_old_etcd(session, plan.old, snapshot, store)
    with session.without_lease():
        # Before any install, or the newcomer would join the old etcd.
        for node in plan.wipes:
            drop_staged(session.talos, plan.to_install.state.machines[node])
        _wipe_old_etcd(session, plan.wipes)
        for node, lost in plan.lost.items():
            session.say(f"{node.name}: the wipe has destroyed {', '.join(loss.subject for loss in lost)}")
        in_parallel(lambda node: converge(session, plan.to_install.state, installs[node]), installs)
        corrections = _recover(session, snapshot, previous, plan)
    forget_first_build(session)
    take_over(session, snapshot)
    return _finish(session, replace(planned, previous=previous, corrections=corrections), in_play)


def _steps(plan: RestorePlan, revoked: Sequence[str]) -> Iterator[str]:
    yield "The API endpoint will be down until etcd runs from the snapshot."
    for node, wipe in plan.wipes.items():
        yield f"{node.name}: {', '.join(wipe.names)} is wiped."
        yield from (f"{node.name}: {loss.subject} is lost." for loss in plan.lost.get(node, ()))
    yield from (f"{node.name}: it {each.action.value}." for node, each in plan.to_install.nodes.items())
    yield from plan.corrections
    yield from (f"The Secret kube-system/{name} is deleted if it holds a former token of Talos." for name in revoked)


def _finish(session: Session, done: Restoration, in_play: Sequence[Node]) -> Restoration:
    revoked = revoke_replaced_secrets(session)
    _forget_rotation(session)
    steps = [*map(str, settle(session, in_play)), RUN_SITE]
    if session.cluster.workers:
        steps.append(REBOOT_WORKERS)
    session.say("\n".join(["The cluster is restored. What is left to do:", *(f"- {step}" for step in steps)]))
    return replace(done, revoked=revoked, next_steps=steps)


def _forget_rotation(session: Session) -> None:
    """The snapshot may be from the middle of one that has ended since."""
    if (errand := read_errand(session.records)) and errand.job == "rotate":
        write_errand(session.records, None)


def _wipe_old_etcd(session: Session, wipes: Mapping[Node, Wipe]) -> None:
    """A control plane that boots while the others are still stopping joins their etcd, and has to be wiped again."""
    for _ in range(MOST_WIPES):
        _wipe_together(session, wipes)
        read_disks = partial(in_parallel, lambda node: has_etcd_data(session, node.address), list(wipes))
        has_data = session.wait("the control planes' disks", read_disks, lambda _: None, left=RUN_AGAIN)
        wipes = {node: wipe for node, wipe in wipes.items() if has_data[node]}
        if not wipes:
            return
        session.say(f"{name_some([node.name for node in wipes])} got etcd's old data back from the others")


def _wipe_together(session: Session, wipes: Mapping[Node, Wipe]) -> None:
    """One that was wiped alone would get the old data back from the others."""
    boots = in_parallel(lambda node: session.talos.boot_id(node.address), wipes)
    in_parallel(lambda node: wipes[node].send(session, node.address), wipes)

    def not_back(node: Node) -> str | None:
        return "it has not rebooted yet" if session.talos.boot_id(node.address) == boots[node] else None

    for node in wipes:
        session.wait(f"{node.name} to come back from its wipe", partial(not_back, node), left=RUN_AGAIN)


def _recover(session: Session, snapshot: Snapshot, previous: Saved, plan: RestorePlan) -> Sequence[str]:
    """Start etcd, and return the notes on what was corrected in the snapshot."""
    founder, members = session.cluster.bootstrap_node, plan.members

    def holders() -> Iterator[str]:
        with_data = in_parallel(lambda node: has_etcd_data(session, node.address), members)
        return (f"{node.name} has etcd data" for node in members if with_data[node])

    left = f"The snapshot was not sent. {RUN_AGAIN}"
    session.wait("every control plane to be empty", holders, left=left)
    # A guard copes with a volume that never mounts, but it may give up data that a moment's wait would have kept.
    with suppress(DeadlineExpired):
        session.wait("the control planes' user volumes", partial(_unmounted, session, members), timeout=MOUNT_TIMEOUT)
    # Without an API no controller moves data, so what the guards find now still holds when etcd starts.
    ask_guards = partial(correct, session, snapshot, previous.newest, plan.is_wiped)
    corrections = session.wait("the data on the nodes", ask_guards, lambda _: None, left=left)
    for note in corrections.notes:
        session.say(note)
    session.say(f"starting etcd on {founder.name} from {snapshot.path}")
    _send_snapshot(session, founder, snapshot.objects.snapshot_with(corrections.objects))
    left = f"The snapshot was sent. `talosctl logs etcd` on {founder.name} tells why it does not run."
    session.wait("the Kubernetes API", lambda: api_blocker(session.kubernetes), left=left)
    return corrections.notes


def _unmounted(session: Session, nodes: Sequence[Node]) -> Iterator[str]:
    for node in nodes:
        for volume in session.talos.get(node.address, "volumestatus"):
            is_on_a_disk = volume.id.startswith("u-") and volume.spec.get("type") in ("partition", "disk")
            will_mount = is_on_a_disk and volume.spec.get("phase") not in ("failed", "missing")
            if will_mount and (blocker := mount_blocker(session.talos, node.address, volume.id)):
                yield blocker


def _send_snapshot(session: Session, founder: Node, snapshot: bytes) -> None:
    """Once it may have arrived it is never sent again: that would truncate the file that Talos is restoring from."""
    send = partial(snapshot_transfer.bootstrap_from, session.talos, founder.address, snapshot)

    def not_sent() -> str | None:
        with suppress(Unreachable):
            return attempt_bootstrap(send)
        return None

    session.wait(f"{founder.name} to accept the snapshot", not_sent, left=RUN_AGAIN)
    session.wait(
        f"{founder.name} to unpack the snapshot",
        lambda: None if has_etcd_data(session, founder.address) else "its data folder is empty",
        left=f"`talosctl logs etcd` on it tells whether it is still at work. If not: {RUN_AGAIN}",
    )
