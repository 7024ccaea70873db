"""Replacing a cluster's etcd with a snapshot."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..._base.errors import Problem, Refusal, TalosError, Unreachable, refuse_if_any
from ..._base.parallel import in_parallel
from ..._base.waiting import blocker_of
from ..._clients import snapshot_transfer
from ..._cluster.configure.converge import converge, register_image
from ..._cluster.configure.first_build import forget_first_build
from ..._cluster.enrolment import api_blocker
from ..._cluster.etcd.backup import NoSnapshot, Store
from ..._cluster.etcd.bootstrap import attempt_bootstrap
from ..._cluster.etcd.reading import has_etcd_data
from ..._cluster.machines.boot_state import drop_staged
from ..._cluster.machines.wipe import Wipe, runtime_wipe
from ..._cluster.record.errands import read_errand, write_errand
from ..._cluster.session import Session
from ..._inventory.cluster import Node
from .aftermath import is_unfinished, settle, take_over
from .restore_plan import RestorePlan, plan_restore, request_problems
from .snapshot_file import Snapshot, load_snapshot

RUN_AGAIN = "Run restore.yml again."


@dataclass(frozen=True)
class Restoration:
    wiped: Sequence[Node] = ()
    installed: Sequence[Node] = ()
    # What etcd held just before.
    previous: Path | None = None


def restore(session: Session, in_play: Sequence[Node]) -> Restoration:
    session.is_on_errand = True
    problems = list(request_problems(session, in_play))
    try:
        snapshot = load_snapshot(session)
    except Refusal as refusal:
        raise Refusal(*problems, *refusal.problems) from None
    api_is_up = not blocker_of(lambda: api_blocker(session.kubernetes))
    if api_is_up and is_unfinished(session.records, snapshot):
        refuse_if_any(problems)
        session.say("etcd already runs from this snapshot; finishing that restore")
        if not session.check_mode:
            _forget_rotation(session)
            settle(session, in_play)
        return Restoration()

    plan = plan_restore(session, snapshot, api_is_up, problems)
    installs = plan.to_install.nodes
    for node, reason in plan.to_install.skipped.items():
        session.say(f"{node.name} is left out: {reason}")
    store = Store(session) if plan.to_wipe else None
    wipes = in_parallel(lambda node: runtime_wipe(session.talos, node.address), plan.to_wipe)
    steps = [f"{node.name}: {', '.join(wipe.names)} is wiped." for node, wipe in wipes.items()]
    steps += (f"{node.name}: it {each.action.value}." for node, each in installs.items())
    session.say("\n".join([f"etcd goes back to {snapshot}.", *steps]))
    if session.check_mode:
        return Restoration(plan.to_wipe, list(installs))
    if api_is_up:
        session.before_write()
    for each in installs.values():
        register_image(session, each.rendered.image)
    previous = _save_current_state(session, store, plan) if store else None
    with session.without_lease():
        # Before any install, or the newcomer would join the old etcd.
        for node in plan.to_wipe:
            drop_staged(session.talos, plan.to_install.state.machines[node])
        _wipe_together(session, wipes)
        in_parallel(lambda node: converge(session, plan.to_install.state, installs[node]), installs)
        _recover(session, snapshot, plan.members)
    forget_first_build(session)
    take_over(session, snapshot)
    _forget_rotation(session)
    settle(session, in_play)
    return Restoration(plan.to_wipe, list(installs), previous)


def _forget_rotation(session: Session) -> None:
    """The snapshot may be from the middle of one that has ended since."""
    if (errand := read_errand(session.records)) and errand.job == "rotate":
        write_errand(session.records, None)


def _save_current_state(session: Session, store: Store, plan: RestorePlan) -> Path | None:
    """A member gives its data even without quorum, and that may be newer than any backup."""
    path = store.new_path("before-restore")
    try:
        store.save(path, plan.to_wipe)
    except TalosError as error:
        if plan.has_quorum or not isinstance(error, NoSnapshot):
            raise TalosError(f"What etcd holds could not be saved, so nothing was wiped. {error}") from None
        session.warn(Problem("etcd", f"what is left of it could not be saved before the wipe: {error}"))
        return None
    return path


def _wipe_together(session: Session, wipes: Mapping[Node, Wipe]) -> None:
    """One that was wiped alone would get the old data back from the others."""
    boots = in_parallel(lambda node: session.talos.boot_id(node.address), wipes)
    in_parallel(lambda node: wipes[node].send(session, node.address), wipes)

    def not_back(node: Node) -> str | None:
        return "it has not rebooted yet" if session.talos.boot_id(node.address) == boots[node] else None

    for node in wipes:
        session.wait(f"{node.name} to come back from its wipe", partial(not_back, node), left=RUN_AGAIN)


def _recover(session: Session, snapshot: Snapshot, members: Sequence[Node]) -> None:
    founder = session.cluster.bootstrap_node

    def holders() -> Iterator[str]:
        with_data = in_parallel(lambda node: has_etcd_data(session, node.address), members)
        return (f"{node.name} has etcd data" for node in members if with_data[node])

    session.wait("every control plane to be empty", holders, left=f"The snapshot was not sent. {RUN_AGAIN}")
    session.say(f"starting etcd on {founder.name} from {snapshot.path}")
    _send_snapshot(session, founder, snapshot)
    left = f"The snapshot was sent. `talosctl logs etcd` on {founder.name} tells why it does not run."
    session.wait("the Kubernetes API", lambda: api_blocker(session.kubernetes), left=left)


def _send_snapshot(session: Session, founder: Node, snapshot: Snapshot) -> None:
    """Once it may have arrived it is never sent again: that would truncate the file that Talos is restoring from."""
    send = partial(snapshot_transfer.bootstrap_from, session.talos, founder.address, snapshot.data)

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
