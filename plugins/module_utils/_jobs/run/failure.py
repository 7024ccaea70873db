"""A playbook's failure, without secrets.

A user's task can put anything in its name and its message: a value from Vault, from the environment or from a lookup,
in any encoding. No masking finds all of those. So text is kept only if it is known to be harmless.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..._base.errors import Refusal
from ..._base.text import text_if_readable
from ..._cluster.context import Context
from ..._cluster.task_log import TaskLog
from .start import Start

COLLECTION = Path(__file__).parents[4]
WITHHELD_TASK = "a task of your own"
WITHHELD_MESSAGE = "Its message may hold a secret, so only the run's output has it."


def without_secrets(context: Context, failure: Mapping[str, Any], start: Start) -> dict[str, Any]:
    own_files = [*COLLECTION.glob("playbooks/*.yml"), *COLLECTION.glob("roles/*/tasks/*.yml")]
    hooks = {path for cluster in start.clusters for path in _hook_files(context, cluster.delegate)}
    # What a task file says literally is no secret. An encrypted file is not opened here.
    plain_text = "\n".join(map(text_if_readable, [*own_files, *hooks]))
    task, message = (str(failure.get(key) or "").strip() for key in ("task", "msg"))
    is_masked = TaskLog(context.controller.scratch).has_failure(message)
    known_hosts = context.controller.host_names() | {"localhost"}
    return {
        "task": task if task and task in plain_text else WITHHELD_TASK,
        "msg": message if is_masked or (message and message in plain_text) else WITHHELD_MESSAGE,
        "hosts": [host for host in failure.get("hosts") or () if host in known_hosts],
        "problems": list(failure.get("problems") or ()) if is_masked else [],
    }


def _hook_files(context: Context, host: str) -> Iterator[Path]:
    variables = context.controller.variables(host)
    for name in context.presets.schema.names:
        if name.endswith("_tasks"):
            with suppress(Refusal, RuntimeError):
                yield Path(str(variables.get(name)).strip()).expanduser()
