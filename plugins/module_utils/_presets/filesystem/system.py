from ..._contracts.storage import StorageSystem
from .guard import FilesystemGuard
from .preset import PRESET, Filesystem

FILESYSTEM = StorageSystem(presets={PRESET: Filesystem()}, guard=FilesystemGuard)
