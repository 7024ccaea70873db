"""The metrics that status knows: health, certificates, etcd's size, the newest snapshot and the pause."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime

from ...._cluster.diagnosis.cluster.certificates import CERTIFICATES, KUBELET_CERTIFICATES
from ...._cluster.diagnosis.diagnose import Diagnosis
from ...._cluster.expiry import notice_for
from ...._cluster.metrics.catalog import Metric
from ...._cluster.metrics.runs import set_last_backup, set_run
from ...._cluster.metrics.samples import ClusterSamples
from ...._cluster.record.pause import Pause
from .certificates import first_to_expire
from .report import Status

ETCD = {"size": Metric.ETCD_SIZE_BYTES, "in_use": Metric.ETCD_IN_USE_BYTES, "quota": Metric.ETCD_QUOTA_BYTES}


def status_metrics(status: Status | None, samples: ClusterSamples, *, is_brief: bool) -> None:
    """A brief status is the end of another playbook, and does not count as a run of status."""
    if status and not status.is_whole and not status.problems:
        # The nodes that --limit has left out may be unhealthy.
        return
    samples.set(Metric.HEALTHY, status is not None and not status.problems)
    if status and not status.is_whole:
        return
    samples.remove(Metric.FINDINGS, *ETCD.values())
    if status:
        _set_readings(samples, status)
    if not is_brief:
        set_run(samples, "status", "succeeded" if status else "failed")


def _set_readings(samples: ClusterSamples, status: Status) -> None:
    findings = Counter((each["code"], each["severity"]) for each in status.result["findings"])
    for (code, severity), count in findings.items():
        samples.set(Metric.FINDINGS, count, code=code, severity=severity)
    for member in status.result["etcd"]:
        for key, metric in ETCD.items():
            if member[key] is not None:
                samples.set(metric, member[key], member=member["member"])
    if (snapshot := status.result["snapshot"])["state"] != "unknown":
        set_last_backup(samples, snapshot["taken"] and datetime.fromisoformat(snapshot["taken"]))
    if record := status.diagnosis.readings.record:
        samples.set(Metric.PAUSED, Pause.of(record) is not None)
    _set_certificates(samples, status.diagnosis)


def _set_certificates(samples: ClusterSamples, diagnosis: Diagnosis) -> None:
    # Certificates also expire while their cluster cannot be read, so their last known dates stay.
    if diagnosis.readings.has_api and not {CERTIFICATES.subject, KUBELET_CERTIFICATES.subject} & set(diagnosis.unread):
        samples.remove(Metric.CERTIFICATE_EXPIRY_TIMESTAMP_SECONDS, Metric.CERTIFICATE_RENEWAL_TIMESTAMP_SECONDS)
    for name, expires, renewal in _certificates(diagnosis):
        samples.set(Metric.CERTIFICATE_EXPIRY_TIMESTAMP_SECONDS, expires, certificate=name)
        if renewal:
            samples.set(Metric.CERTIFICATE_RENEWAL_TIMESTAMP_SECONDS, renewal, certificate=name)


def _certificates(diagnosis: Diagnosis) -> Iterator[tuple[str, datetime, datetime | None]]:
    """One that is meant to expire has no renewal. Of the kubelets' certificates, the first of each kind counts."""
    if listed := diagnosis.source_readings.get(CERTIFICATES.subject):
        for each in listed.certificates:
            yield each.name, each.expires, each.expires - each.notice if each.remedy else None
    if kubelets := diagnosis.source_readings.get(KUBELET_CERTIFICATES.subject):
        for first in first_to_expire(kubelets.certificates):
            yield f"kubelet {first.use}", first.expires, first.expires - notice_for(first.lifetime)
