"""Where each control plane's own API server listens, which a patch may have changed."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from .._base.errors import TalosError
from .._base.parallel import in_parallel
from .._base.yaml_text import dig
from .._clients.handshake import read_listener
from .._clients.talos_api import RpcError, TalosApi
from .._inventory.cluster import Node, parse_ip, url_host
from .._talos.machine_config import API_SERVER_PORT, MAIN, MachineConfig

# A node that is off must not hold up the search for one that is on.
READ_TIMEOUT = 10


class ApiServers:
    def __init__(self, controlplanes: Sequence[Node], talos: Callable[[], TalosApi]) -> None:
        self._controlplanes = controlplanes
        self._talos = talos
        self._ports: dict[Node, int] = {}
        self._has_asked_all = False
        self._old_addresses: dict[Node, str | None] = {}

    def learn(self, node: Node, config: MachineConfig) -> None:
        if node.is_controlplane:
            self._ports[node] = config.api_server_port

    def url(self, node: Node) -> str:
        """Return the URL of the node's API server. It has the default port until the node tells its own."""
        if node not in self._ports:
            with suppress(TalosError):
                self._read_port(node)
        if not parse_ip(node.address):
            # The API server's certificate has the node's addresses, and need not have the name in `ansible_host`.
            with suppress(TalosError):
                return self._url(node, self._talos().transport.locate(node.address))
        return self._url(node, node.address)

    def urls(self) -> list[str]:
        if not self._has_asked_all:
            self._has_asked_all = True
            in_parallel(self.url, self._controlplanes)
            self._old_addresses = in_parallel(self._old_address, self._controlplanes)
        old = [self._url(node, address) for node, address in self._old_addresses.items() if address]
        return [*(self._url(node, node.address) for node in self._controlplanes), *old]

    def addresses(self, nodes: Sequence[Node]) -> Iterator[str]:
        """Yield each node's `ansible_host`, and then the old address of any that has yet to move."""
        yield from (node.address for node in nodes)
        yield from filter(None, in_parallel(self._old_address, nodes).values())

    def _old_address(self, node: Node) -> str | None:
        """Return `talos_maintenance_address` if the node has yet to move from there. Often it is a long-gone lease."""
        old = node.settings.maintenance_address
        return old if old and not self._is_member_at(node.address) and self._is_member_at(old) else None

    def _is_member_at(self, address: str) -> bool:
        try:
            talos = self._talos()
            return read_listener(talos.transport, address).is_signed_by(talos.ca)
        except TalosError:
            return False

    def _read_port(self, node: Node) -> None:
        talos = self._talos()
        try:
            for resource in talos.get(node.address, "machineconfig", MAIN, timeout=READ_TIMEOUT):
                self.learn(node, MachineConfig(resource.spec))
        except RpcError as error:
            if error.code != "PermissionDenied":
                raise
            # A reader may not read the config, but Talos's discovery lists the port too.
            for member in talos.get(node.address, "members", timeout=READ_TIMEOUT):
                port = dig(member.spec, "controlPlane", "port")
                if port and node.address in member.spec["addresses"]:
                    self._ports[node] = port

    def _url(self, node: Node, host: str) -> str:
        return f"https://{url_host(host)}:{self._ports.get(node, API_SERVER_PORT)}"
