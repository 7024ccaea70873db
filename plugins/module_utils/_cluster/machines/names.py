"""From DNS names in `ansible_host` to addresses. Talos knows a node by its addresses, not by what DNS calls it."""

from dataclasses import replace
from urllib.parse import urlsplit

from ..._base.controller import Controller
from ..._base.errors import Problem, Refusal
from ..._base.parallel import SOCKET_WORKERS, in_parallel
from ..._clients.files import write_if_changed
from ..._clients.transport import Transport
from ..._inventory.cluster import Cluster, Node, canonical, parse_ip


def with_addresses(cluster: Cluster, transport: Transport, controller: Controller) -> Cluster:
    """Return the cluster with an address in place of each name that resolves."""
    named = [node for node in cluster.nodes if not parse_ip(node.address)]
    if not named:
        return cluster
    if cluster.settings.proxy:
        found = in_parallel(lambda node: _behind_proxy(cluster, node, transport, controller), named, SOCKET_WORKERS)
    else:
        found = {node: controller.resolve(node.address) for node in named}
    resolved = {node: replace(node, address=found[node], dns_name=node.address.lower()) for node in named}
    nodes = (resolved.get(node, node) for node in cluster.nodes)
    return replace(cluster, nodes=tuple(nodes))


def _behind_proxy(cluster: Cluster, node: Node, transport: Transport, controller: Controller) -> str:
    """The run remembers the answer, because only a machine that is on can give it."""
    remembered = controller.scratch / f"{cluster.name}.address-of-{node.address}"
    if remembered.exists():
        return remembered.read_text()
    addresses = transport.addresses_of(node.address)
    if not addresses:
        return node.address
    # An endpoint that is one of several addresses is the VIP.
    endpoint = canonical(urlsplit(cluster.settings.endpoint).hostname or "")
    own = [address for address in addresses if address != endpoint] or addresses
    if len(own) > 1 and (local := controller.resolve(node.address)) in own:
        own = [local]
    if len(own) > 1:
        cause = f"the machine {node.address} answers at {' and '.join(own)}, and a proxy does not tell which it chose"
        raise Refusal(Problem("ansible_host", cause, "Write the node's own address instead.", (node.name,)))
    write_if_changed(remembered, own[0])
    return own[0]
