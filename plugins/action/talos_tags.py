"""Unlike the other actions, this one asks about Ansible's own state, and needs no inventory and no library."""

from pathlib import Path
from typing import Any

from ansible import context
from ansible.playbook.task import Task
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..module_utils._base.errors import nearest

OWN_PLAYBOOKS = Path(__file__).resolve().parents[2] / "playbooks"
PREFIX = "bronze.talos."


class ActionModule(ActionBase):  # type: ignore[misc]
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        _, params = self.validate_argument_spec({"stages": {"type": "list", "elements": "str", "default": []}})
        variables, stages = task_vars or {}, params["stages"]
        wanted, skipped = set(variables["ansible_run_tags"]), set(variables["ansible_skip_tags"])
        chosen = [stage for stage in stages if self._sibling([stage]).evaluate_tags(wanted, skipped, variables)]
        selected = bool(chosen) if stages else self._sibling([]).evaluate_tags(wanted, skipped, variables)
        result = {"changed": False, "selected": selected, "stages": chosen}

        for tag in sorted((wanted | skipped) - set(stages)):
            if (match := nearest(tag, stages)) and self._runs_only_own_playbooks():
                return {**result, "failed": True, "msg": f"No stage has the tag {tag}. Did you mean {match}?"}
        if chosen and chosen != stages:
            Display().display(f"Of the plan below, only these stages are carried out: {', '.join(chosen)}.")
        if selected:
            return result
        options = [f"--tags {','.join(sorted(wanted))}"] if wanted != {"all"} else []
        if skipped:
            options.append(f"--skip-tags {','.join(sorted(skipped))}")
        play = variables["ansible_play_name"]
        cause = f"With {' '.join(options)}, nothing ran of the playbook whose first play is '{play}'."
        if not self._runs_only_own_playbooks():
            Display().warning(cause)
            return result
        if stages:
            remedy = f"Its tags are {', '.join(stages)}."
        else:
            remedy = "It has no tags. Leave the option out, and narrow a run with --limit."
        return {**result, "failed": True, "msg": f"{cause} {remedy}"}

    def _sibling(self, tags: list[str]) -> Task:
        """A task with these tags and those that this one inherits, and without its own `always`."""
        sibling = Task(block=self._task._parent)
        sibling.set_loader(self._loader)
        sibling.tags = tags
        return sibling

    def _runs_only_own_playbooks(self) -> bool:
        return all(map(self._is_own_playbook, context.CLIARGS["args"]))

    def _is_own_playbook(self, name: str) -> bool:
        """A file that only imports one of ours counts too, as a project's site.yml does."""
        if name.startswith(PREFIX) or Path(name).resolve().parent == OWN_PLAYBOOKS:
            return True
        entries = self._loader.load_from_file(str(Path(name).resolve())) if Path(name).is_file() else []
        if len(entries) != 1 or "tags" in entries[0]:
            return False
        imported = entries[0].get("ansible.builtin.import_playbook") or entries[0].get("import_playbook")
        return str(imported).startswith(PREFIX)
