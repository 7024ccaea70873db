"""defrag on three control planes in memory. Each test runs in a fork of one cluster."""

import json
from dataclasses import replace
from unittest import mock

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal, TalosError, Unreachable
from ansible_collections.bronze.talos.plugins.module_utils._clients.talos_api import RpcError, TalosApi
from ansible_collections.bronze.talos.plugins.module_utils._cluster.record.format import ArmedImage
from ansible_collections.bronze.talos.plugins.module_utils._cluster.record.store import Records
from ansible_collections.bronze.talos.plugins.module_utils._cluster.session import Session
from ansible_collections.bronze.talos.plugins.module_utils._operations.defrag import alarm, larger_quota, lease
from support.interruptions.clusters import STORAGE_ON_CONTROLPLANES, Shape
from support.interruptions.full_etcd import fill, quota_patch
from support.lab import EACH_TALOS
from support.memory.forks import Checkpoint
from support.rolling import BARE, running_cluster

QUOTA = 2 * 1024**3
ORDER = ["cp2", "cp3", "cp1"]
DEFRAGMENTED = [f"EtcdDefragment {host}" for host in ORDER]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with (
        Shape(controlplanes=3, workers=0)
        .but(talos_schedule_on_controlplanes=True)
        .built(tmp_path_factory.mktemp("lab")) as cluster
    ):
        cluster.new_writes()
        yield cluster, Checkpoint(cluster.lab)


def forked(case):
    def test(shared):
        cluster, checkpoint = shared
        checkpoint.run(case, cluster)

    return test


def defrag(cluster, **keywords):
    return cluster.module("talos_operation name=defrag", **keywords)


def writes(cluster):
    return [f"{call['rpc']} {call['host']}" for call in cluster.new_writes()]


def refusal(cluster, **keywords):
    """Return the message of a run that is refused before its first write."""
    with pytest.raises(Refusal) as caught:
        defrag(cluster, **keywords)
    assert writes(cluster) == []
    return str(caught.value)


@forked
def test_the_followers_go_first_under_the_lease_and_a_second_run_changes_nothing(cluster):
    seen = []
    cluster.lab.world.journal.observers.append(seen.append)
    forecast = defrag(cluster, check_mode=True)
    assert (forecast["changed"], forecast["changed_hosts"]) == (True, sorted(ORDER))
    assert seen == []

    result = defrag(cluster)

    assert (writes(cluster), result["defragmented"]) == (DEFRAGMENTED, ORDER)
    assert seen[0] == "create leases bronze-talos"
    assert result["sizes"]["cp1"] == {
        "before": {"size": 5_200_000, "in_use": 2_600_000, "quota": QUOTA},
        "after": {"size": 2_600_000, "in_use": 2_600_000, "quota": QUOTA},
    }
    assert not defrag(cluster)["changed"]
    assert [str(path) for path in cluster.lab.cluster_dir.rglob("*.snapshot")] == result["snapshots"]
    assert (cluster.is_locked(), cluster.lab.audit()) == (False, [])


@forked
def test_a_full_etcd_takes_writes_again(cluster):
    fill(cluster, in_use=0.3)
    with pytest.raises(Refusal, match=r"it is full.*bronze\.talos\.defrag"):
        cluster.module("talos_lock")
    assert "cp2: etcd: its database has 2.1 GB" in refusal(cluster, talos_nodes="cp1")

    run = cluster.project.run("defrag")

    assert writes(cluster) == [*DEFRAGMENTED, "EtcdAlarmDisarm cp1"]
    assert "cp3: 2.1 GB before, now 644 MB with 644 MB in use, 30% of its quota of 2.1 GB" in run.text
    cluster.lab.kubectl("create", "configmap", "afterwards")


