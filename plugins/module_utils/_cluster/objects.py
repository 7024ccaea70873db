"""Making live objects equal to rendered ones, while no other controller owns them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from .._base.errors import TalosError
from .._base.parallel import in_parallel
from .._base.yaml_text import Document
from .._clients.kubernetes import ApiError
from .._config.kubernetes.objects import Reference, content, difference_lines, replacement
from .session import Session

ATTEMPTS = 20


@dataclass(frozen=True)
class Drift:
    wanted: Document = field(repr=False)
    lines: Sequence[str]


def live_object(session: Session, manifest: Document) -> Document | None:
    """None also when its kind is not served."""
    try:
        return session.kubernetes.get(*session.kubernetes.locate(manifest))
    except ApiError as error:
        if error.status == 404:
            return None
        raise


def drifted(session: Session, objects: Sequence[Document], has_run: Iterable[Reference] = ()) -> list[Drift]:
    """A Job cannot be changed, and one that has run may be gone."""
    finished = {each for each in has_run if each.kind == "Job"}

    def lines_of(index: int) -> list[str]:
        wanted = objects[index]
        return [] if Reference.of(wanted) in finished else _put(session, wanted, dry_run=True)

    return [
        Drift(objects[index], lines) for index, lines in in_parallel(lines_of, range(len(objects))).items() if lines
    ]


def align(session: Session, drifts: Iterable[Drift]) -> None:
    for drift in drifts:
        session.before_write()
        _put(session, drift.wanted, dry_run=False)


def delete(session: Session, references: Iterable[Reference]) -> bool:
    existing = [each for each in references if live_object(session, each.stub)]
    for reference in existing:
        session.before_write()
        session.kubernetes.delete(*session.kubernetes.locate(reference.stub))
    return bool(existing)


def _put(session: Session, wanted: Document, dry_run: bool) -> list[str]:
    """A whole update, because an apply would leave the fields that Talos set and the render no longer has."""
    kubernetes, reference = session.kubernetes, Reference.of(wanted)
    for _ in range(ATTEMPTS):
        live = live_object(session, wanted)
        try:
            if live is None:
                if not dry_run:
                    kind, _name, namespace = kubernetes.locate(wanted)
                    kubernetes.request("POST", kind.path(namespace=namespace), wanted)
                return [f"{reference}: it is missing"]
            if reference.kind == "Job":
                return []
            query = {"dryRun": "All" if dry_run else ""}
            updated = kubernetes.request("PUT", kubernetes.path_of(wanted), replacement(wanted, live), query)
            return difference_lines(reference, content(live), content(updated))
        except ApiError as error:
            if error.status != 409:
                raise
    raise TalosError(f"{reference} keeps changing under this run")
