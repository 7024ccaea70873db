"""The lines are in the formats of Talos 1.13."""

from datetime import timedelta

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._cluster.diagnosis.readers.logs import containers_of
from ansible_collections.bronze.talos.plugins.module_utils._cluster.diagnosis.rules.evidence import (
    LONGEST_LINE,
    last_words,
)
from ansible_collections.bronze.talos.plugins.module_utils._contracts.finding import Finding, Layer
from ansible_collections.bronze.talos.plugins.module_utils._talos.tables import parse_filesystems, parse_services
from support.readings import NOW, healthy_node


def pod_line(seconds_ago, text):
    return f"{NOW - timedelta(seconds=seconds_ago):%Y-%m-%dT%H:%M:%S}.123456789Z stderr F {text}"


def kubelet_line(seconds_ago, fields):
    return f'{{"ts":{(NOW.timestamp() - seconds_ago) * 1000:.3f},"caller":"cli/run.go:72",{fields}}}'


def quoted(*lines):
    reading = healthy_node("w1", 1)
    reading.logs["it"] = list(lines)
    return [line.removeprefix("w1: the last ") for line in last_words(reading, "it")]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (
            [pod_line(900, "Error: unknown flag: --nope"), pod_line(1, "E0102 1 run.go:72] closing")],
            ["error of it, 15 min ago: Error: unknown flag: --nope"],
        ),
        (
            [kubelet_line(5, '"msg":"Unable to register","err":"EOF"'), kubelet_line(1, '"msg":"Fine","v":0')],
            ["error of it, 5 s ago: Unable to register (err=EOF)"],
        ),
        (
            [pod_line(900, "E0102 1 start.go:1] not yet"), pod_line(3, "I0102 serving")],
            ["line of it, 3 s ago: I0102 serving"],
        ),
        ([kubelet_line(5, '"msg":"Container runtime network not ready","err":"no CNI"')], []),
        (['{"broken', "[1]"], ["line of it: [1]"]),
        (["2027-13-45T99:99:99 failed"], ["error of it: 2027-13-45T99:99:99 failed"]),
        ([], []),
    ],
)
def test_a_fatal_error_is_quoted_before_a_recent_one_and_an_old_or_harmless_one_never(lines, expected):
    assert quoted(*lines) == expected


def test_a_long_line_keeps_its_end_where_go_puts_the_reason():
    (line,) = quoted(f"failed to run: {'wrapped: ' * 200}no space left on device")
    assert line.startswith("error of it: failed to run")
    assert line.endswith("no space left on device")
    assert len(line) < LONGEST_LINE + 30


@pytest.mark.parametrize(
    "line",
    [
        kubelet_line(1, '"msg":"Unhandled Error","err":"&Container{Env:[{Name:DSN,Value:MARKER}]} start failed: no"'),
        'fetch failed: Get "https://bucket.test/blob?X-Amz-Signature=MARKER": EOF',
        'failed to parse {"username":"me","password":"MARKER"}',
        r'error="bad config {\"identityToken\": \"MARKER\"}"',
        "failed with {Username:me Password:MARKER}",
        "request failed with Bearer MARKER-and-more",
        'Error: invalid argument "MARKER" for "--client-secret" flag',
        f"failed: {'a ' * 200}token={'b' * 200}MARKER",
    ],
)
def test_a_secret_that_the_run_does_not_know_is_masked_by_its_form(line):
    (shown,) = quoted(line)
    assert "MARKER" not in shown


def test_the_reason_of_a_failed_login_is_not_taken_for_a_secret():
    line = "failed to authorize: failed to fetch anonymous token: lookup registry.test: no such host"
    assert quoted(line) == [f"error of it: {line}"]


def test_control_characters_that_json_has_escaped_do_not_reach_the_terminal():
    evidence = quoted(kubelet_line(1, r'"msg":"failed \u001b[2J\u0007\u009b"'))
    finding = Finding("kubelet-down", Layer.TALOS, ("w1",), "it is down", tuple(evidence))
    assert all(map(str.isprintable, [*str(finding).split("\n"), *finding.as_result()["evidence"]]))


def test_the_container_that_has_exited_comes_before_the_one_that_runs():
    listing = """\
192.0.2.1   k8s.io   kube-system/kube-scheduler-cp1                                pause   4   SANDBOX_READY
192.0.2.1   k8s.io   └─ kube-system/kube-scheduler-cp1:kube-scheduler:a0272db50e7d   image   0   CONTAINER_EXITED
192.0.2.1   k8s.io   └─ kube-system/kube-scheduler-cp1:kube-scheduler:df73bb8dc637   image   8   CONTAINER_RUNNING
"""
    assert [each[-4:] for each in containers_of(listing, "kube-scheduler")] == ["0e7d", "c637"]
    assert containers_of(listing, "kube-apiserver") == []


def test_services_are_well_if_they_run_or_were_meant_to_end():
    rows = [
        "SERVICE     STATE      HEALTH   LAST CHANGE   LAST EVENT",
        "dashboard   Running    ?        2m5s ago      Process started",
        "ext-once    Finished   ?        1h2m5s ago    Service finished successfully",
        "etcd        Finished   Fail     5s ago        Service finished successfully",
        "cri Running Fail 5s ago Health check failed: 2 errors occurred:",
        "* a second line of that event",
        "kubelet     Waiting    ?         ago",
    ]
    wellness = {name: service.is_well for name, service in parse_services(rows).items()}
    assert wellness == {"dashboard": True, "ext-once": True, "etcd": False, "cri": False, "kubelet": False}


def test_a_mount_point_may_hold_spaces():
    rows = [
        "FILESYSTEM SIZE(GB) USED(GB) AVAILABLE(GB) PERCENT USED MOUNTED ON",
        "/dev/sdb1 10.00 9.50 0.50 95.00% /a b",
    ]
    assert list(map(str, parse_filesystems(rows))) == ["/dev/sdb1 on /a b is 95% full: 0.50 of 10.00 GB are free"]
