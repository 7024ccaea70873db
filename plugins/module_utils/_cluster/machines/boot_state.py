"""How far a configured machine has come in its boot, and which config its next one uses.

Talos answers long before it is up, and keeps a staged config until the next boot, whatever becomes of the run.
"""

from collections.abc import Mapping

from ..._base.commands import command
from ..._base.errors import Problem
from ..._clients.talos_api import TalosApi
from ..._config.image_choice import running_image
from ..._inventory.cluster import Node
from ..._talos.image import factory_image
from ..._talos.machine import Machine
from ..._talos.machine_config import MachineConfig, image_version
from ..session import Session
from .observe import STATUS

GOING_DOWN = ("upgrading", "rebooting", "shutting down")


def mount_blocker(talos: TalosApi, address: str, volume: str) -> str | None:
    """A volume's phase `ready` only says that it is provisioned."""
    is_mounted = talos.get(address, "mountstatuses.block.talos.dev", volume)
    return None if is_mounted else f"{address} has not mounted its partition {volume} yet"


def installed_blocker(session: Session, address: str) -> str | None:
    """Until this passes, the install's own reboot may still be ahead."""
    talos = session.talos
    # Before 1.14 the kind is not found, which reads as no such resource.
    install = talos.spec(address, "unattendedinstallstatuses", "unattended-install") or {"phase": "installed"}
    if install.get("phase") != "installed":
        return f"the install of {address} is {': '.join(filter(None, (install.get('phase'), install.get('error'))))}"
    if blocker := mount_blocker(session.talos, address, "EPHEMERAL"):
        return blocker
    is_healthy = (talos.spec(address, "services", "cri") or {}).get("healthy")
    return None if is_healthy else f"{address} has not started its container runtime yet"


def unready_blocker(talos: TalosApi, address: str) -> str | None:
    """If a boot is cut short before Talos has been ready once, Talos falls back to the old image."""
    machine = talos.spec(address, *STATUS) or {}
    status = machine.get("status", {})
    if machine.get("stage") == "running" and status.get("ready"):
        return None
    reasons = "; ".join(each["reason"] for each in status.get("unmetConditions") or ())
    return f"Talos does not call it ready ({reasons or machine.get('stage')})"


def warn_of_other_images(session: Session, machines: Mapping[Node, Machine]) -> None:
    """Warn of nodes that have just taken their first config, and run another image than it names."""
    for node, machine in machines.items():
        reference = machine.config.installer if machine.config else ""
        built = factory_image(reference)
        has_other_schematic = built and built.schematic_id != machine.booted.schematic_id
        if image_version(reference) not in (None, machine.version) or has_other_schematic:
            cause = f"it runs {running_image(machine)}, since it had Talos on a disk or boots from elsewhere"
            session.warn(Problem(reference, cause, f"{command('upgrade')} installs this image.", (node.name,)))


def stage(talos: TalosApi, machine: Machine, config: MachineConfig) -> None:
    talos.apply_config(machine.probe, config.text, "staged")


def drop_staged(talos: TalosApi, machine: Machine) -> None:
    """Call this before a reboot that is not meant to change the config."""
    if machine.config and machine.staged:
        stage(talos, machine, machine.config)
