from ..._model.errors import Problem, Refusal
from ..._model.variables.cni import CniVariables
from .base import CniPreset
from .cilium import Cilium
from .flannel import Flannel
from .unmanaged import Unmanaged

PRESETS: dict[str, CniPreset] = {
    "cilium": Cilium(),
    "flannel": Flannel(),
    "unmanaged": Unmanaged(),
}


def cni_preset(settings: CniVariables) -> CniPreset:
    preset = PRESETS[settings.cni]
    if settings.kube_proxy_mode == "replaced" and not preset.can_replace_kube_proxy:
        raise Refusal(Problem("talos_kube_proxy", f"{settings.cni} cannot replace kube-proxy", "Set it to enabled."))
    return preset
