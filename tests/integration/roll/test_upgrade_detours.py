"""One worker's upgrade when something goes wrong around it, by the older call and by the lifecycle API."""

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal, TalosError
from ansible_collections.bronze.talos.plugins.module_utils._clients.talos_api import TalosApi
from support.lab import Lab, needs_talosctl
from support.rolling import BARE, Rolling, running_cluster

MARK = "machine: {env: {MARK: staged}}"
OLDER, NEWER = "v1.12.6", "v1.13.0"
# In memory an interpreter stands in for talosctl 1.13, so these tests also run with the real one.
WITH_NEWER = pytest.param("newer", marks=[needs_talosctl(13), pytest.mark.also_real])
on_both = pytest.mark.parametrize("cluster", ["older", WITH_NEWER], indirect=True)
on_older = pytest.mark.parametrize("cluster", ["older"], indirect=True)
on_newer = pytest.mark.parametrize("cluster", [WITH_NEWER], indirect=True)


def small_cluster(folders, version):
    with running_cluster(
        folders.mktemp("detours"), BARE, controlplanes=1, workers=2, no_storage=True, talos_version=version
    ) as running:
        yield running


@pytest.fixture(scope="module")
def older(tmp_path_factory):
    yield from small_cluster(tmp_path_factory, OLDER)


@pytest.fixture(scope="module")
def newer(tmp_path_factory):
    yield from small_cluster(tmp_path_factory, NEWER)


@pytest.fixture
def cluster(request):
    running = request.getfixturevalue(request.param)
    running.new_writes()
    yield running
    assert running.lab.audit() == []
    assert running.out_of_service() == running.cordoned() == set()


def ask_for_upgrade(cluster, host="w1"):
    cluster.project.set(host, talos_schematic=cluster.new_schematic())


def stage_by_hand(cluster, host):
    cluster.project.talosctl(cluster.lab.address(host), "patch", "machineconfig", "--mode=staged", "--patch", MARK)
    cluster.new_writes()


class Killed(BaseException):
    """Nothing catches it, so the run cleans up as little as a killed one."""


def upgrade_until(cluster, monkeypatch, command, **variables):
    call = TalosApi.call

    def dying(api, target, *arguments, **options):
        if arguments[0] == command:
            raise Killed
        return call(api, target, *arguments, **options)

    with monkeypatch.context() as patched:
        patched.setattr(TalosApi, "call", dying)
        with pytest.raises(Killed):
            cluster.module("talos_upgrade", "w1", **variables)


@on_both
def test_a_node_that_cannot_pull_its_image_stays_in_service(cluster):
    wanted = {"talos_schematic": cluster.new_schematic(), "limit": ["w1", "w2"]}
    with cluster.fault("no-mirror", "w2"):
        with pytest.raises(Refusal, match=r"^w2: .* it cannot be pulled: .*mirror\.lab"):
            cluster.module("talos_operation name=upgrade defer_rollouts=true", **wanted)
        for module in ("talos_maintenance phase=begin", "talos_upgrade"):
            with pytest.raises(Refusal, match="it cannot be pulled"):
                cluster.module(module, "w2", **wanted)
        mirror = "machine: {registries: {mirrors: {registry.example: {endpoints: ['https://mirror.example']}}}}"
        with pytest.raises(Refusal, match="It still has its old registry settings"):
            cluster.module("talos_upgrade", "w2", talos_patches=[mirror], **wanted)
    with cluster.fault("slow-pull", "w2"), pytest.raises(Refusal, match=r"cannot be pulled: .* within 2 s"):
        cluster.module("talos_upgrade", "w2", talos_wait_timeout=2, **wanted)
    assert set(cluster.new_rpcs()) == {"ImagePull"}


@on_older
def test_an_upgrade_call_that_breaks_is_quoted_and_leaves_nothing_staged(cluster):
    cluster.lab.fault("broken-upgrade", "w1")
    variables = {"talos_schematic": cluster.new_schematic(), "talos_patches": [MARK], "talos_wait_timeout": 10}
    with pytest.raises(TalosError, match=r"w1 still runs as before.*talosctl upgrade failed .* reset by peer"):
        cluster.module("talos_upgrade", "w1", **variables)
    assert cluster.new_rpcs() == ["ImagePull", "ApplyConfiguration", "Upgrade", "ApplyConfiguration"]
    assert "MARK" not in cluster.config("w1", "persistent")


@on_older
def test_a_reboot_that_is_acknowledged_and_dropped_is_reported(cluster):
    cluster.lab.fault("dropped-reboot", "w1")
    with pytest.raises(TalosError, match="is not going down: it had accepted the call"):
        cluster.module("talos_upgrade", "w1", {"reboot": True}, talos_wait_timeout=6)


