"""States that the lab's faults do not bring about, and the advice in each."""

from dataclasses import replace

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import NothingArrived, Problem, Unreachable
from ansible_collections.bronze.talos.plugins.module_utils._base.proxy import ProxyAddress, ProxyFailure
from ansible_collections.bronze.talos.plugins.module_utils._cluster.diagnosis.readings import (
    KERNEL_LOG,
    MOUNTS,
    Election,
)
from ansible_collections.bronze.talos.plugins.module_utils._cluster.diagnosis.rules import remedies
from ansible_collections.bronze.talos.plugins.module_utils._cluster.diagnosis.rules.judge import unread_findings
from ansible_collections.bronze.talos.plugins.module_utils._talos.etcd import EtcdMember, EtcdStatus
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine import Access
from ansible_collections.bronze.talos.plugins.module_utils._talos.tables import Filesystem, Service
from support.readings import NO_LEADER, causes_of, cut_off, findings_of, healthy, lose_api, lose_quorum, ready

ALL = "cp1 cp2 cp3 w1 w2"


@pytest.fixture
def readings():
    return healthy()


def stop_etcd(reading, state="Waiting", has_data=True):
    reading.etcd_status, reading.etcd_error, reading.has_etcd_data = None, "it timed out", has_data
    reading.services["etcd"] = Service("etcd", state, "Fail", "5s", "an event")
    reading.api_blocker = "it does not answer (Connection refused)"


def set_unmet(reading, name, reason):
    reading.spec("machinestatus")["status"] = {"ready": False, "unmetConditions": [{"name": name, "reason": reason}]}


def test_what_is_normal_on_a_healthy_machine_is_no_finding(readings):
    w1 = readings.nodes["w1"]
    w1.mounts = [
        Filesystem("/dev/loop0", 0.07, 0, 100, "/"),
        Filesystem("/dev/sdc", 1, 0, 100, "/var/lib/kubelet/x"),
    ]
    w1.resources["volumestatus"] = {
        "IMAGECACHE-ISO": {"type": "disk", "phase": "missing"},
        "EPHEMERAL": {"type": "partition", "phase": "ready", "location": "/dev/sda4", "parentLocation": "/dev/sda"},
    }
    w1.logs[KERNEL_LOG] = ["I/O error, dev sdab, sector 0", "XFS (sdc): Filesystem has been shut down"]
    w1.logs[KERNEL_LOG].append("kern:     err: [2026-12-01T00:00:00.1Z]: I/O error, dev sda, sector 0")
    set_unmet(w1, "nodeReady", "Talos has not heard of it yet")
    assert findings_of(readings) == []


def test_a_host_that_was_removed_may_be_off(readings):
    cut_off(readings, "w1")
    readings.nodes["w1"].entry.state = "removed"
    assert findings_of(readings) == []


@pytest.mark.parametrize(
    ("state", "code"),
    [
        ({"failure": ProxyFailure(ProxyAddress("http", "jump.test", 80), "is down", "")}, "proxy-failed"),
        ({"fingerprint": "f"}, "clock-skew"),
        ({"fingerprint": "f", "failure": NothingArrived("remote error: tls: bad certificate")}, "credentials-refused"),
        ({"fingerprint": "f", "access": Access.UNTRUSTED}, "wrong-bundle"),
    ],
)
def test_a_run_that_is_let_in_nowhere_gets_one_finding_and_calls_nothing_down(readings, state, code):
    cut_off(readings, *ALL.split(), **state)
    lose_quorum(readings)
    assert causes_of(readings) == [(code, ALL)]
    assert findings_of(readings)[0].symptoms == ()


def test_one_machine_with_another_certificate_authority_is_not_blamed_on_the_bundle(readings):
    cut_off(readings, "w1", access=Access.UNTRUSTED, fingerprint="f")
    assert causes_of(readings) == [("machine-foreign", "w1")]


