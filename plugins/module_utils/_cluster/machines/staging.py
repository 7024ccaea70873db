"""The config that a node's next boot uses. Talos keeps a staged one until then, whatever becomes of the run."""

from ..._clients.talos_api import TalosApi
from ..._talos.machine import Machine
from ..._talos.machine_config import MachineConfig


def stage(talos: TalosApi, machine: Machine, config: MachineConfig) -> None:
    talos.apply_config(machine.contact, config.text, "staged")


def drop_staged(talos: TalosApi, machine: Machine) -> None:
    """Call this before a reboot that is not meant to change the config."""
    if machine.config and machine.staged:
        stage(talos, machine, machine.config)
