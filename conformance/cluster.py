"""The cluster under test: what a step acts with, and what it remembers for the next."""

import secrets
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from pydantic import BaseModel, Field

from conformance import workload
from conformance.errors import Failure
from conformance.folder import RunFolder
from conformance.inventory import Host, Inventory
from conformance.options import Options
from conformance.playbooks import Playbooks
from conformance.probes.api import Api
from conformance.probes.credentials import Credentials
from conformance.talos import Talos
from conformance.waiting import wait_for

API_PORT = 6443
MOST_REPLICAS = 3


class Memory(BaseModel):
    """The preflight saves the first one, so no step runs on machines that it has not passed."""

    canary: str = Field(default_factory=secrets.token_hex)
    # The variables that upgrades have raised above the inventory's.
    versions: dict[str, str] = {}
    snapshot: str = ""


class Cluster:
    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.options, self.inventory, self.memory = folder.load(Options), folder.load(Inventory), folder.load(Memory)
        self.playbooks = Playbooks(folder, self.inventory, self.options.allow, self.memory.versions)
        self.talos = Talos(folder)
        servers = [self.inventory.server, *((host.address, API_PORT) for host in self.inventory.controlplanes)]
        self.api = Api(Credentials(folder.cluster), servers)
        self.replicas = min(MOST_REPLICAS, len(self.inventory.hosts))

    @property
    def is_highly_available(self) -> bool:
        return len(self.inventory.controlplanes) >= 3

    def wait(self, what: str, problems: Callable[[], Iterable[str]]) -> None:
        self.folder.log(f"Checking for {what}")
        wait_for(what, problems, self.inventory.wait_seconds)

    def node(self, host: Host) -> dict[str, Any]:
        node: dict[str, Any] = self.api.get(f"/api/v1/nodes/{self.talos.node_name(host)}")
        return node

    def api_server_pods(self) -> list[dict[str, Any]]:
        pods = self.api.get("/api/v1/namespaces/kube-system/pods?labelSelector=k8s-app%3Dkube-apiserver")["items"]
        if len(pods) != len(self.inventory.controlplanes):
            raise Failure(f"there are {len(pods)} API servers for {len(self.inventory.controlplanes)} control planes")
        return list(pods)

    def health_problems(self) -> Iterator[str]:
        nodes = self.api.get("/api/v1/nodes")["items"]
        if len(nodes) != len(self.inventory.hosts):
            yield f"there are {len(nodes)} Nodes for {len(self.inventory.hosts)} hosts"
        for node in nodes:
            if not workload.is_ready(node) or node["spec"].get("unschedulable"):
                yield f"Node {node['metadata']['name']} is not Ready, or is cordoned"
        yield from workload.problems(self.api, self.replicas, self.memory.canary)
