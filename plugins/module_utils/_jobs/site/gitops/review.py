"""What `plan` and `validate` say of `bootstrap/` and the root."""

from collections.abc import Iterator, Mapping

from ...._base.commands import again
from ...._base.errors import Refusal, name_some, refuse_if_any
from ...._base.yaml_text import Document
from ...._cluster.bootstrap_folder import FOLDER, read_bootstrap
from ...._cluster.gitops_root import root_problem
from ...._cluster.repository.secret_files import protect_secret_files
from ...._cluster.session import Session
from ...._cluster.state import Phase
from ...._config.kubernetes.user_objects import title_of
from ...._config.user_files import UserFiles
from ..network.own_objects import read_own_objects
from .bootstrap import chart_to_come, pending_changes
from .checks import Checks, controller_objects, warn_of_unread_files
from .root import is_due, wanted_root


def gitops_drift(session: Session, phase: Phase) -> list[str]:
    """Describe what `site` would do. Also refuse now what it would refuse after the nodes were changed."""
    warn_of_unread_files(session)
    objects = read_bootstrap(session)
    if root := wanted_root(session):
        session.warn_all(root.credential_warnings(objects))
    if phase is Phase.RUNNING:
        notes = [*_bootstrap_drift(session, objects), *_root_drift(session, objects)]
        # What is about to be applied may be the remedy.
        if root and not notes and root.exists:
            has_credential = bool(root.credentials(objects.values()))
            session.warn_all(filter(None, [root_problem(session, root, root.state(), has_credential, again("site"))]))
        return notes
    if phase is not Phase.NEW:
        return []
    notes = []
    if objects:
        checks = Checks(session, objects, None, controller_objects(session) if session.gitops.is_enabled else [])
        refuse_if_any([*checks.problems(), *checks.unknown_kinds()])
        notes.append(f"{FOLDER}/ will be applied: {name_some(list(map(title_of, objects.values())))}.")
    if root:
        notes.append(_creation(session, root.title))
    return notes


def _bootstrap_drift(session: Session, objects: Mapping[str, Document]) -> Iterator[str]:
    if not objects:
        return
    checks = Checks(session, objects, session.kubernetes, chart_to_come(session))
    refuse_if_any([*checks.problems(), *checks.unknown_kinds()])
    if changes := pending_changes(session, objects):
        yield f"The cluster differs from {FOLDER}/: {name_some(list(map(str, changes)))}."


def _root_drift(session: Session, objects: Mapping[str, Document]) -> Iterator[str]:
    if not (root := wanted_root(session)):
        return
    if root.is_outdated:
        yield f"{root.title} differs from the inventory."
    elif root.exists:
        session.warn_all(root.warnings())
    elif is_due(session, root, objects.values(), is_installing=not session.gitops.controllers()):
        yield _creation(session, root.title)


def _creation(session: Session, title: str) -> str:
    return f"{title} will be created, to sync {session.cluster.gitops_path} from {session.settings.gitops_repo}."


def validate_bootstrap(session: Session, files: UserFiles, sealed: Mapping[str, str]) -> Iterator[str]:
    """Refuse what a new cluster would, in `bootstrap/` and the CNI's own folder, and yield what could not be checked.

    `files` adds to `sealed` what it skips.
    """
    warn_of_unread_files(session)
    locked: list[str] = []
    vaulted: list[str] = []
    objects, cni_objects = read_bootstrap(session, files, locked), read_own_objects(session, vaulted)
    is_whole = not (sealed or locked)
    yield from (f"{source}, which reads an encrypted value" for source in locked)
    yield from (f"{source}, which is encrypted" for source in sorted([*sealed, *vaulted]))
    if not objects:
        return
    protect_secret_files(session)
    # The credential may be in a file that was left out.
    if is_whole and (root := wanted_root(session)):
        session.warn_all(root.credential_warnings(objects))
    chart, knows_kinds = [], is_whole and not vaulted
    if session.gitops.is_enabled:
        try:
            session.charts.archive(session.gitops.own_release().chart)
        except Refusal as refusal:
            knows_kinds = False
            yield f"{FOLDER}/ against the chart of {session.gitops.name}, since {refusal.problems[0].cause}"
        else:
            chart = controller_objects(session)
    checks = Checks(session, objects, None, chart, cni_objects)
    unknown = list(checks.unknown_kinds())
    refuse_if_any([*checks.problems(), *(unknown if knows_kinds else ())])
    yield from (f"the kind of {each.subject}" for each in unknown)
    yield f"the fields of the objects in {FOLDER}/, which only an API server knows"
