"""The journal holds unfinished work, so that a killed run can be resumed on any machine.

The record has one journal for the cluster and one for each node. A cluster that is switched off or wiped cannot be
asked, so the cluster folder has a third one for those two operations.
"""

import json
from pathlib import Path
from typing import Any

from ..._base.errors import Problem, Refusal
from ..._base.text import read_file
from ..._clients.files import prepare_private, write_if_changed
from ..._inventory.cluster import ClusterFolder
from .format import Journal

# The names of the operations that others have to know of.
ROTATION, SHUTDOWN, DESTROY = "rotate", "shutdown", "destroy"
EVERY_OPERATION = "*"


def put(journal: Journal, name: str, saved: dict[str, Any] | None) -> None:
    if saved is None:
        journal.pop(name, None)
    else:
        journal[name] = saved


def exclusive_operations(journal: Journal) -> dict[str, Problem]:
    """An entry with a `cause` and a `remedy` keeps every other operation out until it ends."""
    entries = {name: saved for name, saved in journal.items() if "cause" in saved}
    return {name: Problem("the cluster", saved["cause"], saved["remedy"]) for name, saved in entries.items()}


def read_local_journal(folder: ClusterFolder) -> Journal:
    if not folder.journal.exists():
        return _from_format_1(folder.out / "destroyed")
    try:
        return dict(json.loads(read_file(folder.journal)))
    except (ValueError, TypeError, RecursionError) as error:
        raise Refusal(Problem(str(folder.journal), f"it is damaged: {error}", "Delete it.")) from None


def write_local_journal(folder: ClusterFolder, name: str, saved: dict[str, Any] | None) -> None:
    journal = read_local_journal(folder)
    if journal.get(name) == saved:
        return
    put(journal, name, saved)
    prepare_private(folder.out)
    write_if_changed(folder.journal, json.dumps(journal, indent=2) + "\n")
    (folder.out / "destroyed").unlink(missing_ok=True)


def _from_format_1(path: Path) -> Journal:
    """Format 1 listed the wiped hosts in a file of their own, one on each line."""
    if not path.exists():
        return {}
    hosts = [line.split()[0] for line in read_file(path).decode().splitlines() if line.strip()]
    return {DESTROY: {"time": path.stat().st_mtime, "node_ids": dict.fromkeys(hosts, "-"), "sent": hosts}}
