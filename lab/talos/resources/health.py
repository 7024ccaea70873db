"""The resources that say whether a machine is well."""

from __future__ import annotations

from typing import Any

from lab import clock
from lab.kube.config import Config as KubeConfig
from lab.kube.kubelet.serving import CERTIFICATE
from lab.talos import pods
from lab.talos.call import Call
from lab.talos.resources.types import Specs, resource
from lab.talos.services import service_states

# Talos shows a diagnostic once its check has failed for this long.
DIAGNOSTIC_SECONDS = 30


@resource("Services.v1alpha1.talos.dev", "runtime", "running", "healthy", "unknown", extra_aliases=("svc",))
def services(call: Call) -> Specs:
    # Talos publishes a service only while it runs.
    return {
        name: {"running": True, "healthy": bool(healthy), "unknown": healthy is None}
        for name, (state, healthy) in service_states(call.machine).items()
        if state == "Running"
    }


@resource("MachineStatuses.runtime.talos.dev", "runtime", "stage", "status.ready")
def machine_status(call: Call) -> Specs:
    unmet = call.site.unmet_conditions(call.machine)
    return {"machine": {"stage": call.machine.stage, "status": {"ready": not unmet, "unmetConditions": unmet}}}


@resource("TimeStatuses.v1alpha1.talos.dev", "runtime", "synced")
def time_status(call: Call) -> Specs:
    """A clock that was synced once in a boot stays so, even if its server is lost."""
    spec: dict[str, Any] = {"synced": call.machine.is_time_synced, "epoch": 0, "syncDisabled": False}
    if call.machine.minor >= 14:
        spec |= {"spikeDetected": False, "consecutiveSpikes": 0}
    return {"node": spec}


@resource("Diagnostics.runtime.talos.dev", "runtime", "message")
def diagnostics(call: Call) -> Specs:
    """Of Talos's two checks, only that for a serving certificate which nobody has approved."""
    machine = call.machine
    asks = machine.up and machine.kubelet_is_healthy and KubeConfig(machine.documents).rotates_serving_certificate
    if not asks or CERTIFICATE in call.site.kubernetes.folders.on(machine) or not call.site.gateway.endpoint_answers:
        return {}
    if clock.monotonic() - machine.kubelet_started < DIAGNOSTIC_SECONDS:
        return {}
    message = "kubelet server certificate rotation is enabled, but CSR is not approved"
    return {"kubelet-csr": {"message": message, "details": ["kubelet API error: remote error: tls: internal error"]}}


@resource("KubePrismStatuses.kubernetes.talos.dev", "k8s", "host", "healthy")
def kube_prism(call: Call) -> Specs:
    """It is healthy while any API server takes connections."""
    port = call.machine.config and KubeConfig(call.machine.documents).kube_prism_port
    if not port:
        return {}
    healthy = any(call.site.gateway.serves(each) for each in call.site.machines)
    return {"k8s-loadbalancer": {"host": f"127.0.0.1:{port}", "healthy": healthy}}


@resource("StaticPodStatuses.kubernetes.talos.dev", "k8s", "phase", extra_aliases=("podstatus",))
def static_pods(call: Call) -> Specs:
    if not call.machine.has_pod_statuses:
        return {}
    return {each.pod: _pod_status(call, each) for each in pods.static_containers(call.site, call.machine)}


def _pod_status(call: Call, container: pods.Container) -> dict[str, Any]:
    started = f"{call.machine.time_at(call.machine.boot.began):%Y-%m-%dT%H:%M:%SZ}"
    status: dict[str, Any] = {
        "name": container.name,
        "image": container.image,
        "containerID": f"containerd://{container.id}",
        "ready": container.is_ready,
        "restartCount": 0,
        "state": {"running": {"startedAt": started}},
        "lastState": {},
    }
    if container.crash or container.name != pods.API_SERVER:
        status["restartCount"] = 5 if container.crash else 1
        status["lastState"] = {"terminated": {"exitCode": 1, "reason": "Error"}}
    # A controller manager that exits only as it leads is running most of the time.
    if container.crash and not container.is_ready:
        message = f"back-off 2m40s restarting failed container={container.name}"
        status["state"] = {"waiting": {"reason": "CrashLoopBackOff", "message": message}}
    conditions = [{"type": "Ready", "status": str(container.is_ready)}]
    return {"phase": "Running", "conditions": conditions, "containerStatuses": [status]}
