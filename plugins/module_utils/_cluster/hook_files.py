"""Checking a hook's file before a playbook includes it."""

from collections.abc import Iterator
from pathlib import Path

from .._base.controller import Controller
from .._base.errors import Problem, Refusal
from .._base.limits import TEXT


def hook_file_problems(controller: Controller, variable: str, path: Path | None) -> Iterator[Problem]:
    """Ansible would end the whole run at a file that it cannot parse, without a rescue and without the finish hook."""
    if path is None:
        return
    try:
        if is_file := path.is_file():
            TEXT.check(path.stat().st_size, f"{variable} ({path})")
    except Refusal as refusal:
        yield from refusal.problems
        return
    except OSError as closed:
        yield Problem(variable, f"{path} cannot be read: {closed.strerror}")
        return
    if not is_file:
        yield Problem(variable, f"there is no file {path}", "A relative path starts at the working directory.")
    elif error := controller.task_file_error(path):
        yield Problem(variable, f"{path}: {error}")
