"""Replacing secrets of a running cluster, from wherever an earlier run has stopped."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..._base.errors import Problem, Refusal, refuse_if_any
from ..._cluster.bundles.check import FINGERPRINT, read_configs
from ..._cluster.client_files import ensure_admin_files
from ..._cluster.etcd.backup import back_up
from ..._cluster.machines.connections import end_open_connections
from ..._cluster.record.journal import NOTE, ROTATION, Errand, read_errand
from ..._cluster.session import Session
from ..._inventory.cluster import Node
from ..._talos.bundle import PLACES, Bundle
from . import access, bundle_files, objects, passes, resuming
from .bundle_files import BundleFiles
from .preflight import members, propose, request_problems
from .progress import RUN_AGAIN, Progress, Rotation
from .proof import prove
from .secrets import Bundles
from .steps import Step, impossibilities, plan_steps

NOTHING_NAMED = Problem(
    "talos_rotate", "it must name the secrets to replace", f"Use all, or some of {', '.join(PLACES)}."
)


@dataclass
class Outcome:
    rotated: list[str]
    steps: list[str]
    gaps: Mapping[str, str] = field(default_factory=dict)
    skipped: Mapping[str, str] = field(default_factory=dict)
    finished: bool = False
    proof: list[str] = field(default_factory=list)
    old_bundle: Path | None = None


def rotate(session: Session, in_play: Sequence[Node]) -> Outcome:
    """What an earlier run has left is ended first. If that was not what this run asks for, a new rotation follows."""
    session.is_on_errand, session.uses_given_credentials, session.may_improvise_bundle = True, False, False
    problems = list(request_problems(session, in_play))
    request: list[str] = sorted(set(session.settings.rotate))
    if fatal := list(bundle_files.storage_problems(session)):
        raise Refusal(*fatal, *problems)
    at_hand = access.candidates(session)
    recorded = access.read_recorded(session, at_hand)
    if recorded and recorded.errand:
        return _resume(session, recorded.errand, at_hand, request, problems)
    if recorded and session.cluster.folder.is_rotating:
        return _after_leftover(session, recorded.fingerprint, at_hand, request, problems)
    return _begin(session, session.stored_bundles.own(), request, problems)


def _begin(session: Session, bundle: Bundle, request: list[str], problems: list[Problem]) -> Outcome:
    if not request:
        raise Refusal(NOTHING_NAMED, *problems)
    session.use_bundle(bundle)
    proposal = propose(session, request, problems)
    bundles = proposal.bundles
    progress = Progress(request=request, bundles=bundles.fingerprint, overlaps=proposal.overlaps)
    progress.describe(bundles)
    rotation = Rotation(session, bundles, proposal.nodes, progress)
    outcome = _outcome(rotation, gaps=proposal.gaps)
    if session.check_mode:
        return outcome
    session.before_write()
    if errand := read_errand(session.records):
        raise Refusal(errand.problem)
    back_up(session, "before-rotation")
    session.use_bundle(bundles.old, [bundles.old, bundles.new])
    return _run(rotation, outcome)


def _resume(
    session: Session, errand: Errand, at_hand: list[Bundle], request: list[str], problems: list[Problem]
) -> Outcome:
    if errand.job != ROTATION:
        raise Refusal(errand.problem)
    rotation = resuming.resume(session, errand, at_hand, problems)
    outcome, is_abandoned = _outcome(rotation), rotation.progress.is_abandoned
    doing = "Abandoning" if is_abandoned else "Going on with"
    session.say("\n".join([f"{doing} the rotation of {', '.join(rotation.bundles.secrets)}:", *outcome.steps]))
    if session.check_mode:
        return outcome
    resuming.take_over(rotation, errand)
    outcome = _run(rotation, outcome)
    if is_abandoned and outcome.finished and request:
        return _begin(session, rotation.bundles.new, request, [])
    return outcome


def _after_leftover(
    session: Session, fingerprint: str | None, at_hand: list[Bundle], request: list[str], problems: list[Problem]
) -> Outcome:
    """The folder has the bundles of a rotation, and the cluster has none that is unfinished."""
    current, stored = _clusters_bundle(session, fingerprint, at_hand), bundle_files.read_bundles(session)
    refuse_if_any(problems)
    session.use_bundle(current)
    if stored and current.fingerprint == stored.old.fingerprint:
        # No node has the new secrets. The stored bundles still say what was asked for.
        return _begin(session, current, request or sorted(stored.secrets), [])
    ended_as = bundle_files.ending_request(session)
    if stored and current.fingerprint == stored.new.fingerprint:
        outcome = _end_leftover(session, stored)
    else:
        session.say(f"the rotation in {session.cluster.folder.outgoing.root} was finished from another folder")
        outcome, ended_as = Outcome([], [], finished=not session.check_mode), None
        if not session.check_mode:
            bundle_files.replace_own_files(session, current)
            bundle_files.set_aside(session)
            ensure_admin_files(session)
    # Only the rerun of a command that failed at its very end has nothing more to rotate.
    if request in ([], ended_as):
        return outcome
    following = _begin(session, current, request, [])
    following.rotated = [name for name in PLACES if name in (*outcome.rotated, *following.rotated)]
    return following


def _clusters_bundle(session: Session, fingerprint: str | None, at_hand: list[Bundle]) -> Bundle:
    configs = read_configs(session.talos, session.cluster.controlplanes)
    for bundle in at_hand:
        session.use_bundle(bundle, at_hand)
        configs = configs or read_configs(session.talos, session.cluster.controlplanes)
    if not (configs or fingerprint):
        cause = "no control plane accepts any of the bundles in this folder, so they are older than the cluster's"
        raise Refusal(Problem(str(session.cluster.folder.root), cause, "Get the new bundle from whoever made it."))
    problems = {bundle.fingerprint: session.bundle_check.problem(bundle, fingerprint, configs) for bundle in at_hand}
    for bundle in at_hand:
        if not problems[bundle.fingerprint]:
            return bundle
    raise Refusal(next(filter(None, problems.values())))


def _end_leftover(session: Session, bundles: Bundles) -> Outcome:
    finished = [step.name for step in plan_steps(bundles.secrets, overlaps=True)]
    request = bundle_files.ending_request(session) or []
    progress = Progress(request=request, bundles=bundles.fingerprint, overlaps=True, finished=finished)
    session.use_bundle(bundles.new, [bundles.old, bundles.new])
    rotation = Rotation(session, bundles, resuming.without_dead_machines(session, members(session)), progress)
    outcome = _outcome(rotation)
    session.say(f"the nodes have finished the rotation of {', '.join(bundles.secrets)}")
    return outcome if session.check_mode else _end(rotation, BundleFiles(session, bundles), outcome)


def _outcome(rotation: Rotation, gaps: Mapping[str, str] | None = None) -> Outcome:
    secrets, progress = rotation.bundles.secrets, rotation.progress
    steps = [step.describe(rotation.nodes) for step in rotation.steps_left]
    if progress.is_abandoned:
        return Outcome([], steps)
    known = impossibilities(overlaps=False).items() if "all" in progress.request else ()
    left_out = {name: problem for name, problem in known if name not in secrets}
    skipped = {name: problem.cause for name, problem in left_out.items()}
    for problem in left_out.values():
        rotation.session.warn(Problem(problem.subject, f"it is not rotated, since {problem.cause}", problem.remedy))
    return Outcome(secrets, steps, gaps or {}, skipped)


def _run(rotation: Rotation, outcome: Outcome) -> Outcome:
    session, files = rotation.session, BundleFiles(rotation.session, rotation.bundles)
    files.keep(is_switched=rotation.is_switched)
    rotation.save()
    ensure_admin_files(session)
    # An interrupted run may have left a kubelet waiting.
    objects.approve_serving_certificates(rotation)
    for step in rotation.steps_left:
        session.say(step.describe(rotation.nodes))
        try:
            is_done = _take(rotation, files, step)
        finally:
            # Git may have reverted or deleted a file during the step.
            files.keep(is_switched=rotation.is_switched or step.way == "switch")
        if not is_done:
            _warn_of_pause(session, step)
            return outcome
        rotation.finish(step.name)
        objects.approve_serving_certificates(rotation)
    return _end(rotation, files, outcome)


def _take(rotation: Rotation, files: BundleFiles, step: Step) -> bool:
    """False once the window has closed."""
    if step.way == "reboot":
        return passes.change_by_reboot(rotation, step)
    ways: dict[str, Callable[[], object]] = {
        "live": lambda: passes.change_live(rotation, step),
        "at once": lambda: passes.change_at_once(rotation, step),
        "switch": lambda: _switch(rotation, files),
        "rewrite": lambda: objects.rewrite_secrets(rotation),
        "restart pods": lambda: objects.restart_pods(rotation),
        "disconnect": lambda: end_open_connections(rotation.session, rotation.nodes, left=RUN_AGAIN),
        "forget": lambda: objects.forget_old_secrets(rotation),
    }
    ways[step.way]()
    return True


def _switch(rotation: Rotation, files: BundleFiles) -> None:
    session, bundles = rotation.session, rotation.bundles
    files.keep(is_switched=True)
    session.use_bundle(bundles.new, [bundles.old, bundles.new])
    ensure_admin_files(session)


def _warn_of_pause(session: Session, step: Step) -> None:
    cause = "it is unfinished, and the old secrets may still be accepted"
    hurry = "Run it within 12 hours, or a worker may need a power cycle to answer."
    session.warn(Problem("the rotation", cause, f"{RUN_AGAIN} {hurry}" if "trustd_token" in step.levels else RUN_AGAIN))


def _end(rotation: Rotation, files: BundleFiles, outcome: Outcome) -> Outcome:
    session, progress, new = rotation.session, rotation.progress, rotation.bundles.new
    try:
        outcome.proof = prove(rotation)
        files.keep(is_switched=True)
        files.mark_ending([] if progress.is_abandoned else progress.request)
        # Before the snapshot, or a restore of that would bring the rotation back.
        session.records.update(lambda _: None, {NOTE: None, FINGERPRINT: new.fingerprint})
        back_up(session)
    finally:
        files.keep(is_switched=True)
    old_file, outcome.finished = files.retire(), True
    session.use_bundle(new)
    ensure_admin_files(session)
    if progress.is_abandoned:
        session.warn(Problem("the rotation", "it was abandoned, so the secrets that it was to replace are still valid"))
        return outcome
    outcome.old_bundle = old_file
    needed = old_file or "the old bundle, so look for it in your backups if you may have to restore one"
    kept = f"Back up {session.cluster.folder.secrets}, and hand it on. Older snapshots need {needed}."
    session.say("\n".join([*outcome.proof, kept]))
    return outcome
