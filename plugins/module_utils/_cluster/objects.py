"""Making live objects equal to rendered ones, while no other controller owns them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

from .._base.parallel import in_parallel
from .._base.references import Reference
from .._base.yaml_text import Document
from .._clients.kubernetes import ApiError, Kubernetes
from .._config.kubernetes.objects import content, difference_lines, replacement


@dataclass(frozen=True)
class Drift:
    wanted: Document = field(repr=False)
    lines: Sequence[str]


def live_object(kubernetes: Kubernetes, manifest: Document) -> Document | None:
    """Return None if the object does not exist, or if its kind is not served."""
    try:
        return kubernetes.get(*kubernetes.locate(manifest))
    except ApiError as error:
        if error.status == 404:
            return None
        raise


def drifted(kubernetes: Kubernetes, objects: Sequence[Document], has_run: Iterable[Reference] = ()) -> list[Drift]:
    """A Job cannot be changed, and one that has run may be gone."""
    finished = {each for each in has_run if each.kind == "Job"}

    wanted = [each for each in objects if Reference.of(each) not in finished]
    found = in_parallel(lambda index: _differences(kubernetes, wanted[index]), range(len(wanted)))
    return [Drift(wanted[index], lines) for index, lines in found.items() if lines]


def align(kubernetes: Kubernetes, drifts: Iterable[Drift]) -> None:
    for drift in drifts:
        kubernetes.update(*kubernetes.locate(drift.wanted), partial(_updated, drift.wanted))


def delete(kubernetes: Kubernetes, references: Iterable[Reference]) -> bool:
    existing = [each for each in references if live_object(kubernetes, each.stub)]
    for reference in existing:
        kubernetes.delete(*kubernetes.locate(reference.stub))
    return bool(existing)


def _updated(wanted: Document, live: Document | None) -> Document | None:
    """Replace the whole object. An apply would leave the fields that Talos set and the render no longer has."""
    if live is None:
        return wanted
    return None if wanted["kind"] == "Job" else replacement(wanted, live)


def _differences(kubernetes: Kubernetes, wanted: Document) -> list[str]:
    """Compare the objects as the server sees them, with its defaults."""
    live = updated = None
    try:
        place = kubernetes.locate(wanted)
        live, updated = kubernetes.update(*place, lambda live: live and _updated(wanted, live), dry_run=True)
    except ApiError as error:
        if error.status != 404:
            raise
    if live is None:
        return [f"{Reference.of(wanted)}: it is missing"]
    return difference_lines(Reference.of(wanted), content(live), content(updated)) if updated else []
