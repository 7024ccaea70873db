from typing import Any

from ...module_utils._inventory.settings import parse_variables
from ...module_utils._inventory.variables.cni import CniVariables
from ...module_utils._presets.cilium import values as preset
from ...module_utils._presets.cilium.variables import CiliumVariables


class _Arguments(CniVariables, CiliumVariables):
    pass


def cilium_values(
    values: Any,
    kube_proxy: str = "replaced",
    tunnel: str | None = None,
    controlplanes: int = 3,
    service_mesh: bool = False,
    version: str | None = None,
) -> dict[str, Any]:
    given = {
        "talos_cilium_values": values,
        "talos_kube_proxy": kube_proxy,
        "talos_cilium_tunnel": tunnel,
        "talos_cilium_version": version,
    }
    settings = parse_variables(_Arguments, given)
    return preset.cilium_values(
        settings.cilium_values,
        kube_proxy=settings.kube_proxy_mode,
        tunnel=settings.cilium_tunnel,
        controlplanes=int(controlplanes),
        service_mesh=service_mesh,
        version=settings.cilium_version,
    )
