from .._base.errors import Problem, Refusal
from .._contracts.network import CniPreset
from .._inventory.variables.cni import CniVariables
from .cilium.preset import Cilium
from .custom import Custom
from .flannel import Flannel
from .unmanaged import Unmanaged

PRESETS: dict[str, CniPreset] = {
    "cilium": Cilium(),
    "flannel": Flannel(),
    "custom": Custom(),
    "unmanaged": Unmanaged(),
}


def cni_preset(settings: CniVariables) -> CniPreset:
    preset = PRESETS[settings.cni]
    if settings.kube_proxy_mode == "replaced" and not preset.can_replace_kube_proxy:
        raise Refusal(Problem("talos_kube_proxy", f"{settings.cni} cannot replace kube-proxy", "Set it to enabled."))
    if settings.cni == "custom" and settings.cni_custom is None:
        raise Refusal(Problem("talos_cni_custom", "the preset custom needs it", "Give it the CNI's Talos documents."))
    if settings.cni != "custom" and settings.cni_custom is not None:
        raise Refusal(
            Problem("talos_cni_custom", f"the preset {settings.cni} would ignore it", "Set talos_cni to custom.")
        )
    return preset
