"""A machine tells how it is doing in the same words through the talosctl interpreter and through the real talosctl."""

import json
import re

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Unreachable
from ansible_collections.bronze.talos.plugins.module_utils._clients.talos_api import RpcError, parse_table
from support.lab import wait_until


@pytest.fixture
def talosctl(cluster, session):
    def run(host, command, **options):
        return session.talos.call(cluster.lab.address(host), *command.split(), **options).stdout

    return run


@pytest.fixture
def spec(cluster, session):
    return lambda host, *query: session.talos.spec(cluster.lab.address(host), *query)


def test_a_healthy_machine_says_so_and_logs_errors_all_the_same(talosctl, spec):
    assert spec("w1", "timestatus")["synced"]
    assert spec("w1", "kubeprismstatuses") == {"host": "127.0.0.1:7445", "healthy": True}
    assert spec("w1", "diagnostics") is None
    assert "controller failed" in talosctl("w1", "logs controller-runtime")
    assert re.search(r"^\S+: kern: warning: \[\S+Z\]: ACPI BIOS Error", talosctl("w1", "dmesg"), re.MULTILINE)


def test_a_service_shows_its_events_with_the_newest_first(cluster, talosctl, spec):
    with cluster.fault("kubelet-down", "w1"):
        lines = [" ".join(line.split()) for line in talosctl("w1", "service kubelet").splitlines()]
        unmet = spec("w1", "machinestatus")["status"]["unmetConditions"]
    silent = 'Get "http://127.0.0.1:10248/healthz": context deadline exceeded'
    assert lines[1:5] == ["ID kubelet", "STATE Running", "HEALTH Fail", f"LAST HEALTH MESSAGE {silent}"]
    assert re.fullmatch(rf"EVENTS \[Running\]: Health check failed: {re.escape(silent)} \(\ds ago\)", lines[5])
    assert unmet[0] == {"name": "services", "reason": "kubelet not healthy"}
    with pytest.raises(RpcError, match='service "etcd" is not registered on any nodes'):
        talosctl("w1", "service etcd")


def test_logs_of_services_and_pods_are_read_from_their_end(talosctl):
    (line,) = talosctl("cp1", "logs etcd --tail 1").splitlines()
    assert json.loads(line.partition(": ")[2])["level"] == "warn"
    (container,) = re.findall(r"\S+:kube-apiserver:\S+", talosctl("cp1", "containers -k"))
    assert " stderr F " in talosctl("cp1", f"logs -k {container}")
    with pytest.raises(RpcError, match='log "etcd" was not registered'):
        talosctl("w1", "logs etcd")
    with pytest.raises(RpcError, match='container "a/b:c" not found'):
        talosctl("w1", "logs -k a/b:c")


def test_a_full_disk_shows_in_the_mounts_and_on_the_node(cluster, talosctl):
    with cluster.fault("full-disk", "w1"):
        use = {row["MOUNTED ON"]: row["PERCENT USED"] for row in parse_table(talosctl("w1", "mounts"))}
        wait_until(lambda: "disk-pressure" in str(cluster.lab.get("node", "w1")["spec"]), "the taint")
    assert (use["/"], use["/var"], "/proc" in use) == ("100.00%", "98.00%", False)


@pytest.mark.parametrize("command", ["service", "mounts"])
def test_a_node_that_is_missing_among_several_is_only_a_warning(cluster, command):
    cp1, w1 = map(cluster.lab.address, ("cp1", "w1"))
    nobody, talosconfig = f"{cp1.rpartition('.')[0]}.99", cluster.lab.cluster_dir / "out" / "talosconfig"
    done = cluster.lab.talosctl(command, "--talosconfig", talosconfig, "-e", cp1, "-n", f"{cp1},{nobody},{w1}")
    assert (done.returncode, {row["NODE"] for row in parse_table(done.stdout)}) == (0, {cp1, w1})
    assert done.stderr.startswith(f"WARNING: 1 error occurred:\n\t* {nobody}: rpc error: code = Unavailable")


@pytest.mark.parametrize("fault", ["unplugged", "hung-api"])
def test_a_silent_machine_neither_answers_nor_refuses_until_its_fault_ends(cluster, talosctl, fault):
    with cluster.fault(fault, "w1"), pytest.raises(Unreachable, match="did not finish within 1 s"):
        talosctl("w1", "service", timeout=1)
    assert "kubelet" in talosctl("w1", "service")
