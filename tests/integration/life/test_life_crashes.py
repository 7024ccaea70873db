"""rollback, shutdown, startup, replace_disk and destroy are killed after one of their writes and run again."""

import pytest

from support.crashes import crash_and_rerun, points, writes_of
from support.rolling import BARE, running_cluster
from support.storage_site import Site

pytestmark = [pytest.mark.long, pytest.mark.extended]
HOSTS = ["w1", "w2", "cp1"]
ONE_NODE = {"talos_nodes": "w1", "talos_confirm": "w1"}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    variables = BARE | {"talos_wait_timeout": 120}
    with running_cluster(tmp_path_factory.mktemp("crashes"), variables, controlplanes=1, workers=2) as cluster:
        cluster.lab.kube("longhorn-install")
        cluster.add_volume("pair", "w1", "w2")
        yield cluster


def sweep(cluster, playbook, before, after, **request):
    """`before` makes work for the playbook, and `after` asserts its end."""
    before()
    writes = writes_of(cluster, playbook, **request)
    after()
    for point in points(writes, [(0.3, 0.8)]):
        before()
        was_killed = crash_and_rerun(cluster, point, writes, playbook, **request)
        after()
        if not was_killed:
            break


def assert_serving(cluster):
    cluster.wait_for_volumes()
    assert cluster.out_of_service() == cluster.cordoned() == set()
    assert Site(cluster.lab).holders("pair") == ["w1", "w2"]
    assert Site(cluster.lab).is_untouched("w1")
    assert cluster.lab.audit() == []


def test_a_killed_rollback_ends_on_the_old_image(cluster):
    def after():
        assert (cluster.rows()["w1"]["talos"], cluster.entries()["w1"]["armed"]) == ("v1.12.6", None)
        assert cluster.new_rpcs().count("Rollback") == 1
        assert_serving(cluster)

    sweep(
        cluster, "rollback", lambda: cluster.module("talos_upgrade", "w1", talos_version="v1.12.7"), after, **ONE_NODE
    )


def test_a_killed_disk_replacement_ends_with_the_new_disk(cluster):
    def before():
        # The swap has come first, so that one run has all the steps.
        cluster.lab.fault("swap-disk", "w1")
        Site(cluster.lab).wait_for_disk("w1", "False")

    def after():
        Site(cluster.lab).wait_for_disk("w1", "True")
        assert_serving(cluster)

    sweep(cluster, "replace_disk", before, after, **ONE_NODE)


@pytest.mark.parametrize("playbook", ["shutdown", "startup"])
def test_a_killed_shutdown_or_startup_rebuilds_nothing(cluster, playbook):
    def ages():
        return sorted(each["spec"]["healthyAt"] for each in cluster.lab.get("replicas.longhorn.io"))

    def switch_on():
        assert {row["stage"] for row in cluster.rows().values()} == {"unreachable"}
        for host in HOSTS:
            cluster.lab.fault("up", host)

    def before():
        if playbook == "startup":
            cluster.module("talos_shutdown", talos_confirm="lab")
            switch_on()

    def after():
        if playbook == "shutdown":
            switch_on()
            cluster.module("talos_startup")
        assert_serving(cluster)
        assert ages() == at_first
        assert (
            not cluster.lab.get("configmap", "bronze-talos", "kube-system")["metadata"].get("annotations", {}).get(NOTE)
        )

    at_first = ages()
    cluster.lab.expect("quorum-lost")
    sweep(cluster, playbook, before, after, talos_confirm="lab")


def test_a_killed_destroy_ends_with_every_machine_in_maintenance_mode(cluster):
    def before():
        if (cluster.lab.cluster_dir / "out" / "destroyed").exists():
            cluster.project.run("site")

    def after():
        assert {row["stage"] for row in cluster.rows().values()} == {"maintenance"}

    cluster.lab.expect("quorum-lost", "reboot-without-a-drain", "volume-faulted")
    sweep(cluster, "destroy", before, after, talos_confirm="lab")
