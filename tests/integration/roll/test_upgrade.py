"""Talos upgrades and reboots, on three control planes and three workers with Longhorn."""

import json
import re
from contextlib import contextmanager

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import DeadlineExpired, Refusal
from ansible_collections.bronze.talos.plugins.module_utils._clients.talos_api import RpcError, TalosApi
from support.lab import BIN, wait_until
from support.rolling import SHORT_LEASE, running_cluster
from support.workloads import move_longhorns_sidecars_to_controlplanes

CONTROLPLANES, WORKERS = ["cp1", "cp2", "cp3"], ["w1", "w2", "w3"]
NEEDS_A_REBOOT = "machine: {env: {GRPC_GO_LOG_SEVERITY_LEVEL: error}}"


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    variables = {"talos_gitops": "none", "talos_kubelet_serving_certs": True}
    with running_cluster(tmp_path_factory.mktemp("upgrade"), variables) as cluster:
        cluster.lab.kube("longhorn-install")
        # On the workers, the budgets of Longhorn's CSI sidecars would keep two of them from going down together.
        move_longhorns_sidecars_to_controlplanes(cluster.lab)
        cluster.add_volume("db", "w1", "w3")
        cluster.add_volume("logs", "w2", "w3")
        yield cluster


@pytest.fixture
def cluster(running):
    running.new_writes()
    yield running
    assert running.lab.audit() == []
    assert running.out_of_service() == running.cordoned() == set()
    assert not running.is_locked()


@contextmanager
def fault(cluster, name, host):
    cluster.lab.fault(name, host)
    try:
        yield
    finally:
        cluster.lab.fault("clear", host)


def hook(cluster, word):
    task = {"ansible.builtin.shell": f"echo {word} {{{{ inventory_hostname }}}} >> {cluster.lab.directory}/hooks.log"}
    (cluster.lab.directory / f"{word}.yml").write_text(yaml.safe_dump([task]))
    return f"{word}.yml"


@pytest.mark.parametrize(
    ("variables", "causes"),
    [
        ({"talos_version": "v1.12.5"}, ["runs Talos v1.12.6, so v1.12.5 would be a downgrade"]),
        ({"talos_version": "v1.12.99"}, ["v1.12.99: the Image Factory has no such installer image"]),
        (
            {"talos_version": "v1.12.99", "talos_installer_image": "registry.example/siderolabs/installer"},
            ["registry.example/siderolabs/installer:v1.12.99: it cannot be pulled"],
        ),
        (
            {
                "talos_version": "v1.13.2",
                "talos_kubernetes_version": "v1.36.0",
                "talos_after_node_tasks": "gone.yml",
                "talos_talosctl": str(BIN / "talosctl"),
            },
            [
                "installing Talos v1.13.2 needs talosctl v1.13.7 or later",
                "more than one minor version ahead",
                "no file",
            ],
        ),
    ],
)
def test_the_preflight_refuses_with_every_cause_and_touches_no_node(cluster, variables, causes):
    with pytest.raises(Refusal) as refusal:
        cluster.module("talos_operation name=upgrade defer_rollouts=true", **variables)
    assert [cause for cause in causes if cause not in str(refusal.value)] == []
    assert {call["rpc"] for call in cluster.new_writes()} <= {"ImagePull"}


def test_check_mode_shows_the_plan_and_writes_nothing(cluster):
    before = cluster.lab.command("writes")
    variables = {"talos_version": "v1.12.7", "talos_kubernetes_version": "v1.34.4"}
    run = cluster.project.run("upgrade", "--check", "--limit", "cp*,w1", **variables)
    run.says("Wave 4: w1: Talos v1.12.6", "Kubernetes v1.34.3 to v1.34.4")
    assert run.changed == {*CONTROLPLANES, "w1"}
    assert cluster.lab.command("writes") == before
    assert not (cluster.lab.cluster_dir / "out" / "snapshots").exists()


