"""The variables that describe running machines. Whatever no variable can say is left to patches."""

from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import ValidationError

from ...._base.errors import Problem
from ...._base.versions import HOSTNAME_DOCUMENT_CONTRACT, Minor
from ...._base.yaml_text import dig
from ...._inventory.variables.node import HOSTNAME
from ...._talos.disks import DiskSelector
from ...._talos.image import METAL, PUBLIC_REGISTRY, BootedImage, factory_image, is_stock, repository_of
from ...._talos.machine import Machine
from ...._talos.machine_config import COMPONENTS, MachineConfig
from ...._talos.schematic import STOCK
from .texts import is_sensitive


def cluster_identity(config: MachineConfig) -> tuple[str, str]:
    """Return the cluster's name and endpoint."""
    own = config.documents.get("KubeClusterConfig", {})
    name = own.get("clusterName") or dig(config.main, "cluster", "clusterName", default="")
    endpoint = own.get("endpoint") or dig(config.main, "cluster", "controlPlane", "endpoint", default="")
    return str(name), str(endpoint)


def hostname_variable(config: MachineConfig, contract: Minor) -> str | bool:
    """Return False if the variable would write the name in another place or spelling than the config does."""
    if contract >= HOSTNAME_DOCUMENT_CONTRACT:
        name = dig(config.documents, "HostnameConfig", "hostname", default="")
    else:
        name = dig(config.main, "machine", "network", "hostname", default="")
    return str(name) if HOSTNAME.fullmatch(name) else False


def install_disk(config: MachineConfig) -> str | dict[str, str] | None:
    install = dig(config.main, "machine", "install", default={})
    if selector := install.get("diskSelector"):
        try:
            return DiskSelector.model_validate(selector).as_written()
        except ValidationError:
            return None
    return str(install["disk"]) if str(install.get("disk")).startswith("/dev/") else None


def image_variables(machine: Machine, config: MachineConfig) -> dict[str, Any]:
    """What the machine booted counts: an upgrade leaves the old image in the config. No tag is kept."""
    booted, reference = machine.booted, config.installer
    if not factory_image(reference) and not is_stock(reference) and booted.schematic_id == STOCK.id:
        return {"talos_installer_image": repository_of(reference)}
    platform = {} if booted.platform == METAL else {"talos_platform": booted.platform}
    return {"talos_schematic": _schematic(booted), "talos_secure_boot": booted.secure_boot, **platform}


def _schematic(booted: BootedImage) -> str | dict[str, Any]:
    """A mapping can be edited, but it must give the same ID, and bring no secret into the inventory."""
    schematic = booted.schematic
    if schematic is None or schematic.id != booted.schematic_id or is_sensitive(schematic.as_written()):
        return booted.schematic_id
    return schematic.as_written()


def factory_variable(configs: Sequence[MachineConfig]) -> dict[str, str]:
    registries = {image.registry for config in configs if (image := factory_image(config.installer))}
    is_own = len(registries) == 1 and PUBLIC_REGISTRY not in registries
    return {"talos_image_factory": f"https://{registries.pop()}"} if is_own else {}


def upgrade_blockers(machine: Machine, config: MachineConfig) -> Iterator[Problem]:
    booted, own_image = machine.booted, image_variables(machine, config).get("talos_installer_image")
    if own_image:
        cause = f"upgrades will install {own_image}, with talos_version as its tag"
        yield Problem("talos_installer_image", cause, "Check that such images exist.")
    elif booted.extensions and booted.schematic_id == STOCK.id:
        cause = f"the node runs {', '.join(booted.extensions)}, from an image that no Image Factory built"
        yield Problem("talos_extensions", cause, "Name them before the next upgrade.")
    needed = list(COMPONENTS) if config.is_controlplane else ["kubelet"]
    for component in needed:
        if component not in config.kubernetes_versions and (component != "kube-proxy" or config.kube_proxy_enabled):
            cause = "the config names no version of it, so it will not follow talos_kubernetes_version"
            yield Problem(f"the {component} image", cause, "Take it out of the patches before the next upgrade.")
