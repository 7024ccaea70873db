"""Port 6443 on the VIP, and each control plane's own ports. They lead to the one real API server, and etcd."""

from __future__ import annotations

import asyncio
import functools
import re
from collections.abc import Callable, Collection, Sequence

from lab import programs
from lab.bridge import static_pod_settings
from lab.memory import memo
from lab.network import Block, Port, Relay
from lab.talos.config import Config
from lab.talos.endpoint.vip import Election
from lab.talos.machine import Machine
from lab.talos.tls import GrpcOnlyRelay

RESTART_SECONDS = 1.0
ETCD_PORT = 2379
# Talos renders no API server whose extraArgs have one of these. 1.14 adds tls-min-version.
DENIED_FLAGS = frozenset(
    {"etcd-servers", "etcd-cafile", "etcd-certfile", "etcd-keyfile", "client-ca-file", "requestheader-client-ca-file"}
    | {"proxy-client-cert-file", "proxy-client-key-file", "encryption-provider-config", "authorization-config"}
    | {"kubelet-client-certificate", "kubelet-client-key", "tls-cert-file", "tls-private-key-file"}
    | {"service-account-key-file", "service-account-signing-key-file"}
)


@functools.cache
def known_flags() -> frozenset[str]:
    usage = memo.run([programs.command("kube-apiserver"), "--help"])
    usage.check_returncode()
    return frozenset(re.findall(r"^\s+(?:-\w, )?--([\w-]+)", usage.stdout.decode(), re.MULTILINE))


def denied_flags(minor: int) -> frozenset[str]:
    return DENIED_FLAGS | {"tls-min-version"} if minor >= 14 else DENIED_FLAGS


def starts_api_server(config: Config, minor: int) -> bool:
    flags = config.get("cluster.apiServer.extraArgs", {})
    subnets = config.get("cluster.network.serviceSubnets", [])
    if len({":" in subnet for subnet in subnets}) < len(subnets):
        # It takes at most one of each family.
        return False
    return not flags or flags.keys() <= known_flags() - denied_flags(minor)


class Gateway:
    """Opens the way through each control plane whose own API server would be answering."""

    def __init__(
        self, block: Block, machines: Sequence[Machine], target_port: int, changed: Callable[[Machine], None]
    ) -> None:
        self._block = block
        self._machines = machines
        self._changed = changed
        self._port = functools.partial(Port, block, accept=lambda: Relay(block.api_server, target_port))
        self._vip = self._port(block.vip_port)
        self.election = Election(changed)
        self._endpoint_server: Machine | None = None
        self._ports: dict[Machine, Port] = {}
        self._etcd_ports: dict[Machine, Port] = {}
        self._settings: dict[Machine, tuple[str, object]] = {}
        self._restarting: dict[Machine, asyncio.TimerHandle] = {}

    def serves(self, machine: Machine) -> bool:
        return machine in self._ports

    @property
    def endpoint_answers(self) -> bool:
        return self._endpoint_server is not None

    def route(self, candidates: Sequence[Machine], starting: Collection[Machine] = ()) -> None:
        """The candidates are the control planes with a healthy etcd. Those `starting` wait for the real server."""
        for machine in self._etcd_ports.keys() - candidates:
            self._etcd_ports.pop(machine).close()
        for machine in candidates:
            self._restart_if_changed(machine)
            port = Port(self._block, ETCD_PORT, functools.partial(self._etcd_relay, machine))
            self._etcd_ports.setdefault(machine, port).open_on(machine.addresses)
        serving = {
            each: each.config.api_port
            for each in candidates
            if each not in (*self._restarting, *starting) and each.config and starts_api_server(each.config, each.minor)
        }
        for machine in [each for each, port in self._ports.items() if port.number != serving.get(each)]:
            self._ports.pop(machine).close()
        for machine, number in serving.items():
            self._ports.setdefault(machine, self._port(number)).open_on(machine.addresses)
        self._follow_endpoint(candidates)
        self.election.follow(candidates)
        holder = self.election.holder
        server = holder if holder in serving else None
        if not self._block.has_vip:
            # A load balancer takes any control plane that serves.
            server = self._endpoint_server if self._endpoint_server in serving else next(iter(serving), None)
        if server is not self._endpoint_server:
            self._endpoint_server = server
            self._vip.close()
            self._vip = self._port(self._block.vip_port)
            self._vip.open_on([self._block.vip] if server else [])

    def _follow_endpoint(self, controlplanes: Sequence[Machine]) -> None:
        configs = [each.config for each in controlplanes if each.config]
        if configs and not self._endpoint_server:
            vips = [vip for config in configs for vip in config.vips]
            addresses = (address for each in self._machines for address in each.addresses)
            self._block.follow_endpoint(configs[0].get("cluster.controlPlane.endpoint", ""), vips, addresses)

    def _etcd_relay(self, machine: Machine) -> Relay:
        """From Talos 1.14 on, etcd serves only gRPC on this port, and HTTP on another."""
        relay = GrpcOnlyRelay if machine.minor >= 14 else Relay
        return relay(self._block.api_server, ETCD_PORT)

    def _restart_if_changed(self, machine: Machine) -> None:
        settings = machine.config and [
            static_pod_settings(machine.config.documents, "apiServer"),
            machine.config.secrets.of_static_pods,
        ]
        boot_id, previous = self._settings.get(machine, ("", None))
        self._settings[machine] = (machine.boot_id, settings)
        if boot_id == machine.boot_id and settings != previous:
            if pending := self._restarting.get(machine):
                pending.cancel()
            loop = asyncio.get_running_loop()
            self._restarting[machine] = loop.call_later(RESTART_SECONDS, self._restarted, machine)

    def _restarted(self, machine: Machine) -> None:
        del self._restarting[machine]
        self._changed(machine)
