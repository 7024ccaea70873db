# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
name: progress
type: stdout
short_description: Show what a run plans, does and waits for, and little else
description:
  - Of the collection's own tasks it shows plans, diffs, waves, each node's steps, each error once, and a summary.
  - It only appends lines, so it reads the same in a terminal, a log file and AWX.
  - Your own tasks look as they do with the default callback, and with C(-v) so does everything.
author: The bronze.talos maintainers (!UNKNOWN)
extends_documentation_fragment: [default_callback, result_format_callback]
requirements:
  - Set as C(stdout_callback) in C(ansible.cfg), or in E(ANSIBLE_STDOUT_CALLBACK)
"""

import time
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.plugins.callback.default import CallbackModule as DefaultCallback

from ..plugin_utils._ansible_version import require_supported

# The imports below fail on the Python of an older ansible-core.
require_supported()

from ..module_utils._base.errors import name_some
from ..module_utils._base.waiting import duration

COLLECTION = "bronze.talos."
OWN_FOLDERS = tuple(Path(__file__).resolve().parents[2] / name for name in ("playbooks", "roles"))


def _changed_hosts(result: Any) -> list[str]:
    """A task that works on a whole cluster runs on one of its hosts, and returns the hosts that it has changed."""
    return list(result.result.get("changed_hosts", ())) if result.task.action.startswith(COLLECTION) else []


class CallbackModule(DefaultCallback):  # type: ignore[misc]
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "stdout"
    CALLBACK_NAME = "bronze.talos.progress"

    def __init__(self) -> None:
        super().__init__()
        self._began = time.monotonic()
        self._starts: dict[str, float] = {}
        self._waves: list[list[str]] = []
        self._wave = 0
        self._errors: set[str] = set()
        self._changed: set[str] = set()
        self._is_check = False

    def v2_playbook_on_play_start(self, play: Any) -> None:
        self._play, self._is_check = play, bool(play.check_mode)
        if self._display.verbosity:
            super().v2_playbook_on_play_start(play)

    def _task_start(self, task: Any, prefix: str | None = None) -> None:
        """A banner comes with the first result that is shown."""
        if self._display.verbosity:
            super()._task_start(task, prefix)

    def v2_runner_on_start(self, host: Any, task: Any) -> None:
        self._starts[host.name] = time.monotonic()
        number = next((number for number, wave in enumerate(self._waves, 1) if host.name in wave), 0)
        if self._is_node_step(task) and number > self._wave:
            self._wave = number
            hosts = name_some(self._waves[number - 1])
            self._stamp(f"Wave {number} of {len(self._waves)}: {hosts}", constants.COLOR_HIGHLIGHT)

    def v2_runner_on_ok(self, result: Any) -> None:
        task, host, is_changed = result.task, result.host.name, bool(result.result.get("changed"))
        if task.action.startswith(COLLECTION) and "waves" in result.result:
            together = set(result.result.get("together", ()))
            self._waves, self._wave = [wave for wave in result.result["waves"] if set(wave) - together], 0
        if is_changed:
            self._changed.update(_changed_hosts(result) or [host])
        if not self._is_quiet(task):
            super().v2_runner_on_ok(result)
            return
        self._handle_warnings(result.result)
        if not self._is_check and (is_changed or self._is_node_step(task)):
            took = duration(time.monotonic() - self._starts.get(host, self._began))
            self._stamp(f"{host}: {task.name} ({took})", constants.COLOR_CHANGED if is_changed else constants.COLOR_OK)

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        self._changed.update(_changed_hosts(result))
        if not self._is_ours(result.task) or (ignore_errors and not self._is_quiet(result.task)):
            super().v2_runner_on_failed(result, ignore_errors)
        elif not result.result.get("results"):
            self._report(result)
        self._errors.add(str(result.result.get("msg")))

    def v2_runner_item_on_failed(self, result: Any) -> None:
        (self._report if self._is_ours(result.task) else super().v2_runner_item_on_failed)(result)

    def v2_runner_item_on_ok(self, result: Any) -> None:
        if not self._is_quiet(result.task):
            super().v2_runner_item_on_ok(result)

    def v2_runner_on_skipped(self, result: Any) -> None:
        if not self._is_quiet(result.task):
            super().v2_runner_on_skipped(result)

    def v2_runner_item_on_skipped(self, result: Any) -> None:
        if not self._is_quiet(result.task):
            super().v2_runner_item_on_skipped(result)

    def v2_playbook_on_include(self, included_file: Any) -> None:
        if self._display.verbosity:
            super().v2_playbook_on_include(included_file)

    def v2_playbook_on_no_hosts_matched(self) -> None:
        """It only means that no node needs that step."""

    def v2_playbook_on_no_hosts_remaining(self) -> None:
        """The error has been shown."""

    def _print_task_banner(self, task: Any) -> None:
        if not self._is_quiet(task):
            super()._print_task_banner(task)

    def v2_playbook_on_stats(self, stats: Any) -> None:
        if self._display.verbosity:
            super().v2_playbook_on_stats(stats)
        has_failed = any(stats.failures.values()) or any(stats.dark.values())
        took = duration(time.monotonic() - self._began)
        hosts = name_some(sorted(self._changed))
        changes = f"{'Would change' if self._is_check else 'Changed'}: {hosts}." if hosts else "Nothing changed."
        if has_failed:
            so_far = f" Until then: {changes}" if hosts else ""
            self._display.display(f"Failed after {took}.{so_far}", color=constants.COLOR_ERROR)
        else:
            self._display.display(f"Done in {took}. {changes}", color=constants.COLOR_OK)

    def _is_node_step(self, task: Any) -> bool:
        """The role `_run` sets this variable for the tasks of a wave."""
        is_shown = not self._is_check and not self._display.verbosity
        return is_shown and task.action.startswith(COLLECTION) and not task.run_once and "_run_wave" in task.get_vars()

    def _is_quiet(self, task: Any) -> bool:
        """Ansible's own check of a role's arguments has no file."""
        path = Path(task.get_path().rpartition(":")[0]).resolve()
        is_own = any(map(path.is_relative_to, OWN_FOLDERS)) or task.action.endswith(".validate_argument_spec")
        return is_own and not self._display.verbosity

    def _is_ours(self, task: Any) -> bool:
        return self._is_quiet(task) or (task.action.startswith(COLLECTION) and not self._display.verbosity)

    def _report(self, result: Any) -> None:
        """A rescue section fails again to stop the run, and the hosts of a wave often share an error."""
        message = str(result.result.get("msg") or "It failed without a message; run again with -v.")
        if message not in self._errors and not (self._errors and result.task.action == "ansible.builtin.fail"):
            self._errors.add(message)
            where = result.task.name if result.task.run_once else f"{result.host.name}: {result.task.name}"
            to_stderr = self.get_option("display_failed_stderr")
            self._display.display(f"ERROR in {where}\n{message}", color=constants.COLOR_ERROR, stderr=to_stderr)
            if {"error", "always"} & set(constants.DISPLAY_TRACEBACK):
                self._handle_exception(result.result, use_stderr=to_stderr)

    def _stamp(self, line: str, color: str) -> None:
        self._display.display(f"{time.strftime('%H:%M:%S')} {line}", color=color)
