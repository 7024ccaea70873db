"""A diagnosis as text, and as a file."""

import json

from ..._base import clock
from ..._base.errors import Problem, TalosError, name_some
from ..._clients.files import prepare_private, write_if_changed
from ..session import Session
from .diagnose import NO_API, Diagnosis


def save(session: Session, diagnosis: Diagnosis) -> None:
    """Write out/diagnosis.json. The findings have been printed, so a read-only folder is worth only a warning."""
    if session.check_mode:
        return
    path = session.cluster.folder.out / "diagnosis.json"
    content = {"time": clock.now().isoformat(timespec="seconds"), **diagnosis.as_result()}
    try:
        session.cluster.folder.root.mkdir(parents=True, exist_ok=True)
        prepare_private(path.parent)
        write_if_changed(path, json.dumps(session.redactor.mask(content), indent=2) + "\n")
    except (OSError, TalosError) as error:
        session.warn(Problem(str(path), f"it was not written: {error}"))


def as_text(diagnosis: Diagnosis) -> str:
    """A healthy cluster gets one line."""
    lines = [_summary(diagnosis)]
    for number, finding in enumerate(diagnosis.findings, 1):
        lines += ["", f"{number}. {finding}"]
    if unchecked := unchecked_lines(diagnosis):
        lines += ["", *unchecked] if diagnosis.findings else unchecked
    return "\n".join(lines)


def _summary(diagnosis: Diagnosis) -> str:
    cluster, nodes = f"Cluster {diagnosis.readings.cluster}", _counted(len(diagnosis.readings.nodes), "node")
    problems = len(diagnosis.problems)
    warnings = _counted(len(diagnosis.findings) - problems, "warning") if len(diagnosis.findings) > problems else ""
    if problems:
        return f"{cluster} has {' and '.join(filter(None, [_counted(problems, 'problem'), warnings]))}."
    verdict = "shows no problem in what could be read" if diagnosis.unread else "is healthy"
    return f"{cluster} {verdict} ({', '.join(filter(None, [f'{nodes} examined', warnings]))})."


def unchecked_lines(diagnosis: Diagnosis) -> list[str]:
    unread, forbidden = diagnosis.unread, diagnosis.forbidden
    without_api = [subject for subject, reason in unread.items() if reason == NO_API]
    failed = [subject for subject in unread if subject not in (*forbidden, *without_api)]
    groups = {
        "Not checked, since these credentials may not read it": forbidden,
        f"Not checked, since {NO_API}": without_api,
        "Not checked, since reading it failed": failed,
    }
    return [f"{heading}: {name_some(subjects)}." for heading, subjects in groups.items() if subjects]


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
