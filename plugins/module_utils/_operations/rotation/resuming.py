"""Picking up the rotation that the record shows as unfinished, with the bundles that this folder has of it."""

from collections.abc import Mapping, Sequence
from itertools import permutations
from typing import Any

from ..._base.commands import again, command
from ..._base.errors import Problem, Refusal, certain
from ..._cluster.machines.observe import probe_all
from ..._cluster.record.journal import ROTATION
from ..._cluster.record.maintenance import MAINTENANCE, read_maintenance
from ..._cluster.record.service import release
from ..._cluster.session import Session
from ..._inventory.cluster import Node
from ..._talos.bundle import Bundle
from ..._talos.machine import Access
from . import access, bundle_files, lost_bundle
from .preflight import members
from .progress import RUN_AGAIN, Progress, Rotation
from .secrets import Bundles
from .steps import plan_steps

COPY_FOLDER = "Go on where it was begun, or copy the cluster folder from there."
PUT_BACK = "Put it back in the inventory. If the machine is gone for good, also add -e talos_confirm=NAME for it."


def resume(session: Session, saved: Mapping[str, Any], own: Sequence[Bundle]) -> Rotation:
    progress, request = Progress.model_validate(saved), sorted(set(session.settings.rotate))
    at_hand = [*own, *session.stored_bundles.copies()]
    nodes = session.read_with_retries("the cluster record", lambda: members(session), left=RUN_AGAIN)
    if bundles := _pair_among(at_hand, progress):
        progress.describe(bundles)
        _act_with(session, bundles, progress)
        nodes = without_dead_machines(session, nodes)
    else:
        known = _require_one_bundle(session, at_hand, progress)
        nodes = without_dead_machines(session, nodes)
        is_new = progress.new is not None and known.fingerprint == progress.new.fingerprint
        recover = lost_bundle.with_lost_old if is_new else lost_bundle.with_lost_new
        bundles = recover(session, known, progress, nodes)
        _act_with(session, bundles, progress)
    if request not in ([], progress.request) and not progress.is_abandoned:
        secrets = ", ".join(bundles.secrets)
        remedy = f"Run without talos_rotate to finish that of {secrets}. Then run this command again."
        raise Refusal(Problem("talos_rotate", "a rotation of other secrets is unfinished", remedy))
    return Rotation(session, bundles, nodes, progress, is_resumed=True)


def paused_rotation(session: Session, node: Node) -> Rotation:
    """Load the rotation for one node's task in the playbook's rollout. An earlier task has stored both bundles."""
    at_hand = access.candidates(session)
    progress = Progress.model_validate(certain(access.read_recorded(session, at_hand)).journal[ROTATION])
    bundles = _pair_among([*at_hand, *session.stored_bundles.copies()], progress)
    if bundles is None:
        cause = "a bundle of the rotation has vanished from this folder"
        raise Refusal(Problem(str(session.cluster.folder.outgoing.root), cause, f"Run {again('rotate')}."))
    _act_with(session, bundles, progress)
    return Rotation(session, bundles, [node], progress)


def finished_rotation(session: Session, bundles: Bundles, request: list[str]) -> Rotation:
    """Return the rotation that the nodes have finished, and of which only the folder still has a trace."""
    finished = [each.name for each in plan_steps(bundles.secrets, overlaps=True)]
    progress = Progress(request=request, bundles=bundles.fingerprint, overlaps=True, finished=finished)
    _act_with(session, bundles, progress)
    return Rotation(session, bundles, without_dead_machines(session, members(session)), progress)


def take_over(rotation: Rotation, saved: Mapping[str, Any]) -> None:
    """Check that the rotation is unchanged since it was planned without the Lease, and release its dead nodes."""
    session = rotation.session
    if session.records.journal().get(ROTATION) != saved:
        raise Refusal(Problem("the rotation", "another run has just worked on it", "Run again."))
    for node in session.cluster.nodes:
        if node not in rotation.nodes and read_maintenance(session.records, node):
            release(session.records, node.name, MAINTENANCE)


def _act_with(session: Session, bundles: Bundles, progress: Progress) -> None:
    session.use_bundle(bundles.new if "switch" in progress.finished else bundles.old, [bundles.old, bundles.new])


def _pair_among(at_hand: Sequence[Bundle], progress: Progress) -> Bundles | None:
    for pair in (Bundles(old, new) for old, new in permutations(at_hand, 2)):
        if progress.old and progress.new:
            if (pair.old.fingerprint, pair.new.fingerprint) == (progress.old.fingerprint, progress.new.fingerprint):
                return pair
        elif pair.fingerprint == progress.bundles:
            return pair
    return None


def _require_one_bundle(session: Session, at_hand: Sequence[Bundle], progress: Progress) -> Bundle:
    folder = session.cluster.folder
    # A stored bundle that this run cannot decrypt is not lost, and this raises the reason.
    bundle_files.read_bundles(session)
    wanted = [each.fingerprint for each in (progress.old, progress.new) if each]
    known = next((bundle for bundle in at_hand if bundle.fingerprint in wanted), None)
    if known and session.cluster.allows("lost_bundle"):
        return known
    cause = "a rotation is unfinished, and this folder lacks the bundles that it began with"
    remedy = COPY_FOLDER
    if known:
        remedy += (
            f" If that folder is lost, add -e talos_allow=lost_bundle to end the rotation with {known.source} alone."
        )
    raise Refusal(Problem(str(folder.outgoing.root), cause, remedy))


def without_dead_machines(session: Session, nodes: Sequence[Node]) -> list[Node]:
    """remove.yml has to wait for the rotation, so the rotation must be able to end without a machine that has died."""
    named = probe_all(session, [node for node in nodes if node.name in session.settings.confirm])
    gone = [node for node, found in named.items() if found.access is not Access.MEMBER]
    for node in gone:
        remedy = f"Retire it with {command('remove', node.name)} afterwards, and erase it before it returns."
        session.warn(Problem(node.name, "it is left out of the rotation, and keeps the old secrets", remedy))
    return [node for node in nodes if node not in gone]
