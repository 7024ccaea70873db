"""The type of variables that hold a length of time, written as Kubernetes and Prometheus write it."""

import re
from datetime import timedelta
from typing import Annotated, Any

from pydantic import PlainValidator, WithJsonSchema

UNITS = {"d": "days", "h": "hours", "m": "minutes", "s": "seconds"}
PART = r"([0-9]{1,6}(?:\.[0-9]+)?) *([dhms]) *"


def _duration(value: Any) -> timedelta:
    text = str(value).strip().lower()
    if text == "0":
        return timedelta()
    if re.fullmatch(r"[0-9.]+", text):
        raise ValueError(f"{text} has no unit. Add d, h, m or s, as in 30m")
    if not re.fullmatch(f"(?:{PART})+", text):
        raise ValueError(f"{value!r} is not a duration, such as 90s, 30m, 1h30m or 2d")
    return sum((timedelta(**{UNITS[unit]: float(number)}) for number, unit in re.findall(PART, text)), timedelta())


Duration = Annotated[timedelta, PlainValidator(_duration), WithJsonSchema({"type": ["string", "integer"]})]
