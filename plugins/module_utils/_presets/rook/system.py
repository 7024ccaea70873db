from ..._contracts.storage import StorageSystem
from .guard import RookGuard
from .preset import PRESET, RookCeph
from .reinstall import RookReuse
from .variables import RookVariables

ROOK = StorageSystem(
    presets={PRESET: RookCeph()}, guard=RookGuard, cluster_variables=RookVariables, data_reuse=RookReuse
)
