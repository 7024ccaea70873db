"""Applying `bootstrap/`. Nothing is ever deleted, and no message holds a value of an object."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

from ...._base.commands import again
from ...._base.errors import Problem, Refusal, name_some, refuse_if_any
from ...._base.references import Reference
from ...._base.workloads import condition
from ...._base.yaml_text import Document, dig, merged
from ...._clients.kubernetes import CRD, FIELD_MANAGER, NAMESPACE, ApiError
from ...._cluster.bootstrap_folder import FOLDER, read_bootstrap
from ...._cluster.objects import live_object
from ...._cluster.releases import other_owner
from ...._cluster.session import Session
from ...._config import paths
from ...._config.compare import differences
from ...._config.kubernetes.objects import content
from ...._config.kubernetes.secrets import is_secret
from ...._config.kubernetes.user_objects import DEFINITION, defined_kinds, kind_of, title_of
from ...._contracts.plan import Step
from ...._engine.runner import run_steps
from .checks import Checks, controller_objects

# On a Secret: what `bootstrap/` held for it at the last run. This tells an edit of the file from a change by Git.
APPLIED = "bronze.talos/bootstrap-digest"
DIGEST_ROUNDS = 50_000
LEFT = f"The objects before it are applied. Correct {FOLDER}/, and run {again('site')}."


@dataclass(frozen=True)
class Change:
    place: str
    wanted: Document = field(repr=False)
    # The paths that differ, or nothing for an object that is missing or cannot be compared yet.
    paths: tuple[str, ...] = ()

    def __str__(self) -> str:
        title = title_of(self.wanted)
        return f"{title} differs in {name_some(self.paths)}" if self.paths else f"{title} is missing"


def apply_bootstrap(session: Session) -> list[Change]:
    """Apply all but the kinds that the controller's chart has yet to bring. A call after the install applies those."""
    if not (objects := read_bootstrap(session)):
        return []
    chart = chart_to_come(session)
    checks = Checks(session, objects, session.kubernetes, chart)
    refuse_if_any(checks.problems())
    changes = pending_changes(session, objects)
    if not session.check_mode:
        later = defined_kinds(chart)
        changes = [each for each in changes if kind_of(each.wanted) not in later]
    run_steps(session, *(Step("", partial(_write, session, each)) for each in changes))
    if not session.check_mode:
        _await_definitions(session, objects)
        for wanted in objects.values():
            _leave_to_owner(session, wanted)
        _retry_with_new_credential(session, changes)
    return changes


def chart_to_come(session: Session) -> list[Document]:
    """Return the objects of the controller's chart, if the running cluster is yet to get them."""
    return controller_objects(session) if session.gitops.is_enabled and not session.gitops.controllers() else []


def pending_changes(session: Session, objects: Mapping[str, Document]) -> list[Change]:
    """Compare by dry runs, and refuse what the API server would. The namespaces that nobody creates come first."""
    changes, problems = list(_missing_namespaces(session, objects)), list[Problem]()
    for place, wanted in objects.items():
        try:
            changes += filter(None, [_change(session, place, wanted)])
        except ApiError as error:
            # Its kind, its namespace or a new version of its CRD may be yet to come.
            if error.status == 404 or kind_of(wanted) in defined_kinds(each.wanted for each in changes):
                changes.append(Change(place, wanted))
            else:
                problems.append(_rejection(place, wanted, error))
    refuse_if_any(problems)
    return changes


def _missing_namespaces(session: Session, objects: Mapping[str, Document]) -> Iterator[Change]:
    references = [Reference.of(each) for each in objects.values()]
    declared = {each.name for each in references if each.kind == "Namespace"}
    for name in sorted({each.namespace for each in references} - declared - {""}):
        if not session.kubernetes.get(NAMESPACE, name):
            yield Change(f"{FOLDER}/: the namespace {name}", Reference("v1", "Namespace", "", name).stub)


def _change(session: Session, place: str, wanted: Document) -> Change | None:
    live = live_object(session.kubernetes, wanted)
    if live and other_owner(session.gitops, live) and not _overrides_owner(session, wanted, live):
        return None
    predicted = session.kubernetes.apply(wanted, dry_run=True)
    if live is None:
        return Change(place, wanted)
    found = tuple(
        paths.show(each.path[1:]) for each in differences((wanted["kind"],), content(live), content(predicted))
    )
    return Change(place, wanted, found) if found else None


