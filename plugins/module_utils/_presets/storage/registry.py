from ..._contracts.storage import StoragePreset
from ..._inventory.variables.storage import StorageVariables
from ..longhorn.preset import PRESET, LonghornV1

PRESETS: dict[str, StoragePreset] = {
    PRESET: LonghornV1(),
}


def storage_preset(settings: StorageVariables) -> StoragePreset | None:
    return PRESETS[settings.storage_preset] if settings.storage_preset else None
