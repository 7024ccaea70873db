"""The snapshots that wait for talos_after_backup_tasks. No module can run those tasks, so a playbook collects them."""

import hashlib
import json
from pathlib import Path
from typing import NamedTuple

from ..session import Session, run_file

HOOK = "talos_after_backup_tasks"
WAITING = "new-snapshots"


class NewSnapshot(NamedTuple):
    file: str
    checksum: str
    tasks: str


def note_new_snapshot(session: Session, path: Path, content: bytes) -> None:
    """The checksum is of what was written, so that it also shows damage by the controller's disk."""
    if tasks := session.settings.after_backup_tasks:
        with session.run_file(WAITING).open("a") as waiting:
            waiting.write(json.dumps(NewSnapshot(str(path), hashlib.sha256(content).hexdigest(), str(tasks))) + "\n")


def collect_new_snapshots(scratch: Path, cluster: str) -> list[NewSnapshot]:
    """Return each snapshot once, oldest first."""
    waiting = run_file(scratch, cluster, WAITING)
    lines = waiting.read_text().splitlines() if waiting.exists() else []
    waiting.unlink(missing_ok=True)
    # A later snapshot may have taken an earlier one's name, or its place under talos_backup_keep.
    by_file = {each.file: each for each in (NewSnapshot(*json.loads(line)) for line in lines)}
    return [each for each in by_file.values() if Path(each.file).exists()]
