"""Who holds the cluster's Lease, and whether that run is still alive."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self

from ..._base.yaml_text import Document, dig
from ..._clients.processes import has_ended

# Lets a later run on the same machine see that the holder is dead, without waiting for the Lease to expire.
PROCESS = "bronze.talos/process"
# A run renews its Lease this many times within its duration.
RENEWALS = 3


@dataclass(frozen=True)
class Holder:
    identity: str
    since: datetime
    # The time since the last renewal, and the time after which the Lease expires without one.
    age: timedelta
    duration: timedelta
    # Its process is known to have ended, which only a run on the same machine can tell.
    has_ended: bool = False

    @classmethod
    def of(cls, lease: Document | None, now: datetime, default_duration: int) -> Self | None:
        """`now` is the API server's time."""
        if not lease or not dig(lease, "spec", "holderIdentity"):
            return None
        spec, created = lease["spec"], lease["metadata"].get("creationTimestamp")
        renewed = datetime.fromisoformat(spec.get("renewTime") or created)
        return cls(
            identity=spec["holderIdentity"],
            since=datetime.fromisoformat(spec["acquireTime"]) if spec.get("acquireTime") else renewed,
            age=now - renewed,
            duration=timedelta(seconds=spec.get("leaseDurationSeconds") or default_duration),
            has_ended=has_ended(dig(lease, "metadata", "annotations", PROCESS)),
        )

    @property
    def seconds_left(self) -> float:
        """Return for how long the Lease keeps other runs out."""
        return 0 if self.has_ended else max((self.duration - self.age).total_seconds(), 0)

    @property
    def is_running(self) -> bool:
        """A run that has missed a renewal by half an interval has died, or has lost the API."""
        return not self.has_ended and self.age < self.duration / RENEWALS * 1.5
