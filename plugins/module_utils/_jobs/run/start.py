"""The start of a playbook that changes clusters, and what its end needs to know of it."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from ..._base import clock
from ..._base.certificates import timestamp
from ..._base.controller import Controller
from ..._base.errors import Problem, collecting, refuse_if_any
from ..._cluster.context import Context
from ..._cluster.delegates import find_delegates
from ..._cluster.hook_files import hook_file_problems
from ..._cluster.left_over import LEFT_OVER
from ..._cluster.metrics.file import metrics_file_of
from ..._cluster.route_pins import ROUTE_PINS
from ..._cluster.task_log import TaskLog
from ..._engine.concurrency import FAILED
from ..._inventory.settings import parse_variables
from ..._inventory.variables.fields import PREFIX
from ..._inventory.variables.run_hooks import RunHookVariables

FILE = "playbook.json"
# These run files last for one playbook. The others last as long as the ansible-playbook process.
PLAYBOOK_FILES = (LEFT_OVER, FAILED, ROUTE_PINS)


class SelectedCluster(BaseModel):
    # Empty if the inventory is too wrong to tell.
    name: str
    delegate: str
    start_tasks: Path | None = None
    finish_tasks: Path | None = None
    metrics_file: Path | None = None


class Start(BaseModel):
    playbook: str
    check_mode: bool
    time: datetime
    clusters: list[SelectedCluster]

    @classmethod
    def read(cls, context: Context, playbook: str, problems: list[Problem]) -> Self:
        """A file that is named wrongly is left out, and added to the problems."""
        clusters = [_select(context, name, host, problems) for name, host in find_delegates(context).items()]
        return cls(playbook=playbook, check_mode=context.check_mode, time=clock.now(), clusters=clusters)

    @classmethod
    def load(cls, context: Context, playbook: str) -> Self:
        """The tags may have skipped the start."""
        with suppress(FileNotFoundError):
            start = cls.model_validate_json((context.controller.scratch / FILE).read_bytes())
            if start.playbook == playbook:
                return start
        return cls.read(context, playbook, [])

    def save(self, context: Context) -> None:
        (context.controller.scratch / FILE).write_text(self.model_dump_json())

    def as_result(self) -> dict[str, Any]:
        return {
            "playbook": self.playbook,
            "clusters": [cluster.name for cluster in self.clusters if cluster.name],
            "check_mode": self.check_mode,
            "started": timestamp(self.time),
        }


def forget_earlier_playbook(scratch: Path) -> None:
    TaskLog(scratch).clear()
    for name in PLAYBOOK_FILES:
        for path in scratch.glob(f"*.{name}"):
            path.unlink()


def once_each(hooks: dict[str, Path | None]) -> dict[str, str]:
    """Keep each file for the first delegate that names it."""
    first: dict[Path, tuple[str, str]] = {}
    for delegate, path in hooks.items():
        if path:
            first.setdefault(path.resolve(), (delegate, str(path)))
    return dict(first.values())


def _select(context: Context, name: str, delegate: str, problems: list[Problem]) -> SelectedCluster:
    def hook(field: str) -> Path | None:
        with collecting(problems, delegate):
            return _hook_file(context.controller, delegate, field)
        return None

    return SelectedCluster(
        name=name,
        delegate=delegate,
        start_tasks=hook("start_tasks"),
        finish_tasks=hook("finish_tasks"),
        metrics_file=metrics_file_of(context, delegate),
    )


def _hook_file(controller: Controller, host: str, field: str) -> Path | None:
    name, variables = PREFIX + field, controller.variables(host)
    if name not in variables:
        return None
    path: Path | None = getattr(parse_variables(RunHookVariables, {name: variables[name]}), field)
    refuse_if_any(hook_file_problems(controller, name, path))
    return path
