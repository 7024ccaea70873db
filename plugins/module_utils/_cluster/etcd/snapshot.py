"""etcd snapshot files: their checksum, their names, and which of them to keep."""

import hashlib
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

DIGEST_SIZE = hashlib.sha256().digest_size
SECTOR = 512
NAME = re.compile(r"etcd-(?P<cluster>.+)-(?P<time>\d{8}T\d{6}Z)(?P<label>\.[a-z-]+)?\.snapshot(?:\.age)?")
# The label of the state that a restore replaces.
BEFORE_RESTORE = "before-restore"


def damage(snapshot: bytes) -> str | None:
    """A snapshot is the database, which fills whole sectors, followed by its SHA-256."""
    if len(snapshot) <= DIGEST_SIZE or len(snapshot) % SECTOR != DIGEST_SIZE:
        return f"its {len(snapshot)} bytes do not end in a checksum, so it is cut short or is no etcd snapshot"
    if hashlib.sha256(memoryview(snapshot)[:-DIGEST_SIZE]).digest() != snapshot[-DIGEST_SIZE:]:
        return "its content does not match its checksum"
    return None


def file_name(cluster: str, taken: datetime, *, encrypted: bool, label: str = "") -> str:
    parts = (f"etcd-{cluster}-{taken:%Y%m%dT%H%M%SZ}", label, "snapshot", "age" if encrypted else "")
    return ".".join(filter(None, parts))


def cluster_of(name: str) -> str | None:
    """Return the cluster's name, or None for a file that a backup did not write."""
    match = NAME.fullmatch(name)
    return match["cluster"] if match else None


def time_of(name: str) -> datetime | None:
    match = NAME.fullmatch(name)
    return datetime.strptime(match["time"], "%Y%m%dT%H%M%S%z") if match else None


def backups(names: Iterable[str], cluster: str) -> list[str]:
    """Return the cluster's regular snapshots, oldest first. Snapshots with a label are not among them."""
    matches = filter(None, map(NAME.fullmatch, names))
    return sorted(match[0] for match in matches if match["cluster"] == cluster and not match["label"])


def latest(names: Iterable[str], cluster: str) -> str | None:
    """Return the cluster's newest snapshot. It is never one that a restore saved, or a rerun would bring that back."""
    matches = (match for match in map(NAME.fullmatch, names) if match and match["cluster"] == cluster)
    return max((match[0] for match in matches if match["label"] != f".{BEFORE_RESTORE}"), default=None)


def expired(names: Iterable[str], cluster: str, newest: str, keep: int) -> list[str]:
    """`newest` always stays, even if a wrong clock has dated others after it."""
    others = [name for name in backups(names, cluster) if name != newest]
    return others[: max(len(others) + 1 - keep, 0)] if keep else []


def taken_at(path: Path) -> datetime:
    """Return the time in the file's name, or else the time at which it was last written."""
    return time_of(path.name) or datetime.fromtimestamp(path.stat().st_mtime, UTC)
