from typing import Any

from ...module_utils._inventory.settings import parse_variables
from ...module_utils._inventory.variables.cni import CniVariables
from ...module_utils._inventory.variables.fields import Contract
from ...module_utils._presets.registry import PRESETS
from ...module_utils._talos.machine_config import Role


class _Arguments(CniVariables):
    config_contract: Contract
    role: Role


def cni_patches(
    cni: Any, contract: Any, role: str = "controlplane", kube_proxy: str | None = None
) -> list[dict[str, Any]]:
    given = {"talos_cni": cni, "talos_config_contract": contract, "talos_role": role, "talos_kube_proxy": kube_proxy}
    arguments = parse_variables(_Arguments, given)
    return PRESETS.network(arguments).talos_patches(
        arguments.config_contract, arguments.role, arguments.kube_proxy_mode
    )
