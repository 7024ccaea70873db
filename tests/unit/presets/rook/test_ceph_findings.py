from datetime import UTC, datetime, timedelta

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._presets.rook.health import findings
from ansible_collections.bronze.talos.plugins.module_utils._presets.rook.observed import Ceph, Daemon

NOW = datetime(2026, 1, 1, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("codes", "is_osd_ready", "minutes_old", "ignored", "expected"),
    [
        ([], True, 1, [], []),
        (["OSD_NEARFULL"], True, 1, [], ["ceph-unhealthy"]),
        (["OSD_NEARFULL"], True, 1, ["OSD_NEARFULL"], []),
        ([], True, 60, [], ["ceph-health-outdated"]),
        (["OSD_DOWN", "PG_DEGRADED"], False, 1, [], ["ceph-daemon-down"]),
        (["OSD_DOWN", "PG_AVAILABILITY"], False, 1, [], ["ceph-daemon-down", "ceph-unhealthy"]),
        (["OSD_DOWN"], False, 1, ["OSD_DOWN"], []),
        (["OSD_DOWN", "PG_DEGRADED"], False, 1, ["OSD_DOWN"], ["ceph-unhealthy"]),
    ],
)
def test_cephs_health_is_a_problem_unless_a_daemon_explains_it_or_the_user_accepts_it(
    codes, is_osd_ready, minutes_old, ignored, expected
):
    status = {
        "health": "HEALTH_WARN" if codes else "HEALTH_OK",
        "details": {code: {"message": "so it is"} for code in codes},
        "lastChecked": (NOW - timedelta(minutes=minutes_old)).isoformat(),
    }
    ceph = Ceph("rook-ceph/x", status, [Daemon("osd", "0", "w1", is_ready=is_osd_ready)])
    found = list(findings(ceph, ignored, NOW))
    assert [each.code for each in found] == expected
    assert not any(each.is_warning for each in found)
