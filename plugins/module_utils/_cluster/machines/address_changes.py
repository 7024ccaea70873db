"""What a control plane's move to another address would break: the API endpoint, and etcd."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from ipaddress import ip_network

from ..._base.commands import command
from ..._base.errors import Problem, certain, name_some
from ..._base.yaml_text import dig
from ..._inventory.cluster import Node, parse_ip
from ..._talos.etcd_space import ETCD_PROCESS
from ..._talos.links import static_addresses
from ..._talos.machine import Machine
from ..._talos.machine_config import MachineConfig
from ..endpoint.vip import leads_only_to
from ..session import Session
from ..state import controlplane_configs
from .hardware import global_addresses

PEER_LISTENERS = re.compile(r"--listen-peer-urls=(\S+)")
URL_HOST = re.compile(r"https://\[?([^,\]]+?)\]?:\d+(?:,|$)")


def moving_controlplanes(machines: Mapping[Node, Machine], wanted: Mapping[Node, MachineConfig]) -> list[Node]:
    """Return those that still answer at `talos_maintenance_address`, and whose new config gives that address up."""

    def is_moving(node: Node) -> bool:
        machine = machines[node]
        if machine.config is None or machine.address == node.address:
            return False
        before, after = static_addresses(machine.config), static_addresses(wanted[node])
        return before != after and machine.address not in (each.partition("/")[0] for each in after)

    return [node for node in wanted if node.is_controlplane and is_moving(node)]


def address_change_problems(
    session: Session, machines: Mapping[Node, Machine], wanted: Mapping[Node, MachineConfig]
) -> Iterator[Problem]:
    moving = moving_controlplanes(machines, wanted)
    for node in moving:
        old = machines[node].address
        if leads_only_to(wanted[node].endpoint, [old]):
            cause = f"it leads only to {old}, which this control plane gives up"
            remedy = "Keep the old address until you have moved the endpoint to a VIP or another control plane."
            if len(controlplane_configs(machines)) == 1:
                remedy = f"Point it at {node.address} in the same run, or first move it to a VIP."
            yield Problem("talos_endpoint", cause, remedy, (node.name,))
        subnets = _listen_subnets(machines[node]), _etcd_subnets(machines[node], "advertisedSubnets")
        if any(_leaves(node, old, each) for each in subnets):
            cause = f"{node.address} is outside its subnets, so the other members could no longer reach this one"
            remedy = f"Keep the old address for now. Add the new subnet, and run {command('upgrade')} first."
            yield Problem("cluster.etcd", cause, remedy, (node.name,))
    bound = [node for node in moving if _is_in(machines[node].address, _listen_subnets(machines[node]))]
    if bound:
        yield from _etcd_problems(session, machines, bound)


def _etcd_problems(session: Session, machines: Mapping[Node, Machine], moving: Sequence[Node]) -> Iterator[Problem]:
    """With such subnets, etcd listens on the addresses that it started with, and Talos does not restart it.

    A member that has moved still reaches the others, and so looks healthy. Two such members cannot reach each other.
    """
    if len(moving) > 1:
        cause = "it listens on a control plane's old address until that node reboots, so it could lose its quorum"
        remedy = "Move one control plane at a time, and reboot it before you move the next."
        yield Problem("etcd", cause, remedy, tuple(node.name for node in moving))
    for peer, machine in machines.items():
        if not peer.is_controlplane or peer in moving or machine.is_new:
            continue
        if gone := _lost_listeners(session, machine):
            cause = f"on {peer.name} it still listens on {name_some(gone)}, so a further move could cost its quorum"
            remedy = f"Keep this node's old address until you have run {command('reboot', peer.name)}."
            yield Problem("etcd", cause, remedy, tuple(node.name for node in moving))


def _listen_subnets(machine: Machine) -> list[str]:
    """Without any, etcd listens on every address."""
    return _etcd_subnets(machine, "listenSubnets") or _etcd_subnets(machine, "advertisedSubnets")


def _etcd_subnets(machine: Machine, key: str) -> list[str]:
    return list(dig(certain(machine.config).main, "cluster", "etcd", key) or [])


def _leaves(node: Node, old: str, filters: Sequence[str]) -> bool:
    return bool(parse_ip(node.address)) and _is_in(old, filters) and not _is_in(node.address, filters)


def _is_in(address: str, filters: Sequence[str]) -> bool:
    """Of Talos's address filters, the last one that matches decides. One that begins with `!` excludes."""
    ip, is_included = parse_ip(address), False
    for text in filters:
        with suppress(ValueError):
            if ip and ip in ip_network(text.removeprefix("!"), strict=False):
                is_included = not text.startswith("!")
    return is_included


def _lost_listeners(session: Session, machine: Machine) -> list[str]:
    """Return the addresses on which the node's etcd waits for its peers, but which the node no longer has."""
    process = ETCD_PROCESS.search(session.talos.call(machine.address, "processes", timeout=20).stdout)
    flag = PEER_LISTENERS.search(process[1]) if process else None
    if flag is None:
        return []
    held = [each["address"].partition("/")[0] for each in global_addresses(session.talos, machine.address)]
    return [each for each in URL_HOST.findall(flag[1]) if each not in (*held, "0.0.0.0", "::")]
