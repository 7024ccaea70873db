"""`out/plan.json` and `out/plan.md`. A failed plan writes them too, or cron would read the last good one."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..._base import clock
from ..._base.certificates import timestamp
from ..._base.errors import TalosError
from ..._clients.files import prepare_private, write_if_changed
from ..._cluster.context import Context
from ..._config.redaction import Redactor
from ..._inventory.cluster import ClusterFolder


def stamped(content: dict[str, Any], result: str) -> dict[str, Any]:
    return {"time": timestamp(clock.now()), "result": result, **content}


def write_plan(folder: ClusterFolder, redactor: Redactor, content: dict[str, Any], markdown: str) -> None:
    out = prepare_private(folder.out)
    write_if_changed(out / "plan.json", json.dumps(redactor.mask(content), indent=2) + "\n")
    write_if_changed(out / "plan.md", redactor.mask(markdown))


def write_failure(context: Context, message: str) -> None:
    for name, folder in _folders(context).items():
        markdown = f"# Plan for cluster {name}\n\nIt could not be made.\n\n````text\n{message}\n````\n"
        # The error that is on its way matters more than one more.
        with suppress(TalosError):
            write_plan(folder, context.redactor, stamped({"cluster": name, "error": message}, "error"), markdown)


def _folders(context: Context) -> dict[str, ClusterFolder]:
    """As far as an inventory tells that may be the very fault."""
    roots = {}
    with suppress(TalosError):
        for host in context.hosts:
            with suppress(TalosError):
                stated = str(host.variables.get("talos_cluster_dir") or "").strip()
                roots[host.cluster_name] = Path(stated or f"clusters/{host.cluster_name}").expanduser().absolute()
    return {name: ClusterFolder(root) for name, root in roots.items() if name and root.is_dir()}