def test_the_whole_cluster_is_upgraded_in_the_planned_order_while_a_second_job_is_refused(cluster):
    before = cluster.rows()
    leader = next(host for host in CONTROLPLANES if before[host]["etcd"] == "leader")
    cluster.project.set(talos_version="v1.12.7")
    cluster.project.write("group_patches/all/env.yaml", NEEDS_A_REBOOT)
    hooks = {"talos_before_node_tasks": hook(cluster, "before"), "talos_after_node_tasks": hook(cluster, "after")}

    with cluster.started("upgrade", "--forks", "1", talos_max_unavailable=2, **hooks) as process:
        lease = wait_until(lambda: cluster.lab.get("lease", "bronze-talos", "kube-system"), "the first job's Lease")
        cluster.project.fail("upgrade").says("another run is at work", lease["spec"]["holderIdentity"])
        first = cluster.project.finish(process)
    assert first.code == 0, first.output
    first.says("Wave 4: w3:", "Wave 5: w1, w2:", "config that needs a reboot", "Add --forks 2")

    alone = [*(host for host in CONTROLPLANES if host != leader), leader, "w3"]
    assert cluster.restarted() == [*alone, "w1", "w2"]
    ran = (cluster.lab.directory / "hooks.log").read_text().splitlines()
    together = ["before w1", "before w2", "after w1", "after w2"]
    assert ran == [f"{word} {host}" for host in alone for word in ("before", "after")] + together
    after = cluster.rows()
    assert {row["talos"] for row in after.values()} == {"v1.12.7"}
    assert [row["schematic"] for row in after.values()] == [row["schematic"] for row in before.values()]
    assert len(list((cluster.lab.cluster_dir / "out" / "snapshots").iterdir())) == 1
    assert all(request["status"].get("certificate") for request in cluster.lab.get("csr"))
    assert not cluster.module("talos_plan")["differs"]


def test_a_second_run_changes_nothing(cluster):
    assert cluster.project.run("upgrade").says("Nothing to do.").changed == set()
    assert cluster.new_writes() == []


def test_a_new_schematic_alone_upgrades_once_and_its_extension_is_not_dropped_unasked(cluster):
    cluster.project.set("cp2", talos_extensions=["siderolabs/intel-ucode"])
    assert cluster.module("talos_upgrade", "cp2")["changed"]
    assert not cluster.module("talos_upgrade", "cp2")["changed"]
    cluster.project.set("cp2", talos_extensions=None)
    assert "which drops siderolabs/intel-ucode" in cluster.plan()["cp2"]["waits_for_upgrade"][0]
    for schematic in (None, cluster.new_schematic(), cluster.rows()["cp1"]["schematic"]):
        with pytest.raises(Refusal, match="lacks siderolabs/intel-ucode"):
            cluster.module("talos_upgrade", "cp2", talos_schematic=schematic)
    assert cluster.restarted() == ["cp2"]
    cluster.module("talos_upgrade", "cp2", talos_allow="drop_extensions")
    assert cluster.rows()["cp2"]["schematic"] == cluster.rows()["cp1"]["schematic"]


def test_config_that_the_old_version_rejects_gets_a_reboot_of_its_own(cluster, monkeypatch):
    apply_config, upgrades = TalosApi.apply_config, len(cluster.lab.calls("Upgrade"))

    # The lab's machines validate alike within a minor version.
    def as_an_old_version(*arguments):
        if len(cluster.lab.calls("Upgrade")) == upgrades:
            raise RpcError("unknown keys found during decoding", "InvalidArgument")
        apply_config(*arguments)

    monkeypatch.setattr(TalosApi, "apply_config", as_an_old_version)
    cluster.project.set("w3", talos_schematic=cluster.new_schematic(), talos_patches=["machine: {env: {NEW: 'yes'}}"])
    assert cluster.module("talos_upgrade", "w3")["changed"]
    assert [call["rpc"] for call in cluster.new_writes()] == ["ImagePull", "Upgrade", "ApplyConfiguration", "Reboot"]
    assert not cluster.module("talos_upgrade", "w3")["changed"]


