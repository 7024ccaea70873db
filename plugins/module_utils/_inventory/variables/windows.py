"""The variables of recurring maintenance windows, and of the playbook pause."""

from datetime import UTC, datetime, timedelta, tzinfo
from typing import Annotated, Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, PlainValidator, WithJsonSchema

from ..._base.errors import did_you_mean
from .durations import Duration
from .fields import Variables

CRON = 'five cron fields (minute, hour, day of month, month and day of week), as in "0 2 * * SAT"'
LONGEST_WINDOW = timedelta(days=31)


def _cron(value: Any) -> str:
    # Dialects disagree on what a sixth field means.
    if not isinstance(value, str) or len(value.split()) != 5:
        raise ValueError(f"it must be {CRON}")
    try:
        next(CronSim(value, datetime(2000, 1, 1, tzinfo=UTC)))
    except CronSimError as error:
        field = str(error).removeprefix("Bad ").replace("-", " ")
        raise ValueError(f"the {field} of {value!r} is not valid. It must be {CRON}") from None
    except StopIteration:
        raise ValueError(f"no date matches {value!r}") from None
    return value


def _length(duration: timedelta) -> timedelta:
    if not timedelta() < duration <= LONGEST_WINDOW:
        raise ValueError(f"it must be more than 0, and at most {LONGEST_WINDOW.days}d")
    return duration


def _zone(value: Any) -> tzinfo:
    name = str(value or "").strip()
    if name.upper() in ("", "UTC"):
        return UTC
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        known = {each.lower(): each for each in available_timezones()}
    if name.lower() in known:
        return ZoneInfo(known[name.lower()])
    if not known:
        raise ValueError("this machine has no time zone database. Install the Python package tzdata")
    raise ValueError(
        f"{name!r} is not a time zone, such as Europe/Berlin. {did_you_mean(name, known.values())}".strip()
    )


Zone = Annotated[tzinfo, PlainValidator(_zone), WithJsonSchema({"type": "string"})]


class Window(BaseModel, extra="forbid", frozen=True, hide_input_in_errors=True):
    """A time in which nodes may begin their maintenance."""

    start: Annotated[str, PlainValidator(_cron), WithJsonSchema({"type": "string"})]
    duration: Annotated[Duration, AfterValidator(_length)]
    timezone: Zone = Field(default_factory=lambda: UTC)


def _listed(given: object) -> object:
    return [given] if isinstance(given, dict) else given


class WindowVariables(Variables):
    """Windows and the pause"""

    windows: Annotated[tuple[Window, ...], BeforeValidator(_listed)] = ()
    """Recurring maintenance windows, outside which work starts on no node. Each has a `start` in cron's five fields, a
    `duration` such as `4h`, and a `timezone` such as `Europe/Berlin` (by default UTC)."""
    paused: bool = True
    """For the pause playbook: `false` lifts the pause. The inventory may not set it."""
