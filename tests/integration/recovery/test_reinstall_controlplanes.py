"""Reinstalling control planes, which leave etcd and join it anew."""

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal, TalosError
from support.interruptions.clusters import Shape
from support.memory.forks import Checkpoint
from support.reinstalling import EVERY_OVERRIDE, in_a_fork, kill_reinstall, order, refusal, reinstall


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    with Shape(controlplanes=3, workers=0).built(tmp_path_factory.mktemp("controlplanes")) as cluster:
        cluster.new_writes()
        yield cluster, Checkpoint(cluster.lab)


def members(cluster, host="cp1"):
    """Return each member's ID by its name."""
    rows = cluster.project.talosctl(cluster.lab.address(host), "etcd", "members").splitlines()[1:]
    return {row.split()[2]: row.split()[1] for row in rows}


def assert_renewed(cluster, before, *hosts):
    after = members(cluster)
    assert after.keys() == before.keys()
    assert {host for host in after if after[host] != before[host]} == set(hosts)
    assert (cluster.out_of_service(), cluster.cordoned(), cluster.lab.audit()) == (set(), set(), [])


@in_a_fork
def test_a_wiped_control_plane_joins_before_a_live_one_leaves(cluster):
    before = members(cluster)
    cluster.lab.fault("wipe", "cp3")
    assert "a healthy member may not leave while etcd member cp3" in refusal(cluster, "cp1", talos_allow=EVERY_OVERRIDE)

    reinstall(cluster, "cp1", "cp3")

    calls = [f"{call['rpc']} {call['host']}" for call in cluster.new_writes()]
    steps = ["ApplyConfiguration cp3", "EtcdLeaveCluster cp1", "Reset cp1", "ApplyConfiguration cp1"]
    assert [call for call in calls if call in steps] == steps
    assert_renewed(cluster, before, "cp1", "cp3")


@in_a_fork
def test_without_quorum_it_names_restore(cluster):
    for host in ("cp2", "cp3"):
        cluster.lab.fault("wipe", host)
    assert "bronze.talos.restore -e talos_snapshot=latest" in refusal(cluster, "cp2", "cp3")


@pytest.mark.extended
@in_a_fork
def test_every_control_plane_is_reinstalled_in_one_run_without_an_outage(cluster):
    before = members(cluster)
    cluster.project.run("reinstall", "--check", **order(*before)).says("it joins etcd anew")
    assert cluster.new_writes() == []
    cluster.project.run("reinstall", **order(*before))
    assert_renewed(cluster, before, *before)


@pytest.mark.extended
@in_a_fork
def test_site_leaves_a_control_plane_alone_that_has_left_etcd(cluster):
    before = members(cluster)
    kill_reinstall(cluster, "cp2", "EtcdLeaveCluster")
    cluster.new_writes()
    cluster.project.run("site").says("its reinstall is unfinished")
    assert cluster.new_writes() == []
    with pytest.raises(Refusal, match="in the middle of its reinstall"):
        reinstall(cluster, "cp3", talos_allow="downtime")
    reinstall(cluster, "cp2")
    assert_renewed(cluster, before, "cp2")


@pytest.mark.extended
@in_a_fork
def test_a_wiped_control_plane_gets_no_older_talos_and_keeps_no_old_etcd_data(cluster):
    def downgrade():
        cluster.lab.fault("wipe", "cp3")
        assert "v1.12.5 would be a downgrade" in refusal(cluster, "cp3", talos_version="v1.12.5")

    Checkpoint(cluster.lab).run(downgrade)
    reset = ("reset", "--graceful=false", "--reboot", "--wait=false", "--system-labels-to-wipe", "STATE")
    cluster.project.talosctl(cluster.lab.address("cp3"), *reset)
    cluster.lab.sleep(30)
    assert "EPHEMERAL on /dev/sda: it was not wiped with STATE" in refusal(cluster, "cp3")


@pytest.mark.extended
def test_two_wiped_control_planes_of_five_have_to_be_named_together(tmp_path):
    with Shape(controlplanes=5, workers=0).built(tmp_path) as cluster:
        before = members(cluster)
        for host in ("cp4", "cp5"):
            cluster.lab.fault("wipe", host)
        assert "no member can join while etcd member cp5 does not answer" in refusal(cluster, "cp4")
        reinstall(cluster, "cp4", "cp5")
        assert_renewed(cluster, before, "cp4", "cp5")


@pytest.mark.extended
def test_one_of_two_control_planes_needs_downtime_and_etcd_keeps_its_quorum(tmp_path):
    with Shape(controlplanes=2, workers=0).built(tmp_path) as cluster:
        before = members(cluster)
        assert "one member would be left" in refusal(cluster, "cp2")
        reinstall(cluster, "cp2", talos_allow="downtime")
        assert_renewed(cluster, before, "cp2")


@pytest.mark.extended
@in_a_fork
def test_a_control_plane_is_not_finished_until_its_api_server_serves(cluster):
    before, patch = members(cluster), "host_patches/cp3/api-server.yaml"
    cluster.lab.fault("wipe", "cp3")
    cluster.project.write(patch, "cluster: {apiServer: {extraArgs: {no-such-flag: x}}}")
    with pytest.raises(TalosError, match="waiting for the API server of cp3"):
        reinstall(cluster, "cp3", talos_wait_timeout=120)
    assert cluster.cordoned() == {"cp3"}

    cluster.project.write(patch, "cluster: {apiServer: {extraArgs: {v: '2'}}}")
    reinstall(cluster, "cp3")
    assert_renewed(cluster, before, "cp3")
