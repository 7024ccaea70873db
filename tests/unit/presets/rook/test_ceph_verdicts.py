import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._cluster.disruption.judging import Question
from ansible_collections.bronze.talos.plugins.module_utils._presets.rook import observed, verdicts
from ansible_collections.bronze.talos.plugins.module_utils._presets.rook.observed import Ceph, Daemon

NOW = datetime(2026, 1, 1, 12, tzinfo=UTC)
STOPPED = {"is_ready": False, "is_running": False}


def ceph(*codes, monitors="abc", domains="abc", age=1, changed=None, **fields):
    """Nodes a, b, c and so on have the monitor of their name and two OSDs. `changed` is by daemon."""
    daemons = [Daemon("mon", node, node) for node in monitors]
    daemons += [
        Daemon("osd", f"{node}{number}", node, domain=domain)
        for node, domain in zip("abcde", domains, strict=False)
        for number in (0, 1)
    ]
    status = {
        "health": "HEALTH_WARN" if codes else "HEALTH_OK",
        "details": {code: {"message": "so it is"} for code in codes},
        "lastChecked": (NOW - timedelta(minutes=age)).isoformat(),
    }
    return Ceph("x", status, [replace(each, **(changed or {}).get(each.identity, {})) for each in daemons], **fields)


def judged(cluster, ignored=(), name="a", **question):
    found = verdicts.findings(cluster, Question(name, **question), ignored, NOW)
    return " ".join(f"{'refused' if each.is_lasting else 'waits'}: {each.problem}" for each in found)


@pytest.mark.parametrize(
    ("cluster", "words"),
    [
        (ceph("PG_DEGRADED"), "waits.*PG_DEGRADED"),
        (ceph(age=11), "waits.*its health dates from"),
        (ceph(changed={"b0": {"changed": NOW}}), "waits.*its health dates from"),
        (replace(ceph(), status={}), "waits.*dates from no time"),
        (ceph(changed={"b0": STOPPED}), "waits.*osd.b0 is on b, and is not ready"),
        (ceph(changed={"b": STOPPED}), "waits.*mon.b is on b, and is not ready"),
        (ceph(draining_domain="b"), "waits.*the data of b"),
        (ceph("OSD_DOWN", "PG_AVAILABILITY", changed={"a0": STOPPED}), r"waits.*WARN: PG_AVAILABILITY \(so it is\)\."),
        (ceph(monitors="ab"), "refused.*1 of 2 monitors.*downtime"),
        (ceph(domains="zzz"), "refused.*all its OSDs.*downtime"),
        (ceph(fragile_pools=["CephBlockPool one"]), "refused.*CephBlockPool one may have every copy"),
    ],
)
def test_what_holds_a_storage_node_back_and_no_other(cluster, words):
    assert re.search(words, judged(cluster))
    assert judged(cluster, name="client") == ""


def test_a_node_may_go_on_whose_own_absence_explains_the_warnings():
    half_drained = ceph("OSD_DOWN", "PG_DEGRADED", "MON_DOWN", changed={"a0": STOPPED, "a": STOPPED})
    assert judged(replace(half_drained, draining_domain="a"), cordoned={"a"}) == ""
    assert judged(ceph("PG_AVAILABILITY", age=60, changed=dict.fromkeys(("a", "a0", "a1"), STOPPED))) == ""


def test_an_osd_that_has_crashed_does_not_hide_another_nodes_recovery():
    assert "PG_DEGRADED" in judged(ceph("OSD_DOWN", "PG_DEGRADED", changed={"a0": STOPPED}))
    back = ceph("OSD_DOWN", "PG_DEGRADED", changed={"a0": STOPPED, "a1": STOPPED})
    assert "PG_DEGRADED" in " ".join(verdicts.recovery_blockers(back, "a", ["OSD_DOWN"], NOW))


def test_a_turn_is_refused_under_a_cordon_that_would_keep_the_daemons_down():
    assert "Uncordon it first" in judged(ceph(), cordoned_by_hand={"a"}, returns=True)
    assert judged(ceph(), cordoned_by_hand={"a"}) == ""