@on_both
def test_a_staged_config_that_the_inventory_lacks_is_drift_and_no_reboot_makes_it_live(cluster):
    stage_by_hand(cluster, "w1")
    entry = cluster.plan()["w1"]
    assert (entry["action"], entry["staged"]) == ("apply", ["machine.env.MARK"])
    assert cluster.module("talos_patch", "w1")["changed"]
    assert cluster.plan()["w1"]["action"] == "none"

    stage_by_hand(cluster, "w1")
    assert cluster.module("talos_patch", "w1", talos_patches=["machine: {env: {OTHER: one}}"])["action"] == "wait"
    assert "MARK" not in cluster.config("w1", "persistent")

    stage_by_hand(cluster, "w1")
    cluster.module("talos_upgrade", "w1", {"reboot": True})
    assert "MARK" not in cluster.config("w1")


@on_older
def test_the_installer_gets_the_new_kernel_arguments_with_the_new_image(cluster):
    for argument in ("nosmt", "quiet"):
        patch = {"machine": {"install": {"grubUseUKICmdline": False, "extraKernelArgs": [argument]}}}
        cluster.project.set("w2", talos_patches=[patch], talos_schematic=cluster.new_schematic())
        cluster.module("talos_upgrade", "w2")
        assert cluster.lab.show("w2")["kernel_arguments"] == [argument]
    assert cluster.plan()["w2"]["action"] == "none"


@on_older
def test_a_new_image_is_not_rebooted_or_left_before_talos_calls_it_ready(cluster):
    ask_for_upgrade(cluster)
    cluster.lab.fault("slow-ready", "w1", "6")
    cluster.module("talos_upgrade", "w1")
    assert cluster.lab.show("w1")["fallback"] is None


@on_newer
def test_a_run_that_dies_after_the_install_reboots_next_time_and_installs_nothing(cluster, monkeypatch):
    cluster.project.set("w1", talos_version="v1.13.2")
    upgrade_until(cluster, monkeypatch, "reboot")
    armed = "Talos v1.13.2 is installed, and any reboot starts it"
    assert armed in cluster.plan()["w1"]["waits_for_upgrade"]
    cluster.project.run("resume", talos_nodes="w1").says(f"w1: its other boot slot: {armed}")
    assert cluster.rows()["w1"]["armed"] == armed
    for taken_back in ({"talos_version": NEWER}, {"talos_schematic": cluster.new_schematic()}):
        with pytest.raises(Refusal, match=f"the inventory: it asks for .*, but {armed}.*talos.rollback"):
            cluster.module("talos_upgrade", "w1", {"reboot": True}, **taken_back)

    cluster.module("talos_upgrade", "w1")
    assert [rpc for rpc in cluster.new_rpcs() if rpc in ("LifecycleUpgrade", "Reboot")] == [
        "LifecycleUpgrade",
        "Reboot",
    ]
    assert (cluster.rows()["w1"]["talos"], cluster.entries()["w1"]["armed"]) == ("v1.13.2", None)
    assert sorted(image.split()[0] for image in cluster.lab.show("w1")["slots"].values()) == [NEWER, "v1.13.2"]


@on_newer
def test_an_install_whose_connection_breaks_is_booted_before_anything_is_installed_again(cluster):
    ask_for_upgrade(cluster)
    cluster.lab.fault("broken-upgrade", "w1")
    with cluster.fault("slow-install", "w1", value="10"):
        with pytest.raises(TalosError, match=r"reset by peer.*may be installed.*w1 stays drained"):
            cluster.module("talos_upgrade", "w1")
        cluster.new_writes()
        cluster.module("talos_upgrade", "w1")
    assert "LifecycleUpgrade" not in cluster.new_rpcs()
    assert not cluster.plan()["w1"]["waits_for_upgrade"]


@on_newer
def test_a_failed_installer_is_quoted_and_the_next_run_still_gets_there(cluster):
    ask_for_upgrade(cluster)
    cluster.lab.fault("failing-installer", "w1")
    with pytest.raises(TalosError, match=r"failed to mount the boot partition.*may be installed"):
        cluster.module("talos_upgrade", "w1", talos_patches=[MARK])
    assert cluster.cordoned() == set()
    assert "ApplyConfiguration" not in cluster.new_rpcs()
    # Whether the slots were switched cannot be known, so it boots first. That reboot must not cost the new image.
    cluster.module("talos_upgrade", "w1")
    assert [rpc for rpc in cluster.new_rpcs() if rpc in ("LifecycleUpgrade", "Reboot")] == [
        "Reboot",
        "LifecycleUpgrade",
        "Reboot",
    ]
    assert not cluster.plan()["w1"]["waits_for_upgrade"]


