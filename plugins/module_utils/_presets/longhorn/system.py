from ..._contracts.storage import StorageSystem
from .guard import LonghornGuard
from .preset import PRESET, LonghornClient, LonghornV1
from .reinstall import LonghornReuse
from .swap import LonghornDiskSwap
from .variables import LonghornNodeVariables, LonghornVariables

LONGHORN = StorageSystem(
    presets={PRESET: LonghornV1(), "longhorn-client": LonghornClient()},
    guard=LonghornGuard,
    cluster_variables=LonghornVariables,
    node_variables=LonghornNodeVariables,
    disk_swaps={PRESET: LonghornDiskSwap},
    data_reuse=LonghornReuse,
)