@forked
def test_a_live_lease_keeps_it_out_although_etcd_is_full(cluster):
    now = cluster.lab.clock.now().strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    lease = {
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": "bronze-talos", "namespace": "kube-system"},
        "spec": {"holderIdentity": "a colleague", "leaseDurationSeconds": 300, "renewTime": now},
    }
    cluster.lab.kubectl("create", "--filename=-", stdin=json.dumps(lease))
    fill(cluster, in_use=0.3)
    assert "another run is at work on this cluster: a colleague" in refusal(cluster)

    cluster.lab.sleep(301)
    assert defrag(cluster)["disarmed"] == ["lab"]


@forked
def test_only_a_full_etcd_is_defragmented_during_a_shutdown(cluster):
    journal = {"shutdown": {"cause": "it is shut down, or on its way", "remedy": "Start it."}}
    with mock.patch.object(Records, "journal", return_value=journal):
        assert "it is shut down" in refusal(cluster)
        fill(cluster, in_use=0.3)
        assert defrag(cluster)["disarmed"] == ["lab"]


@pytest.mark.extended
@forked
def test_it_waits_for_an_api_server_that_was_away_with_its_member(cluster):
    claims = [None, None, Unreachable("the API does not answer"), None, None]
    with mock.patch.object(lease, "take_lease", side_effect=claims):
        assert defrag(cluster)["defragmented"] == ORDER


@pytest.mark.extended
@forked
def test_a_rerun_with_downtime_waits_for_the_control_plane_that_is_still_rebooting(cluster):
    fill(cluster, in_use=1)
    cluster.project.write("group_patches/talos_controlplane/etcd.yaml", quota_patch(2 * QUOTA))
    cluster.lab.expect("reboot-without-a-drain", "endpoint-down")
    cluster.lab.fault("slow-reboot", "cp2", "300")
    with pytest.raises(TalosError, match="cp2 to boot"):
        defrag(cluster, talos_allow="no_drain,downtime", talos_wait_timeout=30)

    assert defrag(cluster, talos_allow="no_drain,downtime", talos_wait_timeout=900)["rebooted"] == ["cp3", "cp1"]
    assert cluster.lab.audit() == []


@pytest.mark.extended
@forked
def test_the_plan_names_an_armed_image_and_the_reboot_waits_for_its_installer(cluster):
    fill(cluster, in_use=1)
    cluster.project.write("group_patches/talos_controlplane/etcd.yaml", quota_patch(2 * QUOTA))
    armed = ArmedImage(image="installer:v1.12.0", version="v1.12.0", boot="this one")
    plan_nodes = larger_quota.plan_nodes

    def with_armed_image(*arguments):
        found = plan_nodes(*arguments)
        return replace(found, nodes={node: replace(plan, armed=armed) for node, plan in found.nodes.items()})

    with (
        mock.patch.object(larger_quota, "plan_nodes", with_armed_image),
        mock.patch.object(larger_quota, "installer_blocker", return_value="its installer is still at work"),
        mock.patch.object(Session, "say") as say,
    ):
        assert "talos_allow=replace_image" in refusal(cluster, talos_allow="no_drain")
        with pytest.raises(TalosError, match="an earlier install on cp2"):
            defrag(cluster, talos_allow="no_drain,replace_image", talos_wait_timeout=20)
    assert f"if it still has no room. {armed}." in str(say.call_args_list)
    assert writes(cluster) == DEFRAGMENTED


@forked
def test_corrupt_is_never_disarmed(cluster):
    fill(cluster, in_use=0.3)
    with cluster.fault("etcd-corrupt", "cp3"):
        assert "CORRUPT" in refusal(cluster)

    claim = alarm.lease_if_possible

    def corrupt_at_the_last_moment(*arguments, **keywords):
        cluster.lab.fault("etcd-corrupt", "cp3")
        return claim(*arguments, **keywords)

    with (
        mock.patch.object(alarm, "lease_if_possible", corrupt_at_the_last_moment),
        pytest.raises(Refusal, match="has the alarm CORRUPT"),
    ):
        defrag(cluster)
    assert (writes(cluster), cluster.lab.audit()) == (DEFRAGMENTED, [])