def test_api_servers_that_reject_this_run_are_not_called_down(readings):
    lose_api(readings, "it is not ready (Unauthorized)")
    assert causes_of(readings) == [("kubeconfig-refused", "")]
    readings.bundle_problem = Problem("secrets.yaml", "it is older than the cluster's")
    assert causes_of(readings) == [("stale-bundle", "")]


def test_an_api_server_behind_a_firewall_is_only_a_warning_while_the_endpoint_works(readings):
    readings.nodes["cp2"].api_blocker = "it does not answer (timed out)"
    assert [(each.code, each.is_warning) for each in findings_of(readings)] == [("api-server-unreachable", True)]


def test_a_member_that_waits_for_its_quorum_is_no_cause(readings):
    cut_off(readings, "cp2", "cp3")
    stop_etcd(readings.nodes["cp1"], "Running")
    lose_quorum(readings)
    assert causes_of(readings) == [("machine-unreachable", "cp2 cp3")]
    assert "talos_snapshot=latest -e talos_confirm=prod" in findings_of(readings)[0].next_step


def test_members_that_all_run_without_a_leader_point_at_the_network_between_them(readings):
    lose_quorum(readings)
    assert causes_of(readings) == [("etcd-no-quorum", "cp1 cp2 cp3")]
    assert "2380" in findings_of(readings)[0].remedy


def test_a_member_that_alone_sees_no_leader_is_cut_off_and_so_is_the_kubelet_beside_it(readings):
    readings.nodes["cp3"].registered["status"] = ready("Unknown")
    readings.nodes["cp3"].etcd_status = EtcdStatus("a3", NO_LEADER, "etcdserver: no leader")
    assert causes_of(readings) == [("etcd-member-cut-off", "cp3")]


def test_a_member_that_was_removed_and_a_dead_one_without_a_host_are_found(readings):
    stranger = EtcdMember("b9", "old", ("https://192.0.2.99:2380",), False)
    readings.etcd = replace(readings.etcd, members=(*readings.etcd.members[:2], stranger))
    stop_etcd(readings.nodes["cp3"])
    assert causes_of(readings) == [("etcd-not-a-member", "cp3"), ("etcd-stale-member", "")]


def test_an_empty_etcd_is_restored_and_not_bootstrapped_if_the_cluster_has_existed(readings):
    for reading in readings.controlplanes:
        stop_etcd(reading, "Preparing", has_data=False)
    lose_quorum(readings)
    assert causes_of(readings) == [("etcd-not-bootstrapped", "cp1 cp2 cp3")]
    readings.earlier_cluster = Problem("cluster prod", "w1 once joined it")
    (finding,) = findings_of(readings)
    assert (finding.code, "bronze.talos.site" in finding.remedy) == ("etcd-data-lost", False)


def test_a_dead_endpoint_explains_machines_that_wait_for_it_and_not_one_that_is_off(readings):
    readings.endpoint_blocker = "it does not answer"
    stop_etcd(readings.nodes["cp3"], "Preparing", has_data=False)
    cut_off(readings, "w1", "w2")
    readings.nodes["w1"].kubelet_listens = True
    assert causes_of(readings) == [("machine-unreachable", "w2"), ("endpoint-down", "")]


def test_a_broken_api_server_that_holds_the_vip_gets_the_command_that_moves_it(readings):
    cp1 = readings.nodes["cp1"]
    cp1.holds_vip, cp1.api_blocker, readings.endpoint_blocker = True, "refused", "refused"
    (finding,) = findings_of(readings)
    assert (finding.code, [each.code for each in finding.symptoms]) == ("api-server-down", ["endpoint-down"])
    assert "192.0.2.1 service kubelet restart" in finding.remedy


def test_pods_that_leave_a_component_without_a_leader_are_one_finding(readings):
    for reading in readings.controlplanes[:2]:
        reading.resources["staticpodstatus"][f"kube-system/kube-scheduler-{reading.host}"] = ready("False")
    assert causes_of(readings) == [("control-plane-pod-down", "cp1"), ("control-plane-pod-down", "cp2")]
    readings.elections = {"kube-scheduler": Election("cp1", 90, is_expired=True)}
    assert causes_of(readings) == [("no-leader", "")]


