"""Waiting for a control plane to join etcd, which it tries for only 30 minutes in each boot."""

from functools import partial

from ..._base.waiting import blocker_of
from ..._inventory.cluster import Node
from ..._talos.machine import Machine
from ..disruption.drain import Drain, uncordon
from ..disruption.guards import disruption_of
from ..machines.boot_state import drop_staged
from ..record.identity import record_identities
from ..record.service import GATE_LOCK, claim, release, saved
from ..session import Session
from .reading import has_etcd_data, member_blocker

# In the record while the node is out of service for its reboot, so that a rerun finishes it.
JOINING = "join"


def await_member(session: Session, node: Node, machine: Machine, left: str = "") -> None:
    not_joined = partial(member_blocker, session, node, machine.node_name)
    has_given_up = False

    def still_trying() -> str | None:
        nonlocal has_given_up
        blocker = blocker_of(not_joined)
        has_given_up = bool(blocker) and _has_given_up(session, machine.address)
        return None if has_given_up else blocker

    session.wait(f"{node.name} to join etcd", still_trying, left=left)
    if has_given_up:
        _reboot(session, node, machine, left)
        session.wait(f"{node.name} to join etcd", not_joined, left=left)
    if saved(session.records, node.name, JOINING) is not None:
        uncordon(session, node, wait=False)
        release(session.records, node.name, JOINING)


def _has_given_up(session: Session, address: str) -> bool:
    """The service cannot be started through the API."""
    return session.talos.service_states(address).get("etcd") == "Failed" and not has_etcd_data(session, address)


def _reboot(session: Session, node: Node, machine: Machine, left: str) -> None:
    session.say(f"{node.name} has stopped waiting for etcd, and is rebooted to try again")
    claim(session, node, JOINING, JOINING, {})
    record_identities(session, {node: machine})
    # Its kubelet runs without etcd, so it may have pods.
    drain = Drain(session, disruption_of(session.records, node, JOINING), allow_dead=True)
    with session.exclusive(GATE_LOCK):
        for step in drain.pass_gate().steps:
            step.apply()
    drain.evict()
    boot = session.talos.boot_id(machine.address)
    drop_staged(session.talos, machine)
    session.talos.call(machine.address, "reboot", "--wait=false")
    session.wait(
        f"{node.name} to boot",
        lambda: "it has not gone down yet" if session.talos.boot_id(machine.address) == boot else None,
        left=left,
    )