@forked
def test_alarms_that_cannot_be_read_are_not_absent(cluster):
    with mock.patch.object(TalosApi, "etcd_alarms", side_effect=RpcError("timed out", "Unknown")):
        assert "alarm list unreadable (timed out), so it may have any" in refusal(cluster, talos_wait_timeout=1)


@forked
def test_beside_a_dead_member_it_costs_quorum_only_with_consent(cluster):
    fill(cluster, in_use=0.3)
    cluster.lab.fault("down", "cp3")
    assert "cp3 does not answer. Also, a member serves nothing" in refusal(cluster, talos_wait_timeout=1)

    warnings = []
    result = defrag(cluster, talos_allow="downtime", talos_wait_timeout=20, warnings=warnings)

    assert (result["defragmented"], result["disarmed"]) == (["cp2", "cp1"], ["lab"])
    assert "cp3 does not answer, so it is not defragmented" in str(warnings)
    cluster.lab.fault("up", "cp3")
    assert defrag(cluster)["defragmented"] == ["cp3"]


@forked
def test_it_stops_when_a_member_fails_during_the_run(cluster):
    def fail(write):
        if "EtcdDefragment" in write:
            cluster.lab.world.site.machine("cp1").faults["etcd-unhealthy"] = ""

    cluster.lab.world.journal.observers.append(fail)
    with pytest.raises(TalosError, match="waiting for the etcd member of cp2: etcd member cp1 does not answer"):
        defrag(cluster, talos_wait_timeout=2)
    assert writes(cluster) == DEFRAGMENTED[:1]


@forked
def test_the_disk_must_hold_a_second_copy(cluster):
    cluster.lab.kube("etcd-size", str(9 * 10**9), str(6 * 10**9))
    cluster.lab.fault("full-disk", "cp1")
    assert "a second copy of etcd's database needs 6.7 GB" in refusal(cluster)


@forked
def test_data_that_fills_the_quota_keeps_the_alarm_until_a_larger_quota_runs(cluster):
    fill(cluster, in_use=1)
    with pytest.raises(Refusal, match=r'data itself fills the quota.*"4294967296".*-e talos_allow=no_drain'):
        defrag(cluster)
    assert writes(cluster) == DEFRAGMENTED

    cluster.project.write("group_patches/talos_controlplane/etcd.yaml", quota_patch(2 * QUOTA))
    cluster.project.write("group_patches/all/other.yaml", "machine: {sysctls: {vm.swappiness: '7'}}")
    assert "Add -e talos_allow=no_drain" in refusal(cluster)
    gate = {"name": "closed", "api_version": "v1", "kind": "Node", "that": "1 == 2", "timeout": 1}
    with pytest.raises(TalosError, match="gate closed"):
        defrag(cluster, talos_allow="no_drain", talos_gates=[gate])
    assert writes(cluster) == DEFRAGMENTED

    cluster.lab.expect("reboot-without-a-drain", "endpoint-down")
    result = defrag(cluster, talos_allow="no_drain")

    assert (result["rebooted"], result["sizes"]["cp1"]["after"]["quota"]) == (ORDER, 2 * QUOTA)
    assert "swappiness" not in cluster.config("cp1")
    assert (cluster.lab.audit(), cluster.is_locked()) == ([], False)
    cluster.lab.kubectl("create", "configmap", "afterwards")


@pytest.mark.extended
@forked
def test_a_corrupt_alarm_that_talos_has_cleared_along_with_nospace_fails_the_run(cluster):
    fill(cluster, in_use=0.3)
    call = TalosApi.call

    def corrupt_during_the_call(talos, target, *arguments, **keywords):
        if "disarm" in arguments:
            cluster.lab.fault("etcd-corrupt", "cp3")
        return call(talos, target, *arguments, **keywords)

    with mock.patch.object(TalosApi, "call", corrupt_during_the_call), pytest.raises(Refusal, match="cleared both"):
        defrag(cluster)