def test_a_node_that_is_out_of_service_counts_as_down_before_its_pods_are():
    assert judged(ceph(), away={"b"}).startswith("waits")
    assert judged(ceph(), away={"b"}, staying_away={"b"}).startswith("refused")
    assert judged(ceph("MON_DOWN", "OSD_DOWN", monitors="abcde", domains="xxyyz"), away={"b"}) == ""


def test_consent_and_ignored_codes_excuse_only_what_they_name():
    assert judged(ceph(monitors="a", domains="a"), allows_downtime=True) == ""
    assert "PG_DEGRADED" in judged(ceph("PG_DEGRADED"), allows_downtime=True)
    assert judged(ceph("OSD_DOWN", changed={"b0": STOPPED}), ["OSD_DOWN"]) == ""
    assert "PG_DEGRADED" in judged(ceph("OSD_DOWN", "PG_DEGRADED", changed={"b0": STOPPED}), ["OSD_DOWN"])


def test_a_pinned_daemon_forbids_a_removal_even_when_it_is_dead():
    assert "refused" in judged(ceph(changed=dict.fromkeys(("a", "a0", "a1"), STOPPED)), for_good=True)
    assert judged(ceph(changed={name: {"is_pinned": False} for name in ("a", "a0", "a1")}), for_good=True) == ""


def test_a_node_is_back_once_its_daemons_are_ready_and_newer_health_is_good():
    def blockers(cluster):
        return " ".join(verdicts.recovery_blockers(cluster, "a", (), NOW))

    assert "osd.a0 of" in blockers(ceph(changed={"a0": STOPPED}))
    assert "dates from" in blockers(ceph(changed={"a0": {"changed": NOW}}))
    assert "PG_DEGRADED" in blockers(ceph("PG_DEGRADED"))
    assert blockers(ceph("PG_DEGRADED", "OSD_DOWN", changed={"b0": STOPPED})) == blockers(ceph()) == ""


def test_the_lowest_level_of_any_pool_is_the_failure_domain():
    racks, zones = ({"failureDomain": level, "replicated": {"size": 3}} for level in ("rack", "zone"))
    filesystem = {"spec": {"metadataPool": zones, "dataPools": [racks]}}
    assert observed.guarded_level(list(observed.pool_specs(filesystem))) == "rack"
    assert observed.guarded_level([zones, {"replicated": {"size": 3}}]) == "host"


def all_muted(*codes, severity="HEALTH_WARN"):
    """Ceph says HEALTH_OK then, whoever has set the mutes, and still lists the checks."""
    details = {code: {"message": "so it is", "severity": severity} for code in codes}
    return replace(ceph(), status=ceph().status | {"details": details})


def test_warnings_about_the_type_of_keys_hold_no_node_back_even_unmuted():
    assert judged(ceph("AUTH_INSECURE_CLIENT_KEY_TYPE", "AUTH_INSECURE_ROTATING_SERVICE_KEY_TYPE")) == ""


def test_a_muted_check_stays_excused_while_the_nodes_own_absence_spoils_the_health():
    half_drained = ceph("OSD_DOWN", "RECENT_CRASH", changed={"a0": STOPPED})
    assert "RECENT_CRASH" in judged(half_drained)
    assert judged(replace(half_drained, mutes=["RECENT_CRASH"])) == ""
    assert judged(all_muted("RECENT_CRASH", "PG_NOT_DEEP_SCRUBBED")) == ""
    assert judged(all_muted("AUTH_INSECURE_SERVICE_TICKETS", severity="HEALTH_ERR")) == ""


@pytest.mark.parametrize(
    ("cluster", "code"),
    [
        (all_muted("PG_DEGRADED"), "PG_DEGRADED"),
        (all_muted("OSD_FULL", severity="HEALTH_ERR"), "OSD_FULL"),
        (ceph("OSD_HOST_DOWN", mutes=["OSD_HOST_DOWN"]), "OSD_HOST_DOWN"),
    ],
)
def test_no_mute_excuses_a_risk_to_data_and_only_the_inventory_can(cluster, code):
    assert f"A mute does not excuse {code}" in judged(cluster)
    assert code in " ".join(verdicts.recovery_blockers(cluster, "a", (), NOW))
    assert judged(cluster, [code]) == ""
