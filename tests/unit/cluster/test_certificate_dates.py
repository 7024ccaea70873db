import _strptime
from datetime import UTC, datetime, timedelta

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._cluster.diagnosis.cluster.certificates import (
    Dated,
    certificate_findings,
    kubelet_findings,
)
from ansible_collections.bronze.talos.plugins.module_utils._cluster.expiry import Expiry, notice_for
from ansible_collections.bronze.talos.plugins.module_utils._cluster.kubelet_certificates.expiry import (
    YEAR,
    KubeletCertificate,
    kubelet_certificates,
    signing_duration,
)
from support.readings import healthy, ready

NOW = datetime(2029, 1, 15, 12, tzinfo=UTC)
MONTH = timedelta(days=30)


def dates(signed_for=MONTH, **files):
    rows = [{"NODE": "node", "NAME": name, "LASTMOD": time} for name, time in files.items()]
    found = kubelet_certificates(rows, {"node": "w1"}, signed_for, NOW)
    return {each.use: (f"{each.written.astimezone():%F}", each.lifetime) for each in found}


@pytest.mark.parametrize(
    ("printed", "day"),
    [("Jan  5 12:00:00", "2029-01-05"), ("Dec 24 12:00:00", "2028-12-24"), ("Feb 29 2028 12:00", "2028-02-29")],
)
def test_a_time_without_a_year_is_the_nearest_one(printed, day):
    link = "kubelet-client-current.pem -> /var/lib/kubelet/pki/kubelet-client-2028-01-01-00-00-00.pem"
    assert dates(**{link: printed}) == {"client": (day, MONTH)}


def test_a_self_signed_certificate_lasts_a_year_and_counts_before_a_signed_one_that_was_left():
    signed = {"kubelet-server-current.pem": "Mar  1 2027 12:00"}
    assert dates(**signed) == {"serving": ("2027-03-01", MONTH)}
    assert dates(**signed, **{"kubelet.crt": "Jan  5 12:00:00"}) == {"serving": ("2029-01-05", YEAR)}


@pytest.mark.parametrize(("flag", "duration"), [("--v=2", YEAR), ("--cluster-signing-duration=719h60m0s", MONTH)])
def test_the_controller_manager_says_how_long_a_signed_certificate_lasts(flag, duration):
    assert signing_duration([{"spec": {"containers": [{"command": ["manager", flag]}]}}]) == duration


@pytest.mark.parametrize(
    ("hours", "fields", "verdict"),
    [
        (24 * 31, {}, []),
        (24 * 29, {}, [("certificate-expiring", True)]),
        (-1, {}, [("certificate-expired", False)]),
        (-1, {"is_vital": False}, [("certificate-expired", True)]),
        (-1, {"remedy": ""}, []),
        (7, {"notice": notice_for(timedelta(hours=8))}, []),
        (0.5, {"notice": notice_for(timedelta(hours=8))}, [("certificate-expiring", True)]),
    ],
)
def test_only_an_expired_certificate_that_the_cluster_needs_is_more_than_a_warning(hours, fields, verdict):
    expiry = Expiry("CA", NOW + timedelta(hours=hours), **{"remedy": "Renew it.", **fields})
    assert [(each.code, each.is_warning) for each in certificate_findings(Dated(NOW, [expiry]), None)] == verdict


def test_the_months_are_english_in_any_locale(monkeypatch):
    """A machine need have no other locale installed, so this gives strptime the names of one."""
    french = _strptime.LocaleTime()
    french.a_month = ["", *"janv. févr. mars avril mai juin juil. août sept. oct. nov. déc.".split()]
    monkeypatch.setattr(_strptime, "_TimeRE_cache", _strptime.TimeRE(french))
    monkeypatch.setattr(_strptime, "_regex_cache", {})
    found = dates(**{"kubelet.crt": "Dec 24 12:00:00", "kubelet-client-current.pem": "May  1 2028 12:00"})
    assert found == {"client": ("2028-05-01", MONTH), "serving": ("2028-12-24", YEAR)}


def test_without_a_controller_manager_to_ask_only_a_self_signed_certificate_has_a_date():
    signed = dict.fromkeys(("kubelet-client-current.pem", "kubelet-server-current.pem"), "Mar  1 2027 12:00")
    assert dates(signing_duration([]), **signed) == {}
    assert dates(signing_duration([]), **signed, **{"kubelet.crt": "Jan  5 12:00:00"}).keys() == {"serving"}


@pytest.mark.parametrize(
    ("use", "is_self_signed", "node_is_ready", "verdict"),
    [
        ("client", False, "True", ("certificate-expiring", True)),
        ("client", False, "Unknown", ("certificate-expired", False)),
        ("serving", False, "True", ("certificate-expiring", True)),
        ("serving", True, "True", ("certificate-expired", False)),
    ],
)
def test_a_signing_duration_that_was_shortened_fails_no_working_kubelet(use, is_self_signed, node_is_ready, verdict):
    readings = healthy()
    readings.nodes["w1"].registered["status"] = ready(node_is_ready)
    certificate = KubeletCertificate("w1", use, NOW - 2 * MONTH, MONTH, is_self_signed)
    [finding] = kubelet_findings(Dated(NOW, [certificate]), readings)
    assert (finding.code, finding.is_warning) == verdict
