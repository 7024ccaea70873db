"""Creating the root, which applies `gitops/` from Git, and seeing that the controller can read the repository."""

from collections.abc import Iterable
from functools import partial

from ...._base import clock
from ...._base.commands import again
from ...._base.errors import Refusal
from ...._base.yaml_text import Document
from ...._cluster.bootstrap_folder import read_bootstrap
from ...._cluster.gitops_root import goes_on_trying, root_problem
from ...._cluster.readiness import stranded_pods
from ...._cluster.repository.git import Git
from ...._cluster.session import Session
from ...._contracts.gitops import GitOpsRoot, RootState
from ...._contracts.plan import Step
from ...._engine.runner import run_steps
from ..network.export import REPLACED
from ..network.gitops_install import INSTALL_CONTROLLER, ROOT
from ..network.state import Outcome, ownership, read_state, wanted_release

# A controller may take a moment to see a new Secret, and a Git host may have a bad moment.
ATTEMPTS, PAUSE = 3, 10
LEFT = goes_on_trying(again("site"))


def wanted_root(session: Session) -> GitOpsRoot | None:
    if session.gitops.is_enabled and session.settings.gitops_root is not False:
        return session.gitops.root()
    return None


def is_due(session: Session, root: GitOpsRoot, objects: Iterable[Document], *, is_installing: bool) -> bool:
    """Whether a missing root is to be created. A cluster that has done without one, or lost it, may be meant to."""
    if session.settings.gitops_root:
        return True
    mark = session.records.annotations().get(ROOT)
    is_wanted = mark == "due" or (mark is None and bool(root.credentials(objects)))
    return is_installing or (is_wanted and not _has_other_root(session))


def _has_other_root(session: Session) -> bool:
    """If the CNI's release comes from the user's Git already, a root would be its second owner."""
    if not (session.network.agent and session.records.as_stored()):
        return False
    return ownership(session, read_state(session)).gitops_release.is_external


def start_root(session: Session) -> Outcome:
    if not (root := wanted_root(session)):
        return Outcome()
    is_installing = session.assumes_done(INSTALL_CONTROLLER)
    if not (is_installing or session.gitops.controllers()):
        return Outcome()
    objects = list(read_bootstrap(session).values())
    if not root.exists and not is_due(session, root, objects, is_installing=is_installing):
        session.say(f"{root.title} does not exist, and is created only if you set talos_gitops_root to true")
        return Outcome()
    is_written = not root.exists or root.is_outdated
    if session.check_mode:
        return Outcome(is_written)
    if is_written:
        if blocker := _blocker(session):
            return Outcome(deferred=(blocker,))
        session.wait(session.gitops.name, session.gitops.readiness_blockers, left=f"Run {again('site')}.")
        run_steps(session, Step("", root.ensure))
    session.records.annotate(ROOT, "created")
    outcome = _follow(session, root, bool(root.credentials(objects)), is_written)
    root.release_fields()
    if is_written:
        _release_cni_fields(session)
    return outcome


def _release_cni_fields(session: Session) -> None:
    """The new root may have adopted the CNI's release. This would otherwise be left to the next run, as a change."""
    if release := wanted_release(session, read_state(session).inputs):
        session.gitops.gitops_release(release).release_fields()


def _blocker(session: Session) -> str | None:
    """The root syncs at once and without any check, so it must not bring a CNI that differs from the running one."""
    gitops, folder = session.gitops, session.cluster.folder.gitops
    record = session.records.as_stored()
    if session.network.agent and not (record and record.handover == "done"):
        return f"the hand-over of {session.network.name} is not done"
    git = Git(session.controller.environment)
    is_stale = git.has_unpushed_edits(folder) if git.tracked_in(folder) else session.run_file(REPLACED).exists()
    if is_stale:
        cause = f"Git may hold an older export, which {gitops.name} would apply"
        return f"{cause}. Commit and push {folder}, and run {again('site')}"
    return next(stranded_pods(session.kubernetes, *gitops.pods), None)


def _follow(session: Session, root: GitOpsRoot, has_credential: bool, is_written: bool) -> Outcome:
    """Only a credential from `bootstrap/` that does not work fails the run. Anything else is the user's next step."""
    state, is_ours = root.state(), root.is_ours
    is_behind = state.phase not in ("synced", "syncing") and (is_ours or has_credential)
    if is_written or (is_behind and not any(session.gitops.readiness_blockers())):
        state = _await_answer(session, root, ATTEMPTS if has_credential else 1)
    if problem := root_problem(session, root, state, has_credential, again("site")):
        if has_credential and (state.phase == "rejected" or (state.phase == "failed" and is_ours)):
            raise Refusal(problem)
        session.warn(problem)
    return Outcome(is_written)


def _await_answer(session: Session, root: GitOpsRoot, attempts: int) -> RootState:
    def blocker(state: RootState) -> str | None:
        return state.detail if state.phase in ("pending", "syncing") else None

    wait = partial(session.wait, root.title, root.state, blocker, left=LEFT)
    if not blocker(root.state()):
        root.request_sync()
    for _ in range(attempts - 1):
        if (state := wait()).phase not in ("rejected", "failed"):
            return state
        session.say(f"{root.title} failed, and is asked to try again: {state.detail}")
        clock.sleep(PAUSE)
        root.request_sync()
    return wait()
