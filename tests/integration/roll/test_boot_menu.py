"""A new image that does not boot, and an operator who picks the old one in the boot menu."""

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import DeadlineExpired, Refusal, TalosError
from support.lab import needs_talosctl, wait_until
from support.rolling import BARE, running_cluster

NEW = "v1.12.7"
SHORT_WAIT = {"talos_wait_timeout": 10}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    variables = BARE | {"talos_wait_timeout": 90}
    with running_cluster(tmp_path_factory.mktemp("menu"), variables, controlplanes=1, workers=1, no_storage=True) as up:
        yield up


@pytest.fixture
def cluster(running):
    yield running
    running.lab.fault("clear", "w1")
    assert running.lab.audit() == []
    assert running.out_of_service() == running.cordoned() == set()


def pick_old_image(cluster):
    cluster.lab.fault("boot-menu", "w1")
    wait_until(lambda: cluster.lab.show("w1")["fallback"] is None, "the old image to be ready")
    cluster.new_writes()


def rescue_from_broken_upgrade(cluster, **wanted):
    cluster.lab.fault("broken-image", "w1")
    with pytest.raises(DeadlineExpired, match="w1 to boot"):
        cluster.module("talos_upgrade", "w1", **wanted, **SHORT_WAIT)
    pick_old_image(cluster)


def roll_back(cluster, **variables):
    return cluster.module("talos_upgrade", "w1", {"rollback": True}, **variables)


def boots_what_it_runs(cluster):
    slots = cluster.lab.show("w1")
    return slots["default"] == slots["running"] is not None


def assert_nothing_restarts_it(cluster, cause, **wanted):
    for options in ({}, {"reboot": True}):
        with pytest.raises(Refusal, match=f"w1: its boot loader: {cause}.*rollback -e talos_nodes=w1"):
            cluster.module("talos_upgrade", "w1", options, **wanted)
    with pytest.raises(Refusal, match=f"w1: its boot loader: {cause}"):
        cluster.module("talos_operation name=upgrade defer_rollouts=true", limit=["w1"], **wanted)
    assert cluster.new_writes() == []


@pytest.mark.parametrize(("loader", "change"), [("sd-boot", "version"), ("sd-boot", "schematic"), ("grub", "version")])
def test_the_only_good_image_is_kept_and_rollback_makes_it_the_default(cluster, loader, change):
    if loader == "grub":
        cluster.lab.fault("grub", "w1")
    wanted = {"talos_version": NEW} if change == "version" else {"talos_schematic": cluster.new_schematic()}
    rescue_from_broken_upgrade(cluster, **wanted)

    assert_nothing_restarts_it(cluster, "its next boot starts another image", **wanted)
    assert "its next boot starts another image" in cluster.plan()["w1"]["waits_for_upgrade"][0]
    roll_back(cluster)

    assert cluster.new_rpcs() == ["Rollback"]
    assert boots_what_it_runs(cluster)
    assert not roll_back(cluster)["changed"]
    assert cluster.module("talos_upgrade", "w1", {"reboot": True})["changed"]


def test_a_node_that_is_rescued_while_the_upgrade_waits_is_not_taken_to_have_fallen_back(cluster):
    cluster.lab.fault("broken-image", "w1")
    with cluster.lab.executor() as pool:
        upgrade = pool.submit(cluster.module, "talos_upgrade", "w1", talos_version=NEW)
        wait_until(lambda: cluster.lab.show("w1")["running"] is None, "the reboot")
        pick_old_image(cluster)
        with pytest.raises(Refusal, match="the node came back with"):
            upgrade.result()

    assert_nothing_restarts_it(cluster, "its next boot starts another image", talos_version=NEW)
    roll_back(cluster)
    assert boots_what_it_runs(cluster)


def test_a_toggle_whose_reboot_was_dropped_is_not_undone(cluster):
    rescue_from_broken_upgrade(cluster, talos_version=NEW)
    cluster.lab.fault("dropped-reboot", "w1")
    with pytest.raises(TalosError, match="is not going down"):
        roll_back(cluster, talos_wait_timeout=6)

    roll_back(cluster)

    assert cluster.new_rpcs() == ["Rollback", "Reboot"]
    assert boots_what_it_runs(cluster)


def test_where_grub_shows_nothing_a_boot_that_fails_shows_the_default(cluster):
    cluster.lab.fault("grub", "w1")
    rescue_from_broken_upgrade(cluster, talos_version=NEW)
    # Only the first boot after the install logs that Talos had not fallen back.
    pick_old_image(cluster)
    assert_nothing_restarts_it(cluster, "its next boot may start", talos_version=NEW)

    with pytest.raises(DeadlineExpired, match=r"boot menu.*talos\.rollback"):
        roll_back(cluster, **SHORT_WAIT)
    pick_old_image(cluster)
    roll_back(cluster)

    assert cluster.new_rpcs() == ["Rollback"]
    assert boots_what_it_runs(cluster)


def test_where_grub_has_fallen_back_one_boot_shows_it(cluster):
    cluster.lab.fault("grub", "w1")
    cluster.lab.fault("fallback", "w1")
    wanted = {"talos_schematic": cluster.new_schematic()}
    with pytest.raises(Refusal, match="the node came back with"):
        cluster.module("talos_upgrade", "w1", **wanted)
    cluster.new_writes()
    assert_nothing_restarts_it(cluster, "its next boot may start", **wanted)

    roll_back(cluster)

    assert cluster.new_rpcs() == ["Reboot"]
    assert cluster.module("talos_upgrade", "w1", **wanted)["changed"]


def test_where_sd_boot_has_fallen_back_the_upgrade_is_simply_tried_again(cluster):
    cluster.lab.fault("fallback", "w1")
    wanted = {"talos_schematic": cluster.new_schematic()}
    with pytest.raises(Refusal, match="the node came back with"):
        cluster.module("talos_upgrade", "w1", **wanted)
    assert cluster.module("talos_upgrade", "w1", **wanted)["changed"]


def test_an_upgrade_by_another_tool_is_noticed_too(cluster):
    image = f"ghcr.io/siderolabs/installer:{NEW}"
    cluster.lab.fault("broken-image", "w1")
    cluster.project.talosctl(cluster.lab.address("w1"), "upgrade", "--image", image, "--wait=false")
    wait_until(lambda: cluster.lab.show("w1")["running"] is None, "the reboot")
    pick_old_image(cluster)

    assert_nothing_restarts_it(cluster, "its next boot starts another image", talos_version=NEW)
    roll_back(cluster)

    assert cluster.new_rpcs() == ["Rollback"]
    assert boots_what_it_runs(cluster)


@needs_talosctl(13)
@pytest.mark.also_real
def test_an_image_that_was_installed_through_the_lifecycle_api_is_taken_back_too(tmp_path):
    with running_cluster(tmp_path, BARE, controlplanes=1, workers=1, no_storage=True, talos_version="v1.13.0") as up:
        rescue_from_broken_upgrade(up, talos_version="v1.13.2")
        assert_nothing_restarts_it(up, "its next boot starts another image", talos_version="v1.13.2")

        roll_back(up)

        assert boots_what_it_runs(up)
        assert up.module("talos_upgrade", "w1", talos_version="v1.13.2")["changed"]
        assert up.lab.audit() == []