@on_newer
def test_a_dropped_reboot_after_the_install_keeps_the_node_drained(cluster):
    ask_for_upgrade(cluster)
    cluster.lab.fault("dropped-reboot", "w1")
    with pytest.raises(TalosError, match="is installed, and any reboot starts it, so w1 stays drained"):
        cluster.module("talos_upgrade", "w1", talos_patches=[MARK], talos_wait_timeout=8)
    assert cluster.cordoned() == {"w1"}
    assert "MARK" not in cluster.config("w1", "persistent")
    cluster.module("talos_upgrade", "w1")


@on_newer
def test_an_only_control_plane_is_upgraded_although_the_api_goes_away_with_it(cluster):
    cluster.lab.expect("quorum-lost")
    assert cluster.module("talos_upgrade", "cp1", talos_version="v1.13.2", talos_allow="downtime")["changed"]
    assert cluster.entries()["cp1"]["armed"] is None


@needs_talosctl(13)
def test_the_audit_catches_a_second_install_in_one_boot(tmp_path):
    with Lab(tmp_path, controlplanes=1, workers=0, talos_version=NEWER) as lab:
        own = Rolling(lab)
        own.project.set(**BARE)
        for module in ("talos_secrets", "talos_credentials admin_files=true", "talos_patch"):
            own.module(module)
        for _ in range(2):
            own.project.talosctl(
                lab.address("cp1"), "upgrade", "--no-reboot", "--image", "ghcr.io/siderolabs/installer:v1.13.2"
            )
        assert [harm["kind"] for harm in lab.audit()] == ["running slot erased"]


@needs_talosctl(13, 14)
@on_older
def test_a_running_config_that_the_next_talos_rejects_is_refused_before_the_drain(cluster):
    no_host_dns = {"talos_patches": ["machine: {features: {hostDNS: {enabled: false}}}"]}
    old_tls = {"talos_patches": ["cluster: {apiServer: {extraArgs: {tls-min-version: VersionTLS12}}}"]}
    cluster.module("talos_patch", "w1", **no_host_dns)
    cluster.module("talos_patch", "cp1", **old_tls)
    cluster.new_writes()
    with pytest.raises(Refusal, match=r"does not fit Talos v1\.13: .*forwardKubeDNSToHost"):
        cluster.module("talos_upgrade", "w1", talos_version="v1.13.9")
    with pytest.raises(Refusal, match=r"talos_patches\[0\]: tls-min-version: Talos v1\.14 sets this flag itself"):
        cluster.module("talos_upgrade", "cp1", talos_version="v1.14.0", **old_tls)
    with pytest.raises(Refusal, match=r"does not fit Talos v1\.14: tls-min-version"):
        cluster.module("talos_upgrade", "cp1", talos_version="v1.14.0")
    assert cluster.new_writes() == []
    for host in ("w1", "cp1"):
        cluster.module("talos_patch", host)


@on_older
def test_an_image_that_the_hardware_would_not_start_needs_consent(cluster):
    """On w1, an image that no factory built would be the one from before its upgrade, as if picked in the boot menu."""

    def refusal(**variables):
        with pytest.raises(Refusal) as refused:
            cluster.module("talos_upgrade", "w2", talos_version="v1.12.7", **variables)
        return str(refused.value)

    cluster.project.set("w2", talos_schematic=None)
    cluster.lab.fault("board", "w2")
    assert "overlay is rpi_generic and the new image's is none" in refusal(talos_schematic=cluster.new_schematic())
    other = {"overlay": {"image": "siderolabs/sbc-rockchip", "name": "rock64"}}
    assert "the new image's is rock64" in refusal(talos_schematic=other)
    assert cluster.module("talos_upgrade", "w2", check_mode=True, talos_version="v1.12.7")["changed"]

    cluster.lab.fault("own-image", "w2")
    assert "no Image Factory built the node's image" in refusal()
    cluster.lab.fault("secure-boot", "w2")
    assert "Secure Boot with an image that no Image Factory built" in refusal(talos_schematic=other)
    assert cluster.module("talos_upgrade", "w2", check_mode=True, talos_version="v1.12.7", talos_allow="replace_image")[
        "changed"
    ]
    assert cluster.new_writes() == []

    cluster.lab.fault("secure-boot", "w1")
    assert cluster.module("talos_upgrade", "w1", talos_version="v1.12.7")["changed"]
