"""Reporting an exception that no code expected. Left to Ansible, its text would be printed unmasked."""

import traceback
from pathlib import Path
from typing import Any

from ansible.utils.display import Display

from ..module_utils._base.errors import certain
from ..module_utils._config.redaction import Redactor

PLUGINS = Path(__file__).parents[1]


def bug_result(error: Exception, redactor: Redactor, no_log: bool) -> dict[str, Any]:
    """Return a task's failure. Ansible prints the key `exception` if its setting `display_traceback` asks for it."""
    trace = redactor.mask("".join(traceback.format_exception(error)))
    if not no_log:
        Display().vvv(trace)
    message = (
        f"This is a bug in bronze.talos. {type(error).__name__} in {_place(error)}: {error}\n"
        "Please report it with the traceback, which -vvv or ANSIBLE_DISPLAY_TRACEBACK=error shows."
    )
    return {"failed": True, "msg": redactor.mask(message), "exception": trace}


def _place(error: Exception) -> str:
    """Return the collection's last line that ran. Neither a library nor `certain` is where the mistake is."""
    own_lines = [
        f"{Path(frame.f_code.co_filename).relative_to(PLUGINS)}, line {line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if Path(frame.f_code.co_filename).is_relative_to(PLUGINS) and frame.f_code is not certain.__code__
    ]
    return own_lines[-1]
