"""Moving Talos's VIP off a control plane before its API server stops.

etcd elects the holder, and Talos leaves the VIP there whether or not its API server answers. No call makes it resign.
But it does resign when the status of the API server's pod is destroyed, which happens as the kubelet stops. So a
kubelet restart passes the VIP to the next control plane in the election's queue, and leaves all pods running.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from urllib.parse import urlsplit

from ..._base import clock
from ..._base.errors import DeadlineExpired, Problem, Refusal, certain, name_some
from ..._base.parallel import read_each
from ..._base.waiting import blocker_of, duration
from ..._clients.sockets import addresses_of
from ..._clients.talos_api import TalosApi
from ..._inventory.cluster import Node
from ..machines.observe import probe
from ..session import Session

# A control plane that is off must not hold up the search for the holder.
READ_TIMEOUT = 10
# The key of a candidate that could not resign stays in the queue until its lease in etcd expires.
KEY_LIFETIME = 60
# Talos reads the pods' statuses every 15 s, and such a key may be the next in the queue.
HAND_OVER_TIMEOUT = 90


def held_vips(talos: TalosApi, node: Node) -> set[str]:
    """Before Talos merges the addresses of all sources, the ID of each one begins with its source."""
    specs = talos.get(node.address, "addressspecs", namespace="network-config", timeout=READ_TIMEOUT)
    return {each.spec["address"].partition("/")[0] for each in specs if each.id.startswith("vip/")}


def vip_holders(talos: TalosApi, nodes: Sequence[Node]) -> list[Node]:
    """Return the holders among the nodes that answer. Each VIP has its own election, so there may be several."""

    return list(read_each(partial(held_vips, talos), nodes))


def hand_over_vip(
    session: Session, holder: Node, leaving: Collection[Node] = (), *, accepts_downtime: bool = False
) -> bool:
    """Move the VIP to a control plane that has a ready API server and is not `leaving`.

    Return whether it moved. If it cannot move, the caller may go on only with consent to `downtime`, or if
    that costs nothing: the holder's API server is down already, or the endpoint is not the VIP.
    """
    if not holder.is_controlplane:
        return False
    holder = _at_present_address(session, holder)
    vips = held_vips(session.talos, holder)
    if not vips or not (others := other_members(session, holder)):
        return False
    # Someone may switch a node off while it is out of service.
    idle = [peer for peer, state in others.items() if state == "out-of-service"]
    if any(peer not in (*idle, *leaving) for peer in others):
        leaving = [*leaving, *idle]
    is_serving = session.api_server_blocker(holder) is None
    # A repair must not wait for a hand-over that cannot happen.
    if not is_serving and blocker_of(lambda: _blockers(session, holder, leaving, election_peers(session, holder))):
        return False
    try:
        _hand_over(session, holder, leaving)
    except DeadlineExpired as error:
        endpoint = endpoint_addresses(session.settings.endpoint)
        if endpoint and endpoint.isdisjoint(vips):
            session.warn(Problem("the VIP", f"it was not handed over. {error}", hosts=(holder.name,)))
            return False
        cause = f"it cannot be handed over, so the API endpoint will be down while this node's API server is. {error}"
        if is_serving and not (accepts_downtime or session.cluster.allows("downtime")):
            remedy = "Correct that, or add -e talos_allow=downtime."
            raise Refusal(Problem("the VIP", cause, remedy, (holder.name,))) from None
        session.warn(Problem("the VIP", cause, hosts=(holder.name,)))
        return False
    return True


def outwait_dead_key(session: Session, node: Node, left_at: float) -> None:
    """Wait out the key of a node that left etcd at that monotonic time. A VIP that is passed to that key is gone."""
    has_vip = vip_holders(session.talos, [peer for peer in session.cluster.controlplanes if peer.name != node.name])
    remaining = left_at + min(KEY_LIFETIME, session.settings.wait_timeout) - clock.monotonic()
    if has_vip and remaining > 0:
        session.say(f"waiting {duration(remaining)} for the place of {node.name} in the VIP's election to expire")
        clock.sleep(remaining)


def election_peers(session: Session, node: Node) -> list[Node]:
    """Return the other control planes that can win the VIP, which are those with a healthy etcd."""

    def has_etcd(peer: Node) -> bool:
        services = session.talos.get(peer.address, "services", "etcd", timeout=READ_TIMEOUT)
        return any(service.spec.get("healthy") for service in services)

    others = [_at_present_address(session, peer) for peer in session.cluster.controlplanes if peer.name != node.name]
    return list(read_each(has_etcd, others))


def _at_present_address(session: Session, node: Node) -> Node:
    """A node that is about to move to `ansible_host` still answers at `talos_maintenance_address`."""
    if not node.settings.maintenance_address:
        return node
    address = probe(session, node).address
    return node if address == node.address else replace(node, address=address)


def other_members(session: Session, node: Node) -> dict[Node, str]:
    """Return the other control planes that the record has in the cluster, each with its state."""
    record = session.records.read()
    states = {}
    for peer in session.cluster.controlplanes:
        if peer.name == node.name:
            continue
        if record is None:
            # A cluster that another tool has built has no record yet.
            states[peer] = "in-service"
        elif (entry := record.node(peer.name)) and entry.state != "removed":
            states[peer] = entry.state
    return states


def _hand_over(session: Session, holder: Node, leaving: Collection[Node]) -> None:
    timeout = min(HAND_OVER_TIMEOUT, session.settings.wait_timeout)
    peers = session.wait(
        f"{holder.name} to be able to hand over the VIP",
        partial(election_peers, session, holder),
        partial(_blockers, session, holder, leaving),
        timeout=timeout,
    )
    # Talos does not show the queue, so the VIP is passed on until it reaches a control plane that can keep it.
    resigning = [holder]
    for _ in range(len(peers) + 1):
        for node in resigning:
            session.say(f"{node.name} holds the VIP, and hands it over by restarting its kubelet")
            session.talos.call(node.address, "service", "kubelet", "restart", timeout=120)
        holders = session.wait(
            "another control plane to take the VIP",
            partial(vip_holders, session.talos, [holder, *peers]),
            partial(_move_blocker, resigning),
            timeout=timeout,
        )
        resigning = [node for node in holders if node is holder or not _can_keep(session, node, leaving)]
        if not resigning:
            session.say(f"{name_some([node.name for node in holders])} holds the VIP now")
            return
    raise DeadlineExpired(f"It keeps returning to {resigning[0].name}. Check that every control plane has it.")


def _can_keep(session: Session, node: Node, leaving: Collection[Node]) -> bool:
    # By name, since a node at its present address is a copy of the inventory's.
    is_leaving = any(each.name == node.name for each in leaving)
    return not is_leaving and session.api_server_blocker(node) is None


def _blockers(session: Session, holder: Node, leaving: Collection[Node], peers: list[Node]) -> Iterator[str]:
    """A peer that must not keep the VIP may win it all the same, so it has to be able to pass it on."""
    unfit = [peer for peer in peers if not _can_keep(session, peer, leaving)]
    if unfit == peers:
        yield "no control plane that stays has a ready API server"
    for node in (holder, *unfit):
        statuses = session.talos.get(node.address, "staticpodstatus", timeout=READ_TIMEOUT)
        if not any(status.id.startswith("kube-system/kube-apiserver-") for status in statuses):
            yield f"Talos on {node.name} cannot read its API server's pod from the kubelet"


def _move_blocker(resigning: list[Node], holders: list[Node]) -> str | None:
    if not holders:
        return "no control plane holds it"
    if stuck := [node.name for node in holders if node in resigning]:
        return f"{name_some(stuck)} still holds it"
    return None


def endpoint_addresses(endpoint: str) -> set[str]:
    """Resolve the endpoint. The result is empty for a name that only the nodes can resolve."""
    return _resolve(certain(urlsplit(endpoint).hostname))


def leads_only_to(endpoint: str, own: Collection[str]) -> bool:
    """`own` has one node's addresses and names. A name with an address for each control plane outlasts that node."""
    if urlsplit(endpoint).hostname in own:
        return True
    addresses = endpoint_addresses(endpoint)
    return bool(addresses) and addresses <= {address for name in own for address in _resolve(name)}


def _resolve(host: str) -> set[str]:
    """This also gives each IPv6 address one spelling."""
    try:
        return set(addresses_of(host))
    except OSError:
        return set()
