"""Talos's own view: the machine's stage, its services apart from etcd, and its diagnostics."""

from collections.abc import Iterator

from ...._base.commands import command
from ...._contracts.finding import Finding, Layer, layers
from ...._talos.tables import Service
from ...machines.boot_state import GOING_DOWN
from ..readings import NodeReading, Readings
from . import remedies
from .evidence import FAILED_PULL, kernel_line, last_words, said_by
from .remedies import TAKE_BACK, WAIT

# What fails with each service. The first two come first, since other services wait for them.
DEPENDANTS = {
    "containerd": layers(Layer.TALOS),
    "cri": layers(Layer.TALOS),
    "kubelet": layers(Layer.CONTROL_PLANE),
    "ext-iscsid": layers(Layer.STORAGE),
}
PULL_REMEDY = f"Check its registry mirror, its DNS and its credentials. {TAKE_BACK}"


def stage_findings(readings: Readings) -> Iterator[Finding]:
    """A machine that installs or goes down has no volumes or services to speak of."""
    for reading in readings.members:
        install = reading.spec("unattendedinstallstatuses")
        is_installing = reading.stage == "installing" or install.get("phase") not in (None, "installed")
        if not is_installing and reading.stage not in (*GOING_DOWN, "resetting"):
            continue
        errors = [
            *said_by(reading, install.get("error")),
            *kernel_line(reading, "retrying error|" + FAILED_PULL.pattern),
        ]
        stage = "installing" if is_installing else reading.stage
        code, cause = "machine-busy", f"the machine is {stage}"
        remedy = f"Wait for that to end, and run {command('diagnose')}. If it does not end, read its console."
        if is_installing and errors:
            code, cause = "install-failing", "its install keeps failing"
            remedy = "Check its install disk, and that it can pull its installer image. It tries again by itself."
        evidence = (*said_by(reading, f"its stage is {reading.stage}"), *errors)
        yield Finding(code, Layer.MACHINE, (reading.host,), cause, evidence, remedy, breaks=layers(Layer.SYSTEM))


def service_findings(readings: Readings) -> Iterator[Finding]:
    for reading in readings.members:
        sick = [each for each in reading.services.values() if not each.is_well and each.name != "etcd"]
        for service in sorted(sick, key=lambda each: each.name not in ("containerd", "cri")):
            yield _sick_service(readings, reading, service)
        for name, diagnostic in reading.resources.get("diagnostics", {}).items():
            evidence = tuple(said_by(reading, *(diagnostic.get("details") or ())))
            remedy = f"See https://talos.dev/diagnostic/{name}."
            if name == "kubelet-csr":
                remedy = f"Set talos_kubelet_serving_certs, and run {command('site')}, which approves the request."
            cause = f"Talos reports: {diagnostic['message']}"
            yield Finding(f"talos-{name}", Layer.TALOS, (reading.host,), cause, evidence, remedy)


def service_evidence(reading: NodeReading, name: str) -> list[str]:
    """While a service is being prepared, its log is that of the process before."""
    service = reading.services.get(name)
    is_preparing = service is not None and service.state == "Preparing"
    return [*said_by(reading, service), *([] if is_preparing else last_words(reading, name))]


def failed_pull(reading: NodeReading, service: Service) -> list[str]:
    """Return the evidence that a service waits for its image, if it does."""
    if FAILED_PULL.search(service.event):
        return said_by(reading, service)
    if service.state != "Preparing":
        return []
    return kernel_line(reading, rf"(?i)(?=.*{service.name})(?=.*(?:{FAILED_PULL.pattern}))")


def _sick_service(readings: Readings, reading: NodeReading, service: Service) -> Finding:
    subject = "its kubelet" if service.name == "kubelet" else f"its service {service.name}"
    code = "kubelet-down" if service.name == "kubelet" else "service-down"
    evidence = service_evidence(reading, service.name)
    remedy = remedies.take_back_or_reboot(readings, reading)
    if pull := failed_pull(reading, service):
        code, cause, evidence, remedy = "image-pull-failed", f"it cannot pull the image of {subject}", pull, PULL_REMEDY
    elif service.state == "Running":
        cause = f"{subject} fails its health check"
    elif "going to restart" in service.event:
        cause = f"{subject} keeps exiting"
    elif "extension service config" in service.event:
        cause = f"{subject} waits for its config"
        remedy = f"Add an ExtensionServiceConfig for it in a patch, and run {command('site')}."
    else:
        cause = f"{subject} is not running"
        if reading.stage == "booting" and service.state != "Failed":
            remedy = f"{WAIT} {TAKE_BACK}"
    breaks = DEPENDANTS.get(service.name, frozenset())
    return Finding(code, Layer.TALOS, (reading.host,), cause, tuple(evidence), remedy, breaks=breaks)


def unready_finding(readings: Readings, reading: NodeReading) -> Finding | None:
    """Return Talos's own verdict, for a machine of which no other rule has anything to say."""
    unmet = reading.unmet_conditions
    # Talos learns of its Node and its pods late, and those have been judged from fresher readings.
    if reading.registered or not readings.has_api:
        unmet.pop("nodeReady", None)
    if reading.stage == "running" and not unmet:
        return None
    evidence = tuple(said_by(reading, f"its stage is {reading.stage}", *unmet.values()))
    remedy = f"{WAIT} Otherwise {remedies.reboot(readings, reading)}."
    return Finding("talos-not-ready", Layer.NODE, (reading.host,), "Talos does not call it ready", evidence, remedy)
