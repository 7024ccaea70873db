"""Whether a member's disk has room for the copy of its database that a defragmentation writes."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from ..._base.commands import again
from ..._base.errors import Problem, Unreadable
from ..._clients.talos_api import TalosApi, parse_table
from ..._cluster.etcd.reading import DATA_FOLDER
from ..._inventory.cluster import Node
from ..._talos.etcd_space import Space, size_text

# The copy may be a little larger than the size in use, and Raft's log goes on growing in files of 64 MB.
COPY_FACTOR, LOG_RESERVE = 1.1, 128_000_000


def disk_problems(talos: TalosApi, node: Node, space: Space) -> Iterator[Problem]:
    try:
        mount, free = _free_space(talos, node)
    except Unreadable as error:
        yield Problem(DATA_FOLDER, f"its free space cannot be read: {error}", "Run again.", (node.name,))
        return
    needed = space.in_use * COPY_FACTOR + LOG_RESERVE
    if free < needed:
        cause = f"it has {size_text(free)} free, and a second copy of etcd's database needs {size_text(needed)}"
        remedy = f"Free some space there, and run {again('defrag')}."
        yield Problem(mount, cause, remedy, (node.name,))


def _free_space(talos: TalosApi, node: Node) -> tuple[str, float]:
    """Return the mount point that holds etcd's data, which may have a partition of its own, and its free bytes."""
    rows = parse_table(talos.call(node.address, "mounts", timeout=20).stdout)
    free = {row["MOUNTED ON"]: float(row["AVAILABLE(GB)"]) * 1e9 for row in rows}
    folder = PurePosixPath(DATA_FOLDER)
    for path in map(str, (folder, *folder.parents)):
        if path in free:
            return path, free[path]
    raise Unreadable("Talos lists no filesystem for it")
