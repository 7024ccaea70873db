from collections.abc import Sequence
from typing import Any

from ...module_utils._talos.schematic import Schematic, official_name


def schematic_id(schematic: Any, extensions: Sequence[str] = ()) -> str:
    names = [extensions] if isinstance(extensions, str) else extensions
    return Schematic.model_validate(schematic).with_extensions(map(official_name, names)).id
