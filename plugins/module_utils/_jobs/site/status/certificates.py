"""The table of a cluster's certificates."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from ...._base.certificates import timestamp
from ...._cluster.diagnosis.cluster.certificates import CERTIFICATES, KUBELET_CERTIFICATES
from ...._cluster.diagnosis.diagnose import Diagnosis
from ...._cluster.kubelet_certificates.expiry import KubeletCertificate
from .text import hours_or_days

HEADINGS = {"name": "CERTIFICATE", "expires": "EXPIRES", "left": "LEFT"}


def certificate_rows(diagnosis: Diagnosis, now: datetime) -> list[dict[str, Any]]:
    """Of the kubelets' certificates, only the first of each kind to expire has a row."""
    dates = []
    if listed := diagnosis.source_readings.get(CERTIFICATES.subject):
        dates += [(each.name, each.expires) for each in listed.certificates]
    if kubelets := diagnosis.source_readings.get(KUBELET_CERTIFICATES.subject):
        for first in first_to_expire(kubelets.certificates):
            dates.append((f"kubelet {first.use} ({first.host})", first.expires))
    return [{"name": name, "expires": timestamp(expires), "left": _left(expires, now)} for name, expires in dates]


def first_to_expire(certificates: Sequence[KubeletCertificate]) -> Iterator[KubeletCertificate]:
    """Yield one client certificate and one serving certificate."""
    for use in ("client", "serving"):
        if alike := [each for each in certificates if each.use == use]:
            yield min(alike, key=lambda each: each.expires)


def _left(expires: datetime, now: datetime) -> str:
    return hours_or_days(expires - now) if expires > now else "expired"
