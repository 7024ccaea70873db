"""Checking a user's task file before it is included. Ansible ends the whole run at one that it cannot parse."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError
from ansible.playbook.task import Task

SECTIONS = ("block", "rescue", "always")
INCLUDES = {"import_tasks", "include_tasks", "import_role", "include_role"}


def task_file_error(loader: Any, path: Path) -> str | None:
    """Ansible's messages quote the file in a part of their own, which is left out because it may be decrypted."""
    try:
        tasks = loader.load_from_file(str(path), cache="none", trusted_as_template=True)
        for task in _leaves(tasks or []):
            if not isinstance(task, Mapping):
                return "the file, and each section of a block, must be a list of tasks"
            if "hosts" in task:
                return "it must be a list of tasks, without a play around them"
            # What is included may bring modules of its own, which the later tasks can use.
            if INCLUDES & {str(key).rpartition(".")[2] for key in task}:
                break
            Task.load(task, loader=loader)
    except AnsibleError as error:
        return f"Ansible cannot load it: {error.message}"
    return None


def _leaves(tasks: Any) -> Iterator[Any]:
    """Yield the tasks in all blocks, and None for what is not a list of them."""
    if not isinstance(tasks, list):
        yield None
        return
    for task in tasks:
        if isinstance(task, Mapping) and "block" in task:
            # A block's `collections` changes what the names of its modules mean.
            if "collections" not in task:
                for section in SECTIONS:
                    yield from _leaves(task.get(section, []))
        else:
            yield task
