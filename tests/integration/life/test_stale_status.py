"""Kubernetes shows a Node and its pods as Ready long after their kubelet has stopped, and so does a snapshot."""

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import DeadlineExpired
from ansible_collections.bronze.talos.plugins.module_utils._cluster.diagnosis.readers import machines
from ansible_collections.bronze.talos.plugins.module_utils._engine import maintenance
from support.lab import wait_until
from support.rolling import BARE, running_cluster

HOSTS = ("cp1", "w1")


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    options = {"controlplanes": 1, "workers": 1, "no_storage": True}
    with running_cluster(tmp_path_factory.mktemp("stale"), {**BARE, "talos_wait_timeout": 90}, **options) as cluster:
        cluster.lab.expect("quorum-lost", "reboot without a drain")
        yield cluster


@pytest.fixture
def cluster(running):
    wait_until(lambda: not any(stale(running, host) for host in HOSTS), "current statuses")
    return running


def node_is_stale(cluster, host):
    boot = cluster.project.talosctl(cluster.lab.address(host), "read", "/proc/sys/kernel/random/boot_id").strip()
    return cluster.lab.get("node", host)["status"]["nodeInfo"]["bootID"] != boot


def stale(cluster, host):
    """Name what Kubernetes shows of this machine that is not Ready, or is not from its present boot."""
    found = [host] if node_is_stale(cluster, host) else []
    containers = cluster.project.talosctl(cluster.lab.address(host), "containers", "--kubernetes")
    for pod in cluster.lab.get("pods"):
        if pod["spec"].get("nodeName") == host:
            (status,) = pod["status"].get("containerStatuses", [{}])
            if not status.get("ready") or status["containerID"].removeprefix("containerd://")[:12] not in containers:
                found.append(pod["metadata"]["name"])
    return found


def cut_power(cluster, *hosts):
    for fault in ("down", "up"):
        for host in hosts:
            cluster.lab.fault(fault, host)


def heartbeat(cluster, host):
    return cluster.lab.get("node", host)["status"]["conditions"][0]["lastHeartbeatTime"]


def test_startup_after_a_power_cut_waits_for_the_pods_of_this_boot(cluster):
    with cluster.fault("late-kubelet", *HOSTS, value="20"):
        cut_power(cluster, *HOSTS)
        assert cluster.module("talos_startup")["casualties"] == []
        assert [stale(cluster, host) for host in HOSTS] == [[], []]


def test_startup_fails_while_coredns_has_no_ready_pod(cluster):
    cluster.lab.kubectl("cordon", *HOSTS)
    try:
        cluster.lab.kubectl("delete", "pods", "--namespace=kube-system", "--selector=k8s-app=kube-dns")
        assert cluster.module("talos_startup", talos_wait_timeout=3)["casualties"] == ["CoreDNS has no Ready pod"]
    finally:
        cluster.lab.kubectl("uncordon", *HOSTS)


def test_a_node_that_was_just_switched_off_is_not_resumed(cluster):
    cluster.module("node_drain", "w1")
    with cluster.fault("late-kubelet", "w1", value="12"):
        cluster.lab.fault("down", "w1")
        try:
            with pytest.raises(DeadlineExpired, match="w1 to be Ready"):
                cluster.module("node_drain", "w1", {"state": "uncordoned"}, talos_wait_timeout=1)
        finally:
            cluster.lab.fault("up", "w1")
        cluster.module("node_drain", "w1", {"state": "uncordoned"})
        assert stale(cluster, "w1") == []


def test_site_waits_for_the_present_boot_of_a_node_that_it_has_configured(cluster):
    with cluster.fault("late-kubelet", "w1", value="8"):
        cut_power(cluster, "w1")
        cluster.module("cni step=wait", options={"restarted": ["w1"]})
        assert stale(cluster, "w1") == []


def test_a_rebooted_node_stays_cordoned_until_its_kubelet_has_reported(cluster, monkeypatch):
    uncordon, was_stale = maintenance.uncordon, []

    def look_and_uncordon(session, node, *, wait):
        was_stale.append(node_is_stale(cluster, node.name))
        return uncordon(session, node, wait=wait)

    monkeypatch.setattr(maintenance, "uncordon", look_and_uncordon)
    with cluster.fault("late-kubelet", "w1", value="12"):
        cluster.module("talos_upgrade", "w1", {"reboot": True})
        assert (was_stale, stale(cluster, "w1")) == ([False], [])


def test_status_shows_a_node_that_goes_down_while_it_is_read_as_unreachable(cluster, monkeypatch):
    call_machines = machines.call_machines

    def cut_power_and_observe(*arguments, **keywords):
        cluster.lab.fault("down", "w1")
        return call_machines(*arguments, **keywords)

    with monkeypatch.context() as patched:
        patched.setattr(machines, "call_machines", cut_power_and_observe)
        rows = cluster.rows()
    cluster.lab.fault("up", "w1")
    cluster.module("talos_startup")
    assert (rows["cp1"]["stage"], rows["w1"]["stage"]) == ("running", "unreachable")


def restore(cluster, **variables):
    snapshot = cluster.module("talos_backup")["path"]
    request = {"talos_snapshot": snapshot, "talos_confirm": "lab", "talos_allow": "downtime"}
    return cluster.module("talos_operation name=restore", **request, **variables)


@pytest.mark.parametrize("late", HOSTS)
def test_a_restore_does_not_end_on_the_statuses_in_the_snapshot(cluster, late):
    before = heartbeat(cluster, late)
    with cluster.fault("late-kubelet", late, value="15"):
        warnings = []
        restore(cluster, warnings=warnings)
        assert heartbeat(cluster, late) != before
        assert (warnings, [stale(cluster, host) for host in HOSTS]) == ([], [[], []])


def test_a_restore_names_a_worker_that_does_not_report_and_still_ends(cluster):
    with cluster.fault("late-kubelet", "w1", value="600"):
        outcome = restore(cluster, talos_wait_timeout=45)
    assert "the kubelet of w1 has not reported since the restore" in outcome["next_steps"][0]
