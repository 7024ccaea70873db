"""Checking a user's task file before it is included. Ansible ends the whole run at one that it cannot parse."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ansible._internal._datatag._tags import Origin
from ansible.errors import AnsibleError, AnsibleFileNotFound, AnsibleUndefinedVariable
from ansible.parsing.vault import AnsibleVaultError
from ansible.playbook.helpers import load_list_of_blocks
from ansible.playbook.task_include import TaskInclude

from ..module_utils._base.text import VAULT_HEADER


def task_file_error(task: Any, loader: Any, path: Path) -> str | None:
    """Load the file, and all that it imports, as an `include_tasks` in the place of this task would."""
    context = {"role": task._role, "variable_manager": task.get_variable_manager(), "loader": loader}
    try:
        tasks = loader.load_from_file(str(path), cache="none", trusted_as_template=True)
        if not isinstance(tasks, list | None):
            return "it must be a list of tasks"
        if any(isinstance(each, Mapping) and "hosts" in each for each in tasks or ()):
            return "it must be a list of tasks, without a play around them"
        include = TaskInclude.load({"ansible.builtin.include_tasks": {"file": str(path)}}, task._parent, **context)
        load_list_of_blocks(tasks, task.get_play(), parent_block=include, **context)
    except RecursionError:
        return "it imports itself"
    except AnsibleFileNotFound as error:
        return f"it imports {Path(error.file_name).name}, which does not exist"
    except AnsibleVaultError:
        return "it needs a Vault password that this run does not have"
    except AnsibleError as error:
        # The name of an imported file may use a variable that only the real include has.
        if not any(isinstance(each, AnsibleUndefinedVariable) for each in _with_causes(error)):
            return _describe(error, path)
    return None


def _describe(error: AnsibleError, path: Path) -> str:
    """Ansible's message may quote a task's arguments. Ours reaches the finish hook, which must see no secret."""
    if not (origin := _origin_of(error)):
        return "Ansible cannot load it. It, and each file that it imports, must be a list of tasks"
    file = Path(origin.path)
    place = f" at line {origin.line_num}" if origin.line_num else ""
    if file != path:
        place += f" in {file}"
    if VAULT_HEADER in file.read_bytes():
        return f"Ansible cannot load it{place}. The cause is not shown, since it may quote text from Vault"
    return f"Ansible cannot load it{place}: {error.message}"


def _origin_of(error: AnsibleError) -> Any:
    """Return the most exact place in a file that the error or its causes name."""
    for cause in reversed(list(_with_causes(error))):
        subject = getattr(cause, "obj", None)
        origin = subject if isinstance(subject, Origin) else Origin.get_tag(subject)
        if origin and origin.path:
            return origin
    return None


def _with_causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__
