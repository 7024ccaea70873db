"""Replacing secrets of a running cluster, from wherever an earlier run has stopped."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ...._base.errors import Problem, Refusal, Unreadable, refuse_if_any
from ...._cluster.client_files import ensure_admin_files
from ...._cluster.etcd.backup import back_up
from ...._cluster.machines.observe import contact_all
from ...._cluster.record.errands import Errand, read_errand, write_errand
from ...._cluster.session import Session
from ...._inventory.cluster import Node
from ...._talos.machine import Access
from ..turns import end_turn
from . import bundle_files, objects, passes
from .preflight import hook_problems, members, propose, request_problems
from .progress import JOB, RUN_AGAIN, Progress, Rotation
from .proof import prove
from .secrets import PLACES, Bundles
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
    session.is_on_errand, session.uses_given_credentials, session.may_improvise_bundle = True, False, False
    problems = list(request_problems(session, in_play))
    if fatal := list(bundle_files.storage_problems(session)):
        raise Refusal(*fatal, *problems)
    bundles = bundle_files.read_bundles(session)
    errand = _read_errand(session, is_begun=bundles is not None)
    if errand and errand.job != JOB:
        raise Refusal(errand.problem)
    # Without an errand, stored bundles are those of a run that was killed just after its start, or just before its end.
    if errand or (bundles and session.bundle.data != bundles.old.data):
        rotation, outcome = _resume(session, bundles, errand, problems)
    else:
        rotation, outcome = _begin(session, bundles, problems)
    if session.check_mode:
        return outcome
    ensure_admin_files(session)
    for step in _steps_left(rotation):
        session.say(step.describe(rotation.nodes))
        if not _take(rotation, step):
            _warn_of_pause(session, step)
            return outcome
        rotation.finish(step.name)
    return _end(rotation, outcome)


def _read_errand(session: Session, *, is_begun: bool) -> Errand | None:
    """A killed run may have left the only API server in a restart. Otherwise the preflight tells why it is silent."""
    if is_begun:
        return session.wait("the Kubernetes API", lambda: read_errand(session.records), lambda _: None, left=RUN_AGAIN)
    try:
        return read_errand(session.records)
    except Unreadable:
        return None


def _begin(session: Session, stored: Bundles | None, problems: list[Problem]) -> tuple[Rotation, Outcome]:
    # Bundles that were stored, and given to no node, still say what was asked for.
    if not (request := sorted(set(session.settings.rotate or (stored.secrets if stored else ())))):
        raise Refusal(NOTHING_NAMED, *problems)
    proposal = propose(session, request, problems)
    bundles = proposal.bundles
    progress = Progress(request=request, bundles=bundles.fingerprint, overlaps=proposal.overlaps)
    rotation = Rotation(session, bundles, proposal.nodes, progress)
    if not session.check_mode:
        session.before_write()
        if errand := read_errand(session.records):
            raise Refusal(errand.problem)
        back_up(session, "before-rotation")
        bundle_files.store(session, bundles)
        rotation.save()
    return rotation, _outcome(rotation, gaps=proposal.gaps)


def _resume(
    session: Session, bundles: Bundles | None, errand: Errand | None, problems: list[Problem]
) -> tuple[Rotation, Outcome]:
    request, folder = sorted(set(session.settings.rotate)), session.cluster.folder
    progress = Progress.model_validate(errand.saved) if errand else None
    if bundles is None or (progress and progress.bundles != bundles.fingerprint):
        cause = "a rotation is unfinished, and this folder lacks the bundles that it began with"
        remedy = "Go on where it was begun, or copy the cluster folder from there."
        raise Refusal(Problem(str(folder.outgoing.root), cause, remedy), *problems)
    if progress is None:
        finished = [step.name for step in plan_steps(bundles.secrets, overlaps=True)]
        begun_as = ["all"] if "all" in request else sorted(bundles.secrets)
        progress = Progress(request=begun_as, bundles=bundles.fingerprint, overlaps=True, finished=finished)
    if request not in ([], progress.request):
        problems.append(
            Problem("talos_rotate", "a rotation of other secrets is unfinished", "Leave it out to finish that one.")
        )
    rotation = Rotation(session, bundles, _still_there(session), progress, is_resumed=True)
    refuse_if_any([*problems, *hook_problems(session, _steps_left(rotation))])
    outcome = _outcome(rotation)
    session.say("\n".join([f"Going on with the rotation of {', '.join(bundles.secrets)}:", *outcome.steps]))
    if not session.check_mode:
        session.before_write()
        if read_errand(session.records) != errand:
            raise Refusal(Problem("the rotation", "another run has just worked on it", "Run again."))
        for node in (node for node in session.cluster.nodes if node not in rotation.nodes):
            end_turn(session, node)
        if "switch" in progress.finished:
            bundle_files.switch(session, bundles)
    return rotation, outcome


def _still_there(session: Session) -> list[Node]:
    """remove.yml has to wait for the rotation, so the rotation must be able to end without a machine that has died."""
    nodes = members(session)
    named = contact_all(session, [node for node in nodes if node.name in session.settings.confirm])
    gone = [node for node, found in named.items() if found.access is not Access.MEMBER]
    for node in gone:
        remedy = "Retire it with remove.yml afterwards, and erase it before it returns."
        session.warn(Problem(node.name, "it is left out of the rotation, and keeps the old secrets", remedy))
    return [node for node in nodes if node not in gone]


def _steps_left(rotation: Rotation) -> list[Step]:
    steps = plan_steps(rotation.bundles.secrets, rotation.progress.overlaps)
    has_work = (step for step in steps if step.nodes(rotation.nodes) or not step.roles)
    return [step for step in has_work if step.name not in rotation.progress.finished]


def _outcome(rotation: Rotation, gaps: Mapping[str, str] | None = None) -> Outcome:
    secrets, progress = rotation.bundles.secrets, rotation.progress
    known = impossibilities(overlaps=False).items() if "all" in progress.request else ()
    left_out = {name: problem for name, problem in known if name not in secrets}
    skipped = {name: problem.cause for name, problem in left_out.items()}
    for problem in left_out.values():
        rotation.session.warn(Problem(problem.subject, f"it is not rotated, since {problem.cause}", problem.remedy))
    return Outcome(secrets, [step.describe(rotation.nodes) for step in _steps_left(rotation)], gaps or {}, skipped)


def _take(rotation: Rotation, step: Step) -> bool:
    """False once the window has closed."""
    if step.way == "reboot":
        return passes.change_by_reboot(rotation, step)
    ways: dict[str, Callable[[], object]] = {
        "live": lambda: passes.change_live(rotation, step),
        "at once": lambda: passes.change_at_once(rotation, step),
        "switch": lambda: _switch(rotation),
        "rewrite": lambda: objects.rewrite_secrets(rotation),
        "restart pods": lambda: objects.restart_pods(rotation),
        "forget": lambda: objects.forget_old_secrets(rotation),
    }
    ways[step.way]()
    return True


def _switch(rotation: Rotation) -> None:
    bundle_files.switch(rotation.session, rotation.bundles)
    ensure_admin_files(rotation.session)


def _warn_of_pause(session: Session, step: Step) -> None:
    cause = "it is unfinished, and the old secrets may still be accepted"
    hurry = "Run it within 12 hours, or a worker may need a power cycle to answer."
    session.warn(Problem("the rotation", cause, f"{RUN_AGAIN} {hurry}" if "trustd_token" in step.levels else RUN_AGAIN))


def _end(rotation: Rotation, outcome: Outcome) -> Outcome:
    session = rotation.session
    outcome.proof = prove(rotation)
    # First, or a restore of the snapshot would bring the rotation back.
    write_errand(session.records, None)
    back_up(session)
    outcome.old_bundle, outcome.finished = bundle_files.retire(session), True
    ensure_admin_files(session)
    folder = session.cluster.folder
    kept = f"Back up {folder.secrets}, and hand it on. Older snapshots need {outcome.old_bundle}."
    session.say("\n".join([*outcome.proof, kept]))
    return outcome