def test_upgrade_stops_when_a_node_falls_back_and_the_next_run_begins_with_it(cluster):
    cluster.lab.fault("fallback", "w2")
    cluster.project.set("w2", talos_version="v1.12.8")
    cluster.project.set("w3", talos_version="v1.12.8")
    run = cluster.project.fail("upgrade")
    run.says("w2: the upgrade: the node came back with Talos v1.12.7", "instead of Talos v1.12.8", "out-of-service")
    assert cluster.restarted() == ["w2"]
    assert cluster.cordoned() == {"w2"}
    assert not cluster.is_locked()

    assert cluster.module("talos_operation name=upgrade defer_rollouts=true", talos_version="v1.12.8")["waves"][0] == [
        "w2"
    ]
    with pytest.raises(Refusal, match="w2: an earlier run stopped in the middle of this node"):
        cluster.module("talos_operation name=upgrade defer_rollouts=true", limit=["w3"])
    cluster.project.set("w2", talos_version=None)
    cluster.project.set("w3", talos_version=None)
    cluster.project.run("resume", talos_nodes="w2")


def test_a_run_that_is_killed_after_the_install_is_finished_first_by_the_next(cluster):
    cluster.project.set("w2", talos_schematic=cluster.new_schematic())
    slot = cluster.lab.show("w2")["default"]
    cluster.lab.fault("slow-reboot", "w2", str(SHORT_LEASE + 5))
    with cluster.started("upgrade", talos_lock_timeout=SHORT_LEASE):
        wait_until(lambda: cluster.lab.show("w2")["default"] != slot, "the install")
    assert cluster.cordoned() == {"w2"}

    cluster.project.set("w1", talos_schematic=cluster.new_schematic())
    cluster.rerun("upgrade").says("Wave 1: w2: finish what an earlier run began Wave 2: w1:")
    cluster.lab.fault("clear", "w2")
    assert cluster.restarted() == ["w2", "w1"]


def test_a_pod_that_its_budget_holds_stops_the_reboot_and_the_cordon_is_undone(cluster):
    labels = {"app": "solo"}
    pod = {"containers": [{"name": "app", "image": "pause"}], "nodeSelector": {"kubernetes.io/hostname": "w1"}}
    selector, template = {"matchLabels": labels}, {"metadata": {"labels": labels}, "spec": pod}
    for api, kind, spec in (
        ("apps/v1", "Deployment", {"selector": selector, "template": template}),
        ("policy/v1", "PodDisruptionBudget", {"selector": selector, "minAvailable": 1}),
    ):
        body = {"apiVersion": api, "kind": kind, "metadata": {"name": "solo"}, "spec": spec}
        cluster.lab.kubectl("apply", "--filename=-", stdin=json.dumps(body))
    wait_until(lambda: cluster.lab.get("pdb", "solo", "default")["status"]["currentHealthy"], "the pod")
    run = cluster.project.fail("reboot", talos_nodes="w1,w2", talos_max_unavailable=2, talos_drain_timeout=10)
    cluster.lab.kubectl("delete", "deployment,pdb", "solo")
    run.says("pod default/solo-", "budget default/solo")
    assert cluster.restarted() == []
    cluster.wait_for_volumes()


def test_an_unhealthy_etcd_member_keeps_the_other_control_planes_up_and_undrained(cluster):
    variables = {"talos_wait_timeout": 3, "talos_schematic": cluster.new_schematic(), "talos_allow": "drop_extensions"}
    with fault(cluster, "etcd-unhealthy", "cp3"):
        with pytest.raises(Refusal, match="etcd member cp3 does not answer"):
            cluster.module("talos_operation name=upgrade defer_rollouts=true", **variables)
        for module in ("talos_maintenance phase=begin", "talos_upgrade"):
            with pytest.raises(DeadlineExpired, match="etcd to do without cp1: etcd member cp3 does not answer"):
                cluster.module(module, "cp1", **variables)
    assert cluster.new_writes() == []


def test_the_next_node_waits_while_a_ready_node_still_rebuilds_its_replica(cluster):
    with cluster.started("reboot", talos_nodes="w1,w3") as run:
        with fault(cluster, "slow-rebuild", "w1"):
            assert any(re.search(r"rebuilding, [1-9]", line) for line in run.stdout)
            assert cluster.rows()["w1"]["ready"]
            assert cluster.out_of_service() == {"w1"}
            assert cluster.restarted() == ["w1"]
        output, _ = run.communicate(timeout=1200)
    assert run.returncode == 0, output
    assert cluster.restarted() == ["w3"]


