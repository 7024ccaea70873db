"""The filters that name no preset, and `call`, which gives a filter plain values and converts its errors."""

from collections.abc import Callable, Sequence
from typing import Any

from ansible.errors import AnsibleFilterError
from pydantic import TypeAdapter, ValidationError

from ...module_utils._base.errors import Refusal, TalosError
from ...module_utils._config.image_choice import choose_image
from ...module_utils._config.redaction import redact_whole
from ...module_utils._config.userdata import parse_template, render_userdata
from ...module_utils._inventory.settings import explain, parse_variables
from ...module_utils._inventory.variables.cluster import PUBLIC_FACTORY
from ...module_utils._inventory.variables.cni import CniVariables
from ...module_utils._inventory.variables.fields import Contract, Url
from ...module_utils._inventory.variables.node import ImageVariables, Requirement
from ...module_utils._presets.registry import PRESETS
from ...module_utils._talos.image import BootedImage
from ...module_utils._talos.machine_config import Role
from ...module_utils._talos.schematic import Schematic, official_name
from .._inventory import plain


def call(function: Callable[..., Any], arguments: Any, keywords: Any) -> Any:
    try:
        return function(*plain(arguments), **plain(keywords))
    except ValidationError as error:
        raise AnsibleFilterError(str(Refusal(*map(explain, error.errors())))) from None
    except TalosError as error:
        raise AnsibleFilterError(str(error)) from None


def schematic_id(schematic: Any, extensions: Sequence[str] = ()) -> str:
    names = [extensions] if isinstance(extensions, str) else extensions
    return Schematic.model_validate(schematic).with_extensions(map(official_name, names)).id


def installer_image(
    schematic: Any,
    version: Any,
    extensions: Sequence[str] = (),
    secure_boot: bool = False,
    factory: str = PUBLIC_FACTORY,
) -> str:
    given = {
        "talos_schematic": schematic,
        "talos_version": version,
        "talos_extensions": extensions,
        "talos_secure_boot": secure_boot,
    }
    settings = parse_variables(ImageVariables, given)
    return choose_image(settings, TypeAdapter(Url).validate_python(factory), BootedImage(), required=()).reference


class _Arguments(CniVariables):
    config_contract: Contract
    role: Role


def cni_patches(
    cni: Any, contract: Any, role: str = "controlplane", kube_proxy: str | None = None
) -> list[dict[str, Any]]:
    given = {"talos_cni": cni, "talos_config_contract": contract, "talos_role": role, "talos_kube_proxy": kube_proxy}
    arguments = parse_variables(_Arguments, given)
    network = PRESETS.network(arguments)
    return network.talos_patches(arguments.config_contract, arguments.role, arguments.kube_proxy_mode)


def userdata(
    machine_config: str,
    template: str | None = None,
    cluster_id: str = "",
    host: str = "",
    requirements: Sequence[Any] = (),
) -> str:
    if not template:
        return machine_config
    return render_userdata(
        parse_template(template, "template"),
        "template",
        cluster_id=cluster_id,
        host=host,
        machine_config=machine_config,
        requirements=map(Requirement.model_validate, requirements),
    )


def redact(value: Any) -> Any:
    return redact_whole(value)
