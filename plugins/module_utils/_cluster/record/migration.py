"""Reading a record of format 1, which kept unfinished work in annotations and fields instead of a journal."""

import json
from collections.abc import Mapping
from typing import Any

OPERATION = "bronze.talos/errand"
RESTORE = "bronze.talos/restoring"
DISK_REPLACED_IN = "bronze.talos/disk-replaced-in"
INSTALLING_PREFIX = "bronze.talos/installing-"


def is_format_1_annotation(name: str) -> bool:
    """The first write after the migration drops these."""
    return name in (OPERATION, RESTORE, DISK_REPLACED_IN) or name.startswith(INSTALLING_PREFIX)


def migrate_format_1(data: Mapping[str, str], annotations: Mapping[str, str]) -> dict[str, str]:
    """Return the ConfigMap's data in format 2."""
    migrated = {**data, "format": "2"}
    journal: dict[str, Any] = {}
    if target := migrated.pop("movingTo", ""):
        journal["contract_move"] = {"target": target}
    for name, text in annotations.items():
        if name == OPERATION:
            work = json.loads(text)
            journal[work["job"]] = {**work.get("saved", {}), "cause": work["cause"], "remedy": work["remedy"]}
        elif name == RESTORE:
            journal["restore"] = {"snapshot": text}
        elif name.startswith(INSTALLING_PREFIX):
            journal[f"install_{name.removeprefix(INSTALLING_PREFIX)}"] = {"version": text}
    if "rotate" in journal:
        # Format 1 had no such pass, and it is of no use once the nodes have the new secrets.
        journal["rotate"]["finished"] = ["disconnect first", *journal["rotate"].get("finished", [])]
    for key, text in data.items():
        if key.startswith("node."):
            migrated[key] = json.dumps(_node(json.loads(text), annotations.get(DISK_REPLACED_IN, "")))
    return migrated | {"journal": json.dumps(journal)}


def _node(entry: dict[str, Any], disk_replaced_in: str) -> dict[str, Any]:
    journal = entry.pop("restore", {})
    if "turn" in journal:
        journal["maintenance"] = journal.pop("turn")
    return {
        **{key: value for key, value in entry.items() if key != "marks"},
        "journal": journal,
        "managed": entry.get("marks", []),
        "operation": entry.get("operation") or entry.get("reason", ""),
        # Format 1 did not name the node, but only one machine can have had this boot.
        "diskReplacedIn": disk_replaced_in,
    }
