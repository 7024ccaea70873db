from collections.abc import Sequence
from typing import Any

from pydantic import TypeAdapter

from ...module_utils._base.errors import Problem, Refusal
from ...module_utils._base.versions import RELATIVE_SIZES
from ...module_utils._inventory.settings import parse_variables
from ...module_utils._inventory.variables.fields import Contract, FullVersion
from ...module_utils._inventory.variables.storage import StorageVariables
from ...module_utils._presets.longhorn.preset import LonghornV1
from ...module_utils._presets.longhorn.variables import LonghornNodeVariables


class _Arguments(StorageVariables, LonghornNodeVariables):
    pass


def longhorn_patches(
    disk_selector: str,
    contract: Any,
    *,
    register: str = "api",
    tags: Sequence[str] = (),
    node_tags: Sequence[str] = (),
    reserved: Any = None,
    version: str | None = None,
) -> list[dict[str, Any]]:
    given = {
        "talos_storage_disk_selector": disk_selector,
        "talos_storage_register": register,
        "talos_storage_tags": tags,
        "talos_storage_node_tags": node_tags,
        "talos_storage_reserved": reserved,
    }
    settings = parse_variables(_Arguments, given)
    if settings.storage_disk_selector is None:
        raise Refusal(Problem("the disk selector", "it is empty", "Give a CEL expression, such as !system_disk."))
    talos = TypeAdapter(FullVersion).validate_python(version).series if version else RELATIVE_SIZES
    # The patches are the same for both roles.
    return LonghornV1().talos_patches(TypeAdapter(Contract).validate_python(contract), "worker", settings, talos)
