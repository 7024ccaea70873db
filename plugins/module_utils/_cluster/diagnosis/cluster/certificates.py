"""Certificates that have expired, or that are near their end."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Generic, TypeVar

from ...._base import clock
from ...._base.commands import HOST, command
from ...._base.workloads import is_ready
from ...._clients.kubernetes import POD
from ...._contracts.finding import Finding, Layer, layers
from ...expiry import Expiry, notice_for, read_expiries
from ...kubelet_certificates.approval import KUBELET_PKI
from ...kubelet_certificates.expiry import KubeletCertificate, kubelet_certificates, signing_duration
from ...readiness import SYSTEM
from ...session import Session
from ..readings import NodeReading, Readings
from ..source import Source

T = TypeVar("T")


@dataclass(frozen=True)
class Dated(Generic[T]):
    now: datetime
    certificates: Sequence[T]


def read_certificates(session: Session, readings: Readings) -> Dated[Expiry]:
    return Dated(clock.now(), read_expiries(session, ask_kubernetes=readings.has_api))


def certificate_findings(dated: Dated[Expiry], readings: Readings) -> Iterator[Finding]:
    for each in dated.certificates:
        if each.remedy and each.expires - dated.now < each.notice:
            finding = _finding(f"the {each.name}", each.expires, dated.now, each.remedy)
            yield replace(finding, is_warning=finding.is_warning or not each.is_vital)


def read_kubelets(session: Session, readings: Readings) -> Dated[KubeletCertificate]:
    now, members = clock.now(), [reading for reading in readings.nodes.values() if reading.is_member]
    via = next((reading.probe.address for reading in members if reading.node.is_controlplane), None)
    if via is None:
        return Dated(now, [])
    hosts = {session.transport.locate(reading.probe.address): reading.host for reading in members}
    rows = session.talos.list_on_many(via, list(hosts), KUBELET_PKI)
    signers = session.kubernetes.find(POD, SYSTEM, labels="k8s-app=kube-controller-manager") if readings.has_api else []
    return Dated(now, list(kubelet_certificates(rows, hosts, signing_duration(signers), now)))


def kubelet_findings(dated: Dated[KubeletCertificate], readings: Readings) -> Iterator[Finding]:
    for each in dated.certificates:
        if each.expires - dated.now >= notice_for(each.lifetime):
            continue
        reading = readings.nodes[each.host]
        finding = _finding(f"its kubelet's {each.use} certificate", each.expires, dated.now, _remedy(each, reading))
        finding = replace(finding, hosts=(each.host,), evidence=(f"it was written on {each.written:%Y-%m-%d}",))
        if finding.is_warning or each.is_self_signed:
            yield finding
        elif each.use == "client" and reading.registered and not is_ready(reading.registered):
            yield replace(finding, layer=Layer.KUBELET, breaks=layers(Layer.KUBELET))
        else:
            # It may have been signed under a longer duration than today's, so its date alone proves nothing.
            # Talos itself reports a kubelet that is left without a serving certificate.
            cause = f"its kubelet's {each.use} certificate is older than the cluster-signing-duration"
            remedy = f"If that was longer on {each.written:%Y-%m-%d}, it may still be valid. {finding.remedy}"
            yield replace(finding, code="certificate-expiring", cause=cause, remedy=remedy, is_warning=True)


def _remedy(certificate: KubeletCertificate, reading: NodeReading) -> str:
    if certificate.is_self_signed:
        # `talosctl service kubelet restart` bypasses the controller that deletes the old one.
        return f"The kubelet makes a new one at a reboot or a kubelet upgrade. Run {command('reboot', HOST)}."
    if certificate.use == "serving":
        return f"Run {command('site')}, which approves the kubelet's request for a new one."
    return f"Read why the kubelet has not renewed it, in `talosctl -n {reading.probe.address} logs kubelet`."


def _finding(subject: str, expires: datetime, now: datetime, remedy: str) -> Finding:
    when = f"{expires:%Y-%m-%d}" if abs(expires - now).days >= 2 else f"{expires:%Y-%m-%d %H:%M} UTC"
    if expires <= now:
        return Finding("certificate-expired", Layer.CERTIFICATES, (), f"{subject} has expired ({when})", remedy=remedy)
    cause = f"{subject} is valid only until {when}"
    return Finding("certificate-expiring", Layer.CERTIFICATES, (), cause, remedy=remedy, is_warning=True)


CERTIFICATES = Source("the certificates", read_certificates, certificate_findings, needs_api=False)
KUBELET_CERTIFICATES = Source("the kubelets' certificates", read_kubelets, kubelet_findings, needs_api=False)
