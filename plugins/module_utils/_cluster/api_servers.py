"""Where each control plane's own API server listens, which a patch may have changed."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from .._base.errors import TalosError
from .._base.parallel import in_parallel
from .._base.yaml_text import dig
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
        # A control plane that is about to move to `ansible_host` still answers at its old address.
        old = [(node, address) for node in self._controlplanes if (address := node.settings.maintenance_address)]
        return [*(self._url(node, node.address) for node in self._controlplanes), *(self._url(*each) for each in old)]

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