def _overrides_owner(session: Session, wanted: Document, live: Document) -> bool:
    """Git cannot deliver the credential with which it is read, nor the key with which it is decrypted.

    So a Secret is written once after its file was edited, and the Git credential also while Git rejects the live one.
    """
    if not is_secret(wanted):
        return False
    applied = dig(live, "metadata", "annotations", APPLIED)
    if applied and applied != _digest(wanted, live):
        return True
    root = session.gitops.root()
    return bool(root and root.credentials([wanted]) and root.exists and root.state().phase == "rejected")


def _write(session: Session, change: Change) -> None:
    kubernetes, wanted = session.kubernetes, change.wanted
    api_version, kind = kind_of(wanted)
    blocker = f"the API does not serve {kind} as {api_version}"
    session.wait(change.place, lambda: None if kubernetes.serves(api_version, kind) else blocker, left=LEFT)
    if kubernetes.locate(wanted)[2] and "namespace" not in wanted["metadata"]:
        raise Refusal(Problem(change.place, "it names no namespace", "Give it metadata.namespace."))
    try:
        kubernetes.apply(wanted)
    except ApiError as error:
        raise Refusal(_rejection(change.place, wanted, error)) from None
    if wanted["kind"] == DEFINITION:
        _await_definitions(session, {change.place: wanted})


def _await_definitions(session: Session, objects: Mapping[str, Document]) -> None:
    def blockers() -> Iterator[str]:
        for name in (each["metadata"]["name"] for each in objects.values() if each["kind"] == DEFINITION):
            live = session.kubernetes.get(CRD, name)
            if condition(live, "Established").get("status") != "True":
                names = condition(live, "NamesAccepted")
                reason = f" ({names.get('message')})" if names.get("status") == "False" else ""
                yield f"{name} is not Established{reason}"

    session.wait(f"the CRDs of {FOLDER}/", blockers, left=LEFT)


def _rejection(place: str, wanted: Document, error: ApiError) -> Problem:
    """The server's message quotes values, so for a Secret only the names of the fields are passed on."""
    if not is_secret(wanted):
        return Problem(place, str(error))
    fields = sorted({str(each.get("field")) for each in dig(error.details, "details", "causes", default=())})
    cause = f"Kubernetes refused it ({error.status} {error.details.get('reason') or 'error'})"
    remedy = "The server's message could quote its data; `kubectl apply --server-side --dry-run=server` shows it."
    return Problem(place, f"{cause}, because of {', '.join(fields)}" if fields else cause, remedy)


def _leave_to_owner(session: Session, wanted: Document) -> None:
    """Keep the books on a live object. This changes none of its content, and is not reported as a change.

    While the collection owns a field of an object that Git manages, no commit can remove that field.
    """

    def edited(live: Document | None) -> Document | None:
        if live is None:
            return None
        metadata = dict(live["metadata"])
        if is_secret(wanted):
            metadata = merged(metadata, {"annotations": {APPLIED: _digest(wanted, live)}})
        entries = metadata.get("managedFields", [])
        others = [each for each in entries if (each["manager"], each["operation"]) != (FIELD_MANAGER, "Apply")]
        if others and other_owner(session.gitops, live):
            metadata["managedFields"] = others
        return None if metadata == live["metadata"] else {**live, "metadata": metadata}

    if session.kubernetes.serves(*kind_of(wanted)):
        session.kubernetes.update(*session.kubernetes.locate(wanted), edited)


def _digest(wanted: Document, live: Document) -> str:
    """It is salted and slow, since tools show a Secret's annotations to people who may not see its data."""
    data = repr(sorted(dig(wanted, "data", default={}).items()))
    return hashlib.pbkdf2_hmac("sha256", data.encode(), live["metadata"]["uid"].encode(), DIGEST_ROUNDS).hex()[:32]


def _retry_with_new_credential(session: Session, changes: list[Change]) -> None:
    """Neither controller watches the Secret. The request stays on the root until the controller has answered it."""
    root = session.gitops.root()
    if root and root.exists and root.credentials([each.wanted for each in changes]):
        root.request_sync()
