from ..._model.variables.storage import StorageVariables
from .base import StoragePreset
from .longhorn import PRESET, LonghornV1

PRESETS: dict[str, StoragePreset] = {
    PRESET: LonghornV1(),
}


def storage_preset(settings: StorageVariables) -> StoragePreset | None:
    return PRESETS[settings.storage_preset] if settings.storage_preset else None
