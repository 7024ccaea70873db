"""Talos's own services: their states, and the events that led there. All follows from the machine's present state."""

from __future__ import annotations

import json
from typing import NamedTuple

from lab.talos.machine import Machine

EXTENSION_SERVICES = {"iscsi-tools": "ext-iscsid", "qemu-guest-agent": "ext-qemu-guest-agent"}
EARLY_SERVICES = ("auditd", "containerd", "dashboard", "machined", "syslogd", "udevd")
# What the services that need the time wait for at first.
CONDITIONS = {
    "etcd": 'volumes /var/lib, ETCD to be mounted, service "cri" to be "up", time sync, network, etcd spec',
    "kubelet": 'volumes /var/lib, /var/lib/kubelet to be mounted, service "cri" to be "up", time sync, network',
    "trustd": 'service "containerd" to be "up", time sync, network',
}
INVALID_CONFIGURATION = "failed to validate kubelet configuration, error: invalid configuration"
KUBELET_SILENT = 'Get "http://127.0.0.1:10248/healthz": context deadline exceeded'
KUBELET_STARTING = 'Get "http://127.0.0.1:10248/healthz": dial tcp 127.0.0.1:10248: connect: connection refused'
NO_PEER = "failed to build initial etcd cluster: failed to build cluster arguments: 2 error(s) occurred:"
JOIN_FAILED = f"Failed to run pre stage: {NO_PEER} error adding member: etcdserver: unhealthy cluster timeout"
NOBODY_TO_JOIN = f"Failed to run pre stage: {NO_PEER} error getting etcd member list: context deadline exceeded timeout"


class ServiceEvent(NamedTuple):
    # On the lab's monotonic clock.
    moment: float
    state: str
    message: str


class Service(NamedTuple):
    state: str
    # None for a service that has not run, or has no health check.
    healthy: bool | None = None


def service_states(machine: Machine) -> dict[str, Service]:
    names = [*EARLY_SERVICES, *(["apid"] if machine.config else [])]
    if machine.boot.mounted:
        names += ["cri", *(EXTENSION_SERVICES[name] for name in machine.extensions if name in EXTENSION_SERVICES)]
    states = {name: Service("Running", None if name.startswith(("ext-", "dashboard")) else True) for name in names}
    if machine.boot.mounted:
        later = {"kubelet": _kubelet(machine)}
        if machine.is_controlplane:
            later |= {"trustd": Service("Running", True), "etcd": _etcd(machine)}
        states |= later if machine.boot.has_synced_time else dict.fromkeys(later, Service("Waiting"))
    return dict(sorted(states.items()))


def _kubelet(machine: Machine) -> Service:
    if machine.boot.lacks_images:
        return Service("Preparing")
    return Service("Waiting" if machine.boot.kubelet_is_broken else "Running", machine.kubelet_is_healthy)


def _etcd(machine: Machine) -> Service:
    member = machine.etcd
    if member and member.running:
        return Service("Running", member.healthy)
    if machine.boot.etcd_gave_up:
        return Service("Failed")
    if machine.boot.left_etcd:
        return Service("Finished")
    return Service("Waiting" if member else "Preparing")


def unmet_services(machine: Machine) -> str:
    """The reason of the machine's condition `services`, or nothing if that is met."""
    states = service_states(machine)
    required = ("kubelet", "etcd", "trustd") if machine.is_controlplane else ("kubelet",)
    unhealthy = [f"{name} not healthy" for name, service in states.items() if service == Service("Running", False)]
    missing = [f"{name} not running" for name in required if name not in states or states[name].state != "Running"]
    return ", ".join([*unhealthy, *missing])


def health_message(machine: Machine, name: str) -> str:
    """What the service's failing health check last said."""
    if service_states(machine)[name].healthy is not False:
        return ""
    if name == "kubelet":
        return KUBELET_STARTING if machine.boot.kubelet_is_broken else KUBELET_SILENT
    is_learner = machine.etcd and machine.etcd.responds and machine.etcd.learner
    return "etcdserver: rpc not supported for learner" if is_learner else "context deadline exceeded"


def service_events(machine: Machine, name: str) -> list[ServiceEvent]:
    """Oldest first."""
    boot, service = machine.boot, service_states(machine)[name]
    start = boot.kubelet_started if name == "kubelet" else boot.began
    events = [ServiceEvent(start, "Starting", "Starting service")]

    def add(state: str, message: str, moment: float = start) -> None:
        events.append(ServiceEvent(max(moment, start), state, message))

    if name in CONDITIONS:
        add("Waiting", f"Waiting for {CONDITIONS[name]}")
        if not boot.has_synced_time:
            add("Waiting", "Waiting for time sync")
            return events
    add("Preparing", "Running pre state")
    if service.state == "Failed":
        add("Failed", JOIN_FAILED if machine.in_cluster else NOBODY_TO_JOIN)
    if service.state in ("Preparing", "Failed"):
        return events
    add("Preparing", "Creating service runner")
    add("Running", _started(name))
    if name == "kubelet":
        add("Running", f"Health check failed: {KUBELET_STARTING}")
    if service.state == "Waiting":
        add("Waiting", f"Error running Containerd({name}), going to restart forever: {_exit(name)}")
    elif service.state == "Finished":
        add("Finished", "Service finished successfully", boot.etcd_health_changed)
    elif service.healthy:
        add("Running", "Health check successful", boot.etcd_health_changed if name == "etcd" else start)
    elif service.healthy is False:
        if name == "kubelet" or boot.etcd_was_healthy:
            add("Running", "Health check successful")
        since = boot.etcd_health_changed if name == "etcd" else machine.fault_began.get("kubelet-down", start)
        add("Running", f"Health check failed: {health_message(machine, name)}", since)
    return events


def _exit(name: str) -> str:
    """Talos quotes the last line of the service's log."""
    last = {"msg": "command failed", "err": INVALID_CONFIGURATION} if name == "kubelet" else {"msg": "server error"}
    line = json.dumps(last, separators=(",", ":"))
    return f'task "{name}" failed: exit code 1 (last log {json.dumps(line)})'


def _started(name: str) -> str:
    if name in ("auditd", "machined", "syslogd"):
        return "Service started as goroutine"
    if name in ("containerd", "cri", "dashboard", "udevd"):
        program = {"cri": "/bin/containerd", "containerd": "/bin/containerd", "udevd": "/sbin/systemd-udevd"}
        return f'Process Process(["{program.get(name, "/sbin/dashboard")}"]) started with PID 1900'
    return f"Started task {name} (PID 2000) for container {name}"
