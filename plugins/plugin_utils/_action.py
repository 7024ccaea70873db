"""The base of every action plugin: it runs a module's run() in Ansible's worker process, on the controller.

Shipping a module costs a second or more for each host. This way the libraries are imported once, before Ansible forks.
"""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

from ansible import constants
from ansible.errors import AnsibleError
from ansible.plugins.action import ActionBase

from ..doc_fragments._common import ModuleDocFragment
from ..module_utils._base.errors import Refusal, TalosError
from . import _ansible_version
from ._libraries import library_message, outdated_library
from ._open_files import raise_open_file_limit
from ._orphan import end_with_the_run
from ._quick_imports import quick_imports

COLLECTION = __name__.rpartition(".plugin_utils.")[0]
# A task keeps most of what it allocates. At Python's default of 700, it would search that for cycles all the time.
ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000


# An older ansible-core, and the older Python under it, must get through this file to be told what they lack.
try:
    MISSING_LIBRARY = outdated_library()
    if _ansible_version.is_supported() and not MISSING_LIBRARY:
        with quick_imports():
            from ..module_utils._base import yaml_text
            from ..module_utils._base.clock import SYSTEM_CLOCK, Clock, using
            from ..module_utils._clients.transport import Transport
            from ..module_utils._cluster.context import Context
            from ..module_utils._cluster.task_log import TaskLog
            from ..module_utils._config.redaction import Redactor
            from ..module_utils._inventory.hosts import cluster_name_in
            from ..module_utils._presets.registry import PRESETS
            from ._bugs import bug_result
            from ._controller import AnsibleController
            from ._inventory import Inventory, plain
except ModuleNotFoundError as error:
    MISSING_LIBRARY = str(error.name).partition(".")[0]


class TalosAction(ActionBase):  # type: ignore[misc]
    _requires_connection = False
    module: ClassVar[ModuleType]
    missing_library: ClassVar[str | None] = MISSING_LIBRARY
    # The real network and the system's clock, unless others are given.
    transport: ClassVar[Transport | None] = None
    clock: ClassVar[Clock | None] = None

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        _ansible_version.require_supported()
        if self.missing_library:
            return {"failed": True, "msg": library_message(self.missing_library)}
        end_with_the_run()
        raise_open_file_limit()
        gc.set_threshold(ALLOCATIONS_BETWEEN_COLLECTIONS)
        _, params = self.validate_argument_spec(argument_spec(self.module))
        with using(self.clock or SYSTEM_CLOCK):
            result = self._run_module(params, task_vars or {})
        # A user's task may pass a secret in any option, and a message may quote that option.
        if (result.get("failed") or result.get("errors")) and self._is_own_task() and not self._task.no_log:
            _log_failure(result)
        return result

    def _is_own_task(self) -> bool:
        """Return whether the task is written in one of the collection's playbooks or roles."""
        file = Path(str(self._task.get_path()).rpartition(":")[0]).resolve()
        root = Path(__file__).resolve().parents[2]
        return file.is_relative_to(root / "playbooks") or file.is_relative_to(root / "roles")

    def _run_module(self, params: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        redactor = Redactor()
        explain: Callable[[TalosError], str] = str
        try:
            with contextlib.closing(self._context(params, task_vars, redactor)) as context:
                explain = context.explain
                result = {"changed": False, **self.module.run(plain(params), context)}
                if result["changed"]:
                    _log_change(context)
        except TalosError as error:
            result = {**error.result, "failed": True, "msg": explain(error)}
            if isinstance(error, Refusal):
                result["problems"] = [problem.as_result() for problem in error.problems]
        except AnsibleError:
            raise
        except Exception as error:
            return bug_result(error, redactor, no_log=bool(self._task.no_log))
        masked: dict[str, Any] = redactor.mask(result)
        return masked

    def _context(self, params: dict[str, Any], task_vars: dict[str, Any], redactor: Redactor) -> Context:
        # Options that stand for an inventory variable, and win over it.
        options = getattr(self.module, "OPTION_VARIABLES", {})
        overrides = {variable: params[option] for option, variable in options.items() if params[option] is not None}
        host = str(params["host"] or task_vars["inventory_hostname"])
        inventory = Inventory(task_vars, self._templar, self._task, host, overrides, redactor)
        for option, variable in options.items():
            inventory.trace_option(option, variable)
        environment: dict[str, Any] = {}
        self._compute_environment_string(environment)

        @contextlib.contextmanager
        def elsewhere(folder: Path) -> Iterator[Context]:
            other = inventory.of_checkout(self._loader, folder)
            controller = AnsibleController(self._loader, other, environment, redactor)
            with contextlib.chdir(folder):
                yield replace(context, controller=controller, play_hosts=other.play_hosts, read_hosts=other.hosts)

        context = Context(
            presets=PRESETS,
            controller=AnsibleController(self._loader, inventory, environment, redactor),
            transport=self.transport or Transport(),
            redactor=redactor,
            check_mode=bool(self._task.check_mode),
            shows_diff=bool(self._task.diff),
            scope=getattr(self.module, "SCOPE", "node"),
            host=host,
            variables=inventory.variables(host),
            play_hosts=inventory.play_hosts,
            read_hosts=inventory.hosts,
            elsewhere=elsewhere,
        )
        return context


def _log_change(context: Context) -> None:
    cluster = cluster_name_in(context.variables)
    TaskLog(context.controller.scratch).add("would-change" if context.check_mode else "changed", cluster)


def _log_failure(result: dict[str, Any]) -> None:
    """A module for many hosts or clusters also returns a message for each, with which the playbook fails that one."""
    for message in (result.get("msg"), *result.get("failures", {}).values(), *result.get("errors", {}).values()):
        TaskLog(Path(constants.DEFAULT_LOCAL_TMP)).add_failure(str(message))


def argument_spec(module: ModuleType) -> dict[str, Any]:
    """Return the module's documented options, which are the ones that it accepts."""
    own = yaml_text.load(module.DOCUMENTATION)
    options = yaml_text.load(ModuleDocFragment.DOCUMENTATION)["options"] | own.get("options", {})
    if "bronze.talos._common.nodes" in own["extends_documentation_fragment"]:
        options |= yaml_text.load(ModuleDocFragment.NODES)["options"]
    return {name: {key: spec[key] for key in spec if key != "description"} for name, spec in options.items()}


def action_for(plugin: str) -> type[TalosAction]:
    """Return the action that runs the module with this action plugin's name."""
    name = f"{COLLECTION}.modules.{plugin.rpartition('.')[2]}"
    try:
        with quick_imports():
            own = {"module": import_module(name)} if _ansible_version.is_supported() and not MISSING_LIBRARY else {}
        return type("ActionModule", (TalosAction,), {"__module__": plugin, **own})
    except ModuleNotFoundError as error:
        return type("ActionModule", (TalosAction,), {"missing_library": str(error.name).partition(".")[0]})
