"""Whether a machine in maintenance mode is the one that its host stands for. Its config has the cluster's keys."""

from collections.abc import Iterator, Sequence

from ..._base.errors import Problem
from ..._inventory.cluster import Node
from ..._talos.machine import Machine
from ..machines.hardware import read_macs
from ..session import Session


def unexpected_machine_problems(session: Session, node: Node, machine: Machine) -> Iterator[Problem]:
    """Every call to the machine pins the certificate of its probe, so the config goes to the one that is read here."""
    expected = node.settings.cert_fingerprint
    if expected and machine.is_new and expected != machine.probe.fingerprint:
        cause = f"the machine at {machine.address} shows the fingerprint {machine.probe.fingerprint}"
        remedy = "Compare with its console: Talos makes a new one at each boot, for a new address, and every 12 hours."
        yield Problem("talos_cert_fingerprint", cause, remedy)
    if not _is_tied(node):
        return
    macs = read_macs(session.talos, machine.probe)
    if _fits(node, machine, macs):
        return
    others = (other for other in session.cluster.nodes if _is_tied(other) and _fits(other, machine, macs))
    if owner := next(others, None):
        cause = f"the machine at {machine.address} is {owner.name}, not {node.name}"
        yield Problem("ansible_host", cause, "Correct the addresses of both hosts. DHCP may have changed them.")
        return
    variable = "talos_machine_mac" if _has_uuid(node, machine) else "talos_machine_uuid"
    seen = f"the UUID {machine.uuid or '(none)'} and the MAC address {' or '.join(macs) or '(none)'}"
    remedy = (
        "Correct the address. If you have replaced the hardware, put these values in talos_machine_uuid and "
        "talos_machine_mac, and check talos_install_disk."
    )
    yield Problem(variable, f"another machine answers at {machine.address}, with {seen}", remedy)


def _is_tied(node: Node) -> bool:
    return bool(node.settings.machine_uuid or node.settings.machine_mac)


def _has_uuid(node: Node, machine: Machine) -> bool:
    return node.settings.machine_uuid in (None, machine.uuid.lower())


def _fits(node: Node, machine: Machine, macs: Sequence[str]) -> bool:
    """Both must match, because cheap boards share a UUID, and a network card can move to another machine."""
    return _has_uuid(node, machine) and node.settings.machine_mac in (None, *macs)
