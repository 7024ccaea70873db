"""Whether a database can still switch over once the API servers have a certificate from a new CA."""

from collections.abc import Iterator

from ..._base.errors import Problem, name_some
from ..._base.versions import Version
from .databases import Database

# These are the first releases with client-go 0.36, which reads its CA file again.
FIRST_IN_1_28, FIRST_IN_1_29 = Version(1, 28, 3), Version(1, 29, 1)


def reloads_ca(operator_version: str) -> bool:
    try:
        version = Version.parse(operator_version)
    except ValueError:
        return False
    if version.series == FIRST_IN_1_28.series:
        return version >= FIRST_IN_1_28
    return version >= FIRST_IN_1_29


def ca_problems(database: Database) -> Iterator[Problem]:
    """A database on one node never switches over, so its drain does not depend on its pods."""
    if len({each.node for each in database.instances}) < 2:
        return
    versions = {each.operator_version or "of an unknown version" for each in database.instances}
    if old := sorted(each for each in versions if not reloads_ca(each)):
        cause = (
            f"its pods run CloudNativePG {name_some(old)}, which does not reload the Kubernetes CA, "
            "so it could not switch over for a drain"
        )
        remedy = (
            f"Upgrade CloudNativePG to {FIRST_IN_1_28.bare}, or to {FIRST_IN_1_29.bare} or later. "
            "Or hibernate the database until the rotation is done."
        )
        yield Problem(str(database), cause, remedy)
