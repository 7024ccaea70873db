"""The config that a node's next boot uses. Talos keeps a staged one until then, whatever becomes of the run."""

from ..._talos.machine import Machine
from ..._talos.machine_config import MachineConfig
from ..session import Session


def stage(session: Session, machine: Machine, config: MachineConfig) -> None:
    session.talos.apply_config(machine.contact, config.text, "staged")


def drop_staged(session: Session, machine: Machine) -> None:
    """Call this before a reboot that is not meant to change the config."""
    if machine.config and machine.staged:
        stage(session, machine, machine.config)