def test_a_runtime_that_is_down_explains_the_services_that_wait_for_it(readings):
    w1 = readings.nodes["w1"]
    w1.services = {name: Service(name, "Waiting", "?", "5s", "an event") for name in ("apid", "cri", "kubelet")}
    (finding,) = findings_of(readings)
    assert (finding.cause, len(finding.symptoms)) == ("its service cri is not running", 2)


def test_errors_of_the_system_disk_explain_a_sick_etcd(readings):
    cp2 = readings.nodes["cp2"]
    stop_etcd(cp2)
    cp2.resources["volumestatus"] = {"EPHEMERAL": {"type": "partition", "phase": "ready", "location": "/dev/sda4"}}
    cp2.logs[KERNEL_LOG] = ["kern:   alert: [2027-01-02T11:59:00.1Z]: XFS (sda4): Filesystem has been shut down"]
    assert causes_of(readings) == [("system-disk-failed", "cp2")]
    assert findings_of(readings)[0].evidence == ("cp2: dmesg, 1 min ago: XFS (sda4): Filesystem has been shut down",)


@pytest.mark.parametrize(("percent", "codes"), [(89, []), (90, ["disk-nearly-full"]), (98, ["disk-full"])])
def test_a_data_volume_that_fills_up_is_first_a_warning(readings, percent, codes):
    w1 = readings.nodes["w1"]
    w1.resources[MOUNTS] = {"u-data": {"target": "/var/mnt/data"}}
    w1.mounts = [Filesystem("/dev/sdb1", 100, 100 - percent, percent, "/var/mnt/data")]
    assert [each.code for each in findings_of(readings)] == codes


def test_a_missing_default_route_explains_nothing_else(readings):
    set_unmet(readings.nodes["cp2"], "network", "waiting on: connectivity")
    stop_etcd(readings.nodes["cp2"])
    assert causes_of(readings) == [("etcd-member-down", "cp2"), ("network-not-ready", "cp2")]
    set_unmet(readings.nodes["cp2"], "network", "waiting on: hostname")
    assert causes_of(readings) == [("network-not-ready", "cp2")]


def test_a_diagnostic_and_a_condition_that_no_rule_knows_are_reported_in_taloss_words(readings):
    readings.nodes["w1"].resources["diagnostics"] = {"address-overlap": {"message": "they overlap", "details": None}}
    set_unmet(readings.nodes["w2"], "future", "something new")
    assert causes_of(readings) == [("talos-address-overlap", "w1"), ("talos-not-ready", "w2")]


def test_a_blank_worker_is_called_neither_new_nor_wiped_while_the_api_is_down(readings):
    cut_off(readings, "w1", access=Access.MAINTENANCE)
    assert causes_of(readings) == [("machine-wiped", "w1")]
    lose_api(readings)
    assert causes_of(readings) == [("api-server-down", "cp1 cp2 cp3"), ("machine-in-maintenance", "w1")]


def test_reboot_is_advised_only_in_a_form_and_a_state_in_which_it_runs(readings):
    def advice(host):
        return remedies.reboot(readings, readings.nodes[host])

    assert advice("w1") == advice("cp1") == "run `ansible-playbook bronze.talos.reboot -e talos_nodes=HOST`"
    readings.nodes["w1"].registered["status"] = ready("Unknown")
    assert "talos_allow=downtime" in advice("w1")
    stop_etcd(readings.nodes["cp2"])
    assert "bronze.talos.reboot" in advice("cp2")
    assert advice("cp1") == "reboot it once etcd's other members are healthy"
    readings.etcd = replace(readings.etcd, alarms=("NOSPACE on member a1",))
    assert "bronze.talos" not in advice("w2")


def test_what_could_not_be_read_is_a_problem_unless_the_credentials_forbid_it(readings):
    with readings.attempt("the Nodes"):
        raise Unreachable("it timed out")
    assert [each.code for each in unread_findings(readings, [])] == ["unreadable"]
    readings.denied.add("the Nodes")
    assert unread_findings(readings, []) == []
