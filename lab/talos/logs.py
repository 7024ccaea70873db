"""What Talos's services and the pods have logged. Healthy ones log errors too, as real ones do at every start."""

from __future__ import annotations

import json
from typing import NamedTuple

from lab import clock
from lab.talos.machine import Machine
from lab.talos.pods import API_SERVER, Container, denied_flag
from lab.talos.services import CONDITIONS, INVALID_CONFIGURATION, service_states

CONTROLLERS = "controller-runtime"
COLOURS = {"DEBUG": 35, "INFO": 34, "WARN": 33, "ERROR": 31}
PODS_UNREAD = 'error refreshing pod status: error fetching pod status: Get "https://127.0.0.1:10250/pods/?timeout=30s"'
TIME_SERVER = "time.cloudflare.com"
COMPACT = (",", ":")


class Entry(NamedTuple):
    # On the lab's monotonic clock.
    moment: float
    level: str
    text: str


def service_log(machine: Machine, name: str) -> list[str] | None:
    """None if nothing has written such a log in this boot."""
    if name == CONTROLLERS:
        return [
            f"{_iso(machine, moment)} \x1b[{COLOURS[level]}m{level}\x1b[0m {text}"
            for moment, level, text in controller_entries(machine)
        ]
    service = service_states(machine).get(name)
    waits_for_time = name in CONDITIONS and not machine.boot.has_synced_time
    if not service or service.state in ("Preparing", "Failed") or waits_for_time:
        return None
    if name == "etcd":
        return _etcd(machine)
    if name == "kubelet":
        return _kubelet(machine)
    started = f"{machine.time_at(machine.boot.began):%Y/%m/%d %H:%M:%S.%f}"
    if name in ("apid", "machined"):
        return [f"{started} log.go:94: OK [/machine.MachineService/Version] 1.2ms unary Success"]
    if name in ("containerd", "cri"):
        return [json.dumps({"level": "info", "msg": "containerd successfully booted", "time": _iso(machine, 0)})]
    return []


def controller_entries(machine: Machine) -> list[Entry]:
    boot, now = machine.boot, clock.monotonic()

    def entry(moment: float, level: str, message: str, controller: str, **fields: str) -> Entry:
        context = {"component": CONTROLLERS, "controller": controller, **fields}
        return Entry(moment, level, f"{message} {json.dumps(context)}")

    def failed(moment: float, controller: str, error: str) -> Entry:
        return entry(moment, "ERROR", "controller failed", controller, error=error)

    def time_query_failed(moment: float, error: str) -> Entry:
        if machine.minor >= 14:
            return entry(moment, "ERROR", "time query error", "time.SyncController", server=TIME_SERVER, error=error)
        message = f'time query error with server "{TIME_SERVER}"'
        return entry(moment, "ERROR", message, "time.SyncController", error=error)

    entries = [
        entry(boot.began, "DEBUG", "controller starting", "runtime.MachineStatusController"),
        time_query_failed(boot.began, "dial udp: connect: network is unreachable"),
    ]
    for volume in machine.provisioned:
        outcome = (
            {"phase": "waiting -> failed", "error": volume.error} if volume.error else {"phase": "located -> ready"}
        )
        manager = "block.VolumeManagerController"
        entries.append(entry(boot.began, "INFO", "volume status", manager, volume=volume.label, **outcome))
    if machine.booted:
        refused = "dial tcp 127.0.0.1:7445: connect: connection refused"
        entries.append(failed(boot.began, "k8s.NodeApplyController", f"error getting node: {refused}"))
    if machine.booted and machine.is_controlplane:
        refused = "dial tcp 127.0.0.1:10250: connect: connection refused"
        moment = now if boot.kubelet_is_broken else boot.kubelet_started
        entries.append(failed(moment, "k8s.KubeletStaticPodController", f"{PODS_UNREAD}: {refused}"))
    if machine.slots and machine.slots.dropped_fallback_in_this_boot:
        entries.append(entry(boot.began, "INFO", "removing fallback entry", "runtime.DropUpgradeFallbackController"))
    if flag := denied_flag(machine):
        entries.append(failed(now, "k8s.ControlPlaneStaticPodController", f'extra arg "{flag}" is not allowed'))
    if "no-time-server" in machine.faults:
        entries.append(time_query_failed(now, f"read udp {machine.address}:41123: i/o timeout"))
    if "no-pod-status" in machine.faults and machine.booted and machine.is_controlplane:
        error = f"{PODS_UNREAD}: remote error: tls: internal error"
        entries.append(failed(now, "k8s.KubeletStaticPodController", error))
    return sorted(entries, key=lambda each: each.moment)


