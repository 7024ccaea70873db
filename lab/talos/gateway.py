"""Port 6443 on the VIP and on each control plane. All of them lead to the one real API server."""

from __future__ import annotations

import asyncio
import functools
import re
import subprocess
from collections.abc import Callable, Sequence

from lab import programs
from lab.network import Block, Port, Relay
from lab.talos.config import Config
from lab.talos.machine import Machine

KUBERNETES_PORT = 6443
RESTART_SECONDS = 1.0


@functools.cache
def known_flags() -> frozenset[str]:
    usage = subprocess.run([programs.command("kube-apiserver"), "--help"], capture_output=True, text=True, check=True)
    return frozenset(re.findall(r"^\s+(?:-\w, )?--([\w-]+)", usage.stdout, re.MULTILINE))


def starts_api_server(config: Config) -> bool:
    flags = config.get("cluster.apiServer.extraArgs", {})
    return not flags or flags.keys() <= known_flags()


class Gateway:
    """Opens the way through each control plane whose own API server would be answering."""

    def __init__(self, block: Block, target_port: int, changed: Callable[[Machine], None]) -> None:
        self._block = block
        self._changed = changed
        self._port = functools.partial(Port, block, KUBERNETES_PORT, lambda: Relay(block.api_server, target_port))
        self._vip = self._port()
        self._holder: Machine | None = None
        self._ports: dict[Machine, Port] = {}
        self._settings: dict[Machine, tuple[str, object]] = {}
        self._restarting: dict[Machine, asyncio.TimerHandle] = {}

    def serves(self, machine: Machine) -> bool:
        return machine in self._ports

    def route(self, candidates: Sequence[Machine]) -> None:
        """The candidates are the control planes with a healthy etcd."""
        for machine in candidates:
            self._restart_if_changed(machine)
        serving = [m for m in candidates if m not in self._restarting and m.config and starts_api_server(m.config)]
        for machine in self._ports.keys() - set(serving):
            self._ports.pop(machine).close()
        for machine in serving:
            self._ports.setdefault(machine, self._port()).open_on(machine.addresses)
        if self._holder not in serving:
            self._vip.close()
            self._holder = next(iter(serving), None)
            self._vip.open_on([self._block.vip] if self._holder else [])

    def _restart_if_changed(self, machine: Machine) -> None:
        settings = machine.config.get("cluster.apiServer") if machine.config else None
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
