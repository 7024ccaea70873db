"""What is wrong with a database."""

from collections.abc import Iterator

from ..._base.yaml_text import dig
from ..._contracts.finding import Finding, Layer
from .databases import Database


def findings(database: Database) -> Iterator[Finding]:
    """The database must not be hibernated."""
    ready = [each for each in database.instances if each.is_ready]
    if len(ready) >= database.wanted:
        return
    unready = [each for each in database.instances if not each.is_ready]
    nodes = tuple(dict.fromkeys(each.node for each in unready))
    has_primary = any(each.name in database.primaries for each in ready)
    metadata = database.cluster["metadata"]
    evidence = [f"{each.name} on {each.node or 'no node'} is not ready" for each in unready]
    yield Finding(
        "database-degraded" if has_primary else "database-down",
        Layer.WORKLOADS,
        nodes if all(nodes) else (),
        f"{database} has {len(ready)} of {database.wanted} instances ready{'' if has_primary else ', and no primary'}",
        (*evidence, f"its phase is: {dig(database.cluster, 'status', 'phase', default='unknown')}"),
        f"Read `kubectl -n {metadata['namespace']} describe clusters.postgresql.cnpg.io {metadata['name']}`.",
        stands_alone=not has_primary,
    )
