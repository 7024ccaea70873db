"""The pods' containers as a machine's own runtime knows them, which needs no API server."""

from __future__ import annotations

from dataclasses import dataclass, replace

from lab.kube.elections import exit_as_leader
from lab.kube.objects import digest
from lab.site import Site
from lab.talos.config import COMPONENTS
from lab.talos.endpoint.gateway import denied_flags, known_flags, starts_api_server
from lab.talos.machine import Machine

API_SERVER = "kube-apiserver"
TOO_EARLY = "unable to load configmap based request-header-client-ca-file: connection refused"


@dataclass(frozen=True)
class Container:
    # As `namespace/name`.
    pod: str
    name: str
    id: str
    image: str
    # Its last words, if it keeps exiting.
    crash: str = ""
    is_ready: bool = True

    @property
    def display(self) -> str:
        return f"{self.pod}:{self.name}:{self.id[:12]}"


def containers(site: Site, machine: Machine) -> list[Container]:
    """The controller manager and the scheduler exit once before the API answers, and those containers stay listed."""
    static = static_containers(site, machine)
    exited = [
        replace(each, id=digest([each.id, "exited"]), crash=each.crash or TOO_EARLY, is_ready=False)
        for each in static
        if each.name != API_SERVER
    ]
    own = {f"kube-system/{name}-{machine.hostname}" for name in COMPONENTS}
    return [*static, *exited, *(each for each in _scheduled(site, machine) if each.pod not in own)]


def _scheduled(site: Site, machine: Machine) -> list[Container]:
    return [
        Container(
            f"{pod['metadata']['namespace']}/{pod['metadata']['name']}",
            status["name"],
            status["containerID"].removeprefix("containerd://"),
            status["image"],
            "" if "running" in status["state"] else status["state"].get("waiting", {}).get("message", "completed"),
            "running" in status["state"],
        )
        for pod, status in site.kubernetes.containers(machine)
    ]


def static_containers(site: Site, machine: Machine) -> list[Container]:
    """Talos renders the control plane's pods once its etcd has been healthy."""
    config = machine.config
    if not (config and machine.booted and machine.etcd and machine.boot.etcd_was_healthy):
        return []
    mirrored = {each.pod: each.id for each in _scheduled(site, machine)}
    # The other two use the API server of their own machine, and outlast only its restarts.
    has_api_server = machine.etcd.healthy and starts_api_server(config, machine.minor)
    found = []
    for name in COMPONENTS:
        if name == API_SERVER and denied_flag(machine):
            continue
        pod = f"kube-system/{name}-{machine.hostname}"
        crash = _api_server_crash(machine) if name == API_SERVER else exit_as_leader(machine, name)
        is_ready = site.gateway.serves(machine) if name == API_SERVER else has_api_server
        identity = mirrored.get(pod) or digest([pod, machine.boot_id])
        found.append(Container(pod, name, identity, config.images.get(name, ""), crash, is_ready))
    return found


def denied_flag(machine: Machine) -> str:
    """A flag for which Talos renders no API server."""
    flags = machine.config.get("cluster.apiServer.extraArgs", {}) if machine.config else {}
    return min(denied_flags(machine.minor) & flags.keys(), default="")


def _api_server_crash(machine: Machine) -> str:
    config = machine.config
    assert config
    if starts_api_server(config, machine.minor):
        return ""
    if unknown := config.get("cluster.apiServer.extraArgs", {}).keys() - known_flags():
        return f"Error: unknown flag: --{min(unknown)}"
    return "Error: --service-cluster-ip-range[0] and --service-cluster-ip-range[1] must be of different IP family"