@pytest.mark.extended
@forked
def test_an_alarm_that_returns_fails_the_run(cluster):
    fill(cluster, in_use=0.3)

    def fill_again(write):
        if write == "create leases bronze-talos":
            cluster.lab.world.site.machine("cp2").faults["etcd-alarm"] = ""

    cluster.lab.world.journal.observers.append(fill_again)
    with pytest.raises(Refusal, match="NOSPACE has returned"):
        defrag(cluster)


@pytest.mark.extended
@forked
def test_a_learner_is_left_out_and_does_not_count_for_the_quorum(cluster):
    cluster.lab.fault("etcd-learner", "cp3")
    cluster.lab.world.site.machine("cp3").etcd.learner = True
    assert "leaves 1 of the 2 that a quorum needs" in refusal(cluster)
    assert defrag(cluster, talos_allow="downtime")["defragmented"] == ["cp2", "cp1"]

    fill(cluster, in_use=0.3)
    cluster.new_writes()
    assert "etcd defragments no learner" in refusal(cluster, talos_allow="downtime")


@pytest.mark.extended
def test_storage_on_the_control_planes_needs_consent_to_downtime(tmp_path):
    with STORAGE_ON_CONTROLPLANES.built(tmp_path) as cluster:
        fill(cluster, in_use=1)
        cluster.project.write("group_patches/talos_controlplane/etcd.yaml", quota_patch(2 * QUOTA))
        cluster.new_writes()
        assert "its volumes may become unavailable" in refusal(cluster, talos_allow="no_drain")

        assert len(defrag(cluster, talos_allow="no_drain,downtime")["rebooted"]) == 3
        cluster.wait_for_volumes()


@pytest.mark.extended
@pytest.mark.also_real
@pytest.mark.parametrize("version", EACH_TALOS[1:])
def test_an_only_member_is_disarmed_with_each_talosctl(tmp_path, version):
    with running_cluster(tmp_path, BARE, controlplanes=1, workers=0, no_storage=True, talos_version=version) as cluster:
        cluster.lab.expect("quorum-lost")
        cluster.lab.fault("etcd-alarm", "cp1")
        result = defrag(cluster, talos_allow="downtime")
        assert (result["disarmed"], result["sizes"]["cp1"]["after"]["quota"]) == (["lab"], QUOTA)
        cluster.lab.kubectl("create", "configmap", "afterwards")


@pytest.mark.extended
@pytest.mark.parametrize("version", EACH_TALOS)
def test_an_only_member_gets_a_larger_quota_under_each_contract(tmp_path, version):
    shape = Shape(workers=0, talos_version=version).but(talos_schedule_on_controlplanes=True)
    with shape.built(tmp_path) as cluster:
        fill(cluster, in_use=1)
        cluster.project.write("group_patches/all/etcd.yaml", quota_patch(2 * QUOTA))
        cluster.new_writes()
        assert "Add -e talos_allow=downtime" in refusal(cluster, talos_allow="no_drain")

        assert defrag(cluster, talos_allow="no_drain,downtime")["rebooted"] == ["cp1"]
        assert not cluster.module("talos_plan")["differs"]


@pytest.mark.extended
@forked
def test_the_reboots_are_planned_at_the_edge_and_left_out_if_the_defragmentation_is_enough(cluster):
    fill(cluster, in_use=0.93)
    cluster.project.write("group_patches/talos_controlplane/etcd.yaml", quota_patch(2 * QUOTA))
    assert "Add -e talos_allow=no_drain" in refusal(cluster)

    defrag(cluster, talos_allow="no_drain")

    assert writes(cluster) == [*DEFRAGMENTED, "EtcdAlarmDisarm cp1"]
