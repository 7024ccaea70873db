import re
from datetime import datetime, time, timedelta
from typing import Annotated, Any

from pydantic import BeforeValidator, PlainValidator, WithJsonSchema

from ..._base.errors import Problem, Refusal
from .fields import Contract, FilePath, Shape, Text, Variables

LONGEST_UNDATED_WINDOW = timedelta(hours=12)


def _moment(value: Any) -> datetime | time:
    if isinstance(value, (int, float)):
        raise ValueError(f'YAML read this as the number {value}. Put it in quotes, as in "05:30"')
    text = str(value).strip()
    try:
        if clock := re.fullmatch(r"(\d{1,2}):(\d\d)", text):
            return time(int(clock[1]), int(clock[2]))
        if ":" in text:
            return datetime.fromisoformat(text).astimezone()
    except ValueError:
        pass
    raise ValueError(f"{text!r} is neither a time of day, such as 05:30, nor a moment, such as 2030-01-31T05:30+01:00")


Moment = Annotated[datetime | time, PlainValidator(_moment), WithJsonSchema({"type": "string"})]
SOME_WORKERS = Shape(r"^[1-9][0-9]*%?$", "a whole number or percentage above 0, such as 2 or 25%")


class UpgradeVariables(Variables):
    """Upgrades"""

    max_unavailable: Annotated[Text, SOME_WORKERS, BeforeValidator(str)] = "1"
    """Workers that may be down at once: a number or a percentage."""
    window_end: Moment | None = None
    """No further node is begun after this: an ISO 8601 date and time, or `HH:MM` for the next such time after the run
    began, which must be within 12 hours. Without an offset, it is in the time zone of the machine that runs Ansible."""
    before_node_tasks: FilePath | None = None
    """A file of tasks to run for each node of an upgrade or a reboot, before it is taken out of service."""
    after_node_tasks: FilePath | None = None
    """A file of tasks to run for each node once it is healthy again, before the next one begins."""
    confirm_contract: Contract | None = None
    """Consent to move a running cluster to another `talos_config_contract`, naming that contract."""

    def window_closes(self, run_began: datetime) -> datetime | None:
        if not isinstance(self.window_end, time):
            return self.window_end
        today = run_began.astimezone().date()
        moments = (datetime.combine(today + timedelta(days), self.window_end).astimezone() for days in (0, 1))
        closes = next(moment for moment in moments if moment >= run_began)
        if closes - run_began > LONGEST_UNDATED_WINDOW:
            cause = f"the next {self.window_end:%H:%M} is more than 12 hours away, so the window may have ended already"
            remedy = f"To run until then, give the date too: -e talos_window_end={closes.isoformat('T', 'minutes')}."
            raise Refusal(Problem("talos_window_end", cause, remedy))
        return closes
