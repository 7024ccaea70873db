"""The maintenance window, which `talos_window_end` closes."""

from datetime import datetime

from ..._base import clock
from ..._clients.files import write_new
from ..session import Session

# A time of day refers to the start of the run, which the first task that asks writes to this file.
# All clusters share it, since a later one may first ask after that time.
BEGAN = "began"


def window_has_closed(session: Session) -> bool:
    began = session.controller.scratch / BEGAN
    if not began.exists():
        write_new(began, clock.now().isoformat())
    closes = session.settings.window_closes(datetime.fromisoformat(began.read_text()))
    return closes is not None and clock.now() >= closes