def _etcd(machine: Machine) -> list[str]:
    member, began, now = machine.etcd, machine.boot.began, clock.monotonic()

    def line(moment: float, level: str, message: str, **fields: str) -> str:
        return json.dumps({"level": level, "ts": _iso(machine, moment), "msg": message, **fields}, separators=COMPACT)

    lines = [
        line(began, "info", "starting etcd server"),
        line(began, "warn", "apply request took too long", took="104.2ms", **{"expected-duration": "100ms"}),
    ]
    if not member:
        return [*lines, line(machine.boot.etcd_health_changed, "info", "closed etcd server")]
    if member not in member.ring.members:
        return [
            *lines,
            line(now, "warn", "server error", error="the member has been permanently removed from the cluster"),
        ]
    if not member.running:
        return [*lines, line(now, "fatal", "failed to verify flags", error="flag provided but not defined")]
    if "etcd-unhealthy" in machine.faults:
        return [*lines, line(now, "warn", "slow fdatasync", took="31.4s", **{"expected-duration": "1s"})]
    for other in member.ring.members:
        if other is not member and not other.running:
            peer = {"remote-peer-id": f"{other.id:x}", "error": f"dial tcp {other.address}:2380: i/o timeout"}
            lines.append(line(now, "warn", "prober detected unhealthy status", **peer))
    if not member.ring.has_quorum:
        lines.append(line(now, "info", f"{member.id:x} is starting a new election at term {member.ring.term}"))
    if "etcd-alarm" in machine.faults:
        lines.append(line(machine.fault_began.get("etcd-alarm", now), "warn", "alarm raised", alarm="NOSPACE"))
    return lines


def _kubelet(machine: Machine) -> list[str]:
    started, now = machine.boot.kubelet_started, clock.monotonic()

    def line(moment: float, message: str, **fields: object) -> str:
        return json.dumps(
            {"ts": machine.time_at(moment).timestamp() * 1000, "msg": message, **fields}, separators=COMPACT
        )

    if machine.boot.kubelet_is_broken:
        return [line(now, "command failed", err=INVALID_CONFIGURATION)]
    no_network = "NetworkReady=false reason:NetworkPluginNotReady message:Network plugin returns error"
    lines = [
        line(started, "Started kubelet", v=0),
        line(started, "Image garbage collection failed once", err="invalid capacity 0 on image filesystem"),
        line(started, "Container runtime network not ready", networkReady=f"{no_network}: cni plugin not initialized"),
    ]
    if "full-disk" in machine.faults:
        lines.append(line(now, "Eviction manager: attempting to reclaim", resourceName="ephemeral-storage", v=0))
    if "no-pod-status" in machine.faults:
        error = "http: TLS handshake error from 127.0.0.1:51234: no serving certificate available for the kubelet"
        lines.append(line(now, error, v=0))
    return lines


def container_log(machine: Machine, container: Container) -> list[str]:
    """Talos serves the runtime's file as it is, so each line begins with the time, the stream and a flag."""
    began, now = machine.boot.began, clock.monotonic()

    def klog(moment: float, level: str, text: str) -> tuple[float, str]:
        return moment, f"{level}{machine.time_at(moment):%m%d %H:%M:%S.%f}       1 {text}"

    said = [klog(began, "I", f'main.go:1] "Starting" name="{container.name}"')]
    if container.crash:
        said = [(now, container.crash)]
    elif container.name == API_SERVER:
        said.append(klog(began, "E", 'controller.go:97] "Error removing old endpoints from kubernetes service"'))
        if not (machine.etcd and machine.etcd.healthy):
            said.append(klog(now, "I", "healthz.go:280] etcd,etcd-readiness check failed: readyz"))
            said.append((now, "[-]etcd failed: error getting data from etcd: context deadline exceeded"))
    elif container.name in ("kube-controller-manager", "kube-scheduler"):
        said.append(klog(began, "E", "leaderelection.go:448] error retrieving resource lock: connection refused"))
    return [f"{machine.time_at(moment):%Y-%m-%dT%H:%M:%S.%f}000Z stderr F {text}" for moment, text in said]


def _iso(machine: Machine, moment: float) -> str:
    time = machine.time_at(max(moment, machine.boot.began))
    return f"{time:%Y-%m-%dT%H:%M:%S}.{time.microsecond // 1000:03d}Z"
