"""The pause of a cluster: a key of its record that keeps every run from beginning a node, until it is lifted."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

from ..._base.certificates import timestamp
from ..._base.commands import command
from ..session import Session
from .format import Record


@dataclass(frozen=True)
class Pause:
    # A user and a machine, or an AWX job.
    by: str
    # None if somebody has written the key by hand.
    since: datetime | None

    @classmethod
    def of(cls, record: Record | None) -> Self | None:
        return cls.parse(record.paused) if record else None

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """Any text pauses the cluster, so that a damaged value does not lift the pause."""
        if not text:
            return None
        try:
            stored = json.loads(text)
            return cls(str(stored["by"]), datetime.fromisoformat(stored["since"]).astimezone(UTC))
        except (ValueError, TypeError, KeyError):
            return cls("an edit of the cluster record", None)

    def as_result(self) -> dict[str, str | None]:
        return {"by": self.by, "since": timestamp(self.since) if self.since else None}

    def __str__(self) -> str:
        since = f" since {self.since:%Y-%m-%d %H:%M} UTC" if self.since else ""
        return f"paused by {self.by}{since}"


def read_pause(session: Session) -> Pause | None:
    return Pause.of(session.records.as_stored())


def lifting_command(session: Session) -> str:
    """It names the cluster, since other clusters of the inventory may be paused for reasons of their own."""
    return command("pause", paused="false", clusters=session.cluster.name)
