"""The only file that names the presets."""

from .._cluster.endpoint.guard import VipGuard
from .._cluster.etcd.guard import EtcdGuard
from .._contracts.presets import Presets
from .argocd.preset import ArgoCd
from .argocd.reported import REPORTED as OF_ARGOCD
from .cilium.features import FEATURES as FEATURES_OF_CILIUM
from .cilium.preset import Cilium
from .cloudnativepg.guard import CloudNativePgGuard
from .csi_drivers import CsiDriverGuard
from .custom import Custom
from .filesystem.system import FILESYSTEM
from .flannel import Flannel
from .flux.preset import Flux
from .flux.reported import REPORTED as OF_FLUX
from .gates import GatesGuard
from .kubevirt import KubeVirtGuard
from .linkerd.preset import Linkerd
from .longhorn.reported import REPORTED as OF_LONGHORN
from .longhorn.system import LONGHORN
from .nvidia import device_plugins
from .rook.reported import REPORTED as OF_ROOK
from .rook.system import ROOK
from .tuppr import TupprGuard
from .unmanaged import Unmanaged

STORAGE_SYSTEMS = [FILESYSTEM, ROOK, LONGHORN]
# The presets' objects in a support archive.
REPORTED = [*OF_ARGOCD, *OF_FLUX, *OF_LONGHORN, *OF_ROOK]

PRESETS = Presets(
    networks={"cilium": Cilium(), "flannel": Flannel(), "custom": Custom(), "unmanaged": Unmanaged()},
    storage_systems=STORAGE_SYSTEMS,
    add_ons=[Linkerd()],
    # Without a controller, the export is Argo CD's.
    gitops={"argocd": ArgoCd, "flux": Flux, "none": ArgoCd},
    # In this order they prepare a node, and in the reverse they give it the last word: etcd changes fastest.
    guards=[
        EtcdGuard,
        VipGuard,
        TupprGuard,
        GatesGuard,
        CsiDriverGuard,
        CloudNativePgGuard,
        KubeVirtGuard,
        *(each.guard for each in STORAGE_SYSTEMS),
    ],
    feature_readers={**FEATURES_OF_CILIUM, "nvidia-device-plugin": device_plugins},
)
