"""Unlike the other actions, this one asks about Ansible's own state, and needs no inventory and no library."""

from pathlib import Path
from typing import Any

from ansible import context
from ansible.playbook.task import Task
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

OWN_PLAYBOOKS = Path(__file__).resolve().parents[2] / "playbooks"


class ActionModule(ActionBase):  # type: ignore[misc]
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        variables = task_vars or {}
        wanted, skipped = variables["ansible_run_tags"], variables["ansible_skip_tags"]
        if self._sibling().evaluate_tags(set(wanted), set(skipped), variables):
            return {"changed": False, "selected": True}
        options = [f"--tags {','.join(sorted(wanted))}"] if list(wanted) != ["all"] else []
        if skipped:
            options.append(f"--skip-tags {','.join(sorted(skipped))}")
        play = variables["ansible_play_name"]
        cause = f"With {' '.join(options)}, nothing ran of the playbook whose first play is '{play}'."
        if all(map(_is_own_playbook, context.CLIARGS["args"])):
            remedy = "The playbooks of bronze.talos have no tags. Leave the option out, and narrow a run with --limit."
            return {"failed": True, "selected": False, "msg": f"{cause} {remedy}"}
        Display().warning(cause)
        return {"changed": False, "selected": False}

    def _sibling(self) -> Task:
        """A task with the tags that this one inherits, and without its own `always`."""
        sibling = Task(block=self._task._parent)
        sibling.set_loader(self._loader)
        return sibling


def _is_own_playbook(name: str) -> bool:
    return name.startswith("bronze.talos.") or Path(name).resolve().parent == OWN_PLAYBOOKS