def test_an_unreadable_longhorn_keeps_the_node_up(cluster):
    cluster.lab.kube("longhorn-api", "down")
    try:
        with pytest.raises(Refusal, match="Longhorn: its volumes cannot be read"):
            cluster.module("talos_operation name=reboot defer_rollouts=true", talos_nodes="w3")
        with pytest.raises(DeadlineExpired, match="the volumes of w3"):
            cluster.module("talos_upgrade", "w3", {"reboot": True}, talos_wait_timeout=3)
    finally:
        cluster.lab.kube("longhorn-api", "up")
    assert cluster.new_writes() == []
    cluster.wait_for_volumes()


def test_the_window_stops_the_rollout_between_nodes(cluster):
    window, closer = cluster.lab.directory / "window", cluster.lab.directory / "close.yml"
    window.write_text("2999-01-01T00:00Z")
    closer.write_text(yaml.safe_dump([{"ansible.builtin.shell": f"echo 2001-01-01T00:00Z > {window}"}]))
    variables = {"talos_window_end": f"{{{{ lookup('file', '{window}') }}}}", "talos_after_node_tasks": str(closer)}
    run = cluster.project.run("reboot", talos_nodes="w1,w2", **variables)
    run.says("talos_window_end: it has passed, so w2 is left for the next run")
    assert cluster.restarted() == ["w1"]
    late = {"talos_window_end": "2001-01-01T00:00Z", "talos_version": "v1.12.8"}
    planned = cluster.module("talos_operation name=upgrade defer_rollouts=true", **late)
    assert (planned["waves"], planned["changed"], cluster.new_writes()) == ([], False, [])


def test_a_node_that_no_longer_fits_its_wave_goes_afterwards(cluster):
    gate, waiter = cluster.lab.directory / "go", cluster.lab.directory / "wait.yml"
    wait = {"ansible.builtin.debug": {"msg": "waiting"}, "until": f"'{gate}' is exists", "retries": 600, "delay": 1}
    waiter.write_text(yaml.safe_dump([wait]))
    variables = {"talos_nodes": "cp2,w1,w2", "talos_max_unavailable": 2, "talos_before_node_tasks": str(waiter)}
    with cluster.started("reboot", **variables) as process:
        wait_until(lambda: process.poll() is not None or cluster.out_of_service() == {"cp2"}, "the first maintenance")
        cluster.add_volume("late", "w1", "w2")
        gate.touch()
        run = cluster.project.finish(process)
    assert run.code == 0, run.output
    run.says("Wave 2: w1, w2: reboot")
    assert sorted(cluster.restarted()) == ["cp2", "w1", "w2"]


def test_fifty_forks_and_the_free_strategy_cost_neither_quorum_nor_a_volume(cluster):
    tasks = [
        {"bronze.talos.talos_upgrade": {"reboot": True}, "when": "inventory_hostname in ['cp1', 'cp2', 'w1']"},
        {
            "ansible.builtin.import_role": {"name": "bronze.talos.upgrade"},
            "vars": {"upgrade_purpose": "reboot"},
            "when": "inventory_hostname in ['cp3', 'w2', 'w3']",
        },
    ]
    cluster.project.run(cluster.project.play(tasks, strategy="free"), "--forks", "50", talos_max_unavailable="100%")
    assert sorted(cluster.restarted()) == [*CONTROLPLANES, *WORKERS]
    cluster.wait_for_volumes()


def test_a_node_that_an_admin_took_out_is_upgraded_and_stays_out(cluster):
    cluster.module("node_drain", "cp3")
    assert cluster.module("talos_upgrade", "cp3", {"version": "v1.12.8"})["changed"]
    assert cluster.cordoned() == cluster.out_of_service() == {"cp3"}
    cluster.module("node_drain", "cp3", {"state": "uncordoned"})


def test_the_audit_catches_an_unguarded_parallel_reboot(running):
    for host in (*CONTROLPLANES, *WORKERS):
        running.lab.fault("slow-reboot", host, "60")
    with running.lab.executor() as pool:
        addresses = [running.lab.address(host) for host in (*WORKERS, *CONTROLPLANES)]
        list(pool.map(lambda address: running.project.talosctl(address, "reboot", "--wait=false"), addresses))
    harms = {"quorum lost", "reboot without a drain", "volume faulted"}
    wait_until(lambda: harms <= {harm["kind"] for harm in running.lab.audit()}, "the audit to fail", 60)
