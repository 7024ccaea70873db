"""The real clients of Talos 1.12 to 1.14, each chosen or downloaded for the nodes that it fits."""

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from lab import programs
from support.lab import BIN, Lab, needs_talosctl
from support.migration import host_variables, migrate
from support.offline import PaperCluster
from support.rolling import BARE, Rolling, running_cluster

pytestmark = [needs_talosctl(13, 14), pytest.mark.extended]
SMALL = {"controlplanes": 1, "workers": 2, "no_storage": True}
KIND_OF_1_14 = "{apiVersion: v1alpha1, kind: SysctlConfig, params: {vm.swappiness: '1'}}"


@pytest.fixture
def only_1_12_at_hand(monkeypatch):
    monkeypatch.delenv("BRONZE_NEWER_CLIENTS")


def downloaded(cluster):
    return sorted(path.parent.name for path in cluster.project.home.glob(".cache/*/downloads/*/*/talosctl-*"))


def versions(cluster):
    return {host: row["talos"] for host, row in cluster.rows().items()}


@pytest.mark.also_real
@pytest.mark.usefixtures("only_1_12_at_hand")
def test_a_cluster_with_talos_1_12_and_1_14_needs_no_switching(tmp_path):
    with running_cluster(tmp_path, BARE, **SMALL) as cluster:
        project = cluster.project
        project.set("w1", talos_version="v1.14.0")

        # Offline, the upgrade stops in its plan, and all else goes on with the client at hand.
        offline = {"talos_talosctl_repo": f"{repository(cluster)}/empty"}
        project.fail("upgrade", **offline).says("installing Talos v1.14.0 needs talosctl v1.14 or later", "save it as")
        assert (cluster.new_writes(), cluster.cordoned(), downloaded(cluster)) == ([], set(), [])

        project.run("upgrade", "--check").says("Downloading")
        assert "Downloading" not in project.run("upgrade").text
        assert versions(cluster) == {"cp1": "v1.12.6", "w1": "v1.14.0", "w2": "v1.12.6"}
        project.run("status", **offline).says("v1.14.0")
        project.run("plan", talos_fail_on_drift=True, **offline)

        # Only talosctl 1.14 knows this kind, and only 1.12 reads the wiped w2.
        project.set("w1", talos_patches=[KIND_OF_1_14])
        project.run("remove", talos_nodes="w2", talos_confirm="w2")
        project.run("site", talos_confirm="w2")
        assert "SysctlConfig" in cluster.config("w1")
        assert project.run("site").changed == set()
        assert (downloaded(cluster), cluster.lab.audit()) == (["v1.14.0"], [])

        talosconfig = str(cluster.lab.cluster_dir / "out" / "talosconfig")
        source = {"talos_adopt_talosconfig": talosconfig, "talos_adopt_endpoint": cluster.lab.address("cp1")}
        migrate(tmp_path / "new", "cluster", talos_talosctl_repo=repository(cluster), **source)
        assert {host: own["talos_version"] for host, own in host_variables(tmp_path / "new").items()} == versions(
            cluster
        )


def repository(cluster):
    return host_variables(cluster.lab.directory)["cp1"]["talos_talosctl_repo"]


def test_the_jobs_of_an_emergency_need_no_download_while_any_client_is_at_hand(tmp_path, monkeypatch):
    with running_cluster(tmp_path, BARE, talos_version="v1.14.0", **SMALL) as built:
        monkeypatch.delenv("BRONZE_NEWER_CLIENTS")
        cluster = Rolling(built.lab)
        project = cluster.project
        project.set(talos_talosctl_repo=f"{repository(cluster)}/empty")
        project.fail("plan").says("rendering contract v1.14 needs talosctl v1.14 or later")

        project.run("status").says("v1.14.0")
        snapshot = cluster.module("talos_backup")["path"]
        cluster.lab.expect("quorum-lost", "reboot-without-a-drain")
        cluster.lab.kubectl("create", "configmap", "too-late")
        project.run("restore", talos_snapshot=snapshot, talos_confirm="lab", talos_allow="downtime")
        assert cluster.lab.get("configmap", "too-late", "default") is None
        project.run("remove", talos_nodes="w2", talos_confirm="w2")
        assert (cluster.lab.get("node", "w2"), cluster.lab.audit()) == (None, [])


def test_a_machine_that_booted_an_older_iso_than_its_client_reads_is_installed(tmp_path):
    with Lab(tmp_path, **SMALL) as lab:
        cluster = Rolling(lab)
        cluster.project.set(**BARE, talos_version="v1.14.0")
        assert "Downloading" not in cluster.project.run("site").text
        assert set(versions(cluster).values()) == {"v1.14.0"}


@pytest.mark.usefixtures("only_1_12_at_hand")
def test_a_config_that_the_client_at_hand_rejects_is_judged_by_the_nodes_own(tmp_path):
    with Lab(tmp_path, **SMALL) as lab:
        cluster = Rolling(lab)
        cluster.project.set(**BARE, talos_version="v1.14.0")
        cluster.module("talos_secrets")
        cluster.module("talos_render")
        assert downloaded(cluster) == []

        cluster.project.set("w1", talos_patches=[KIND_OF_1_14])
        with pytest.raises(Refusal, match=r"(?s)too old for the kind SysctlConfig.*/v1\.14\.0/talosctl-.* save it as"):
            cluster.module("talos_render", talos_talosctl_repo=f"{repository(cluster)}/empty")
        cluster.module("talos_render")
        assert "SysctlConfig" in (lab.cluster_dir / "out" / "configs" / "w1.yaml").read_text()
        assert downloaded(cluster) == ["v1.14.0"]


@pytest.mark.parametrize("talos", ["v1.12.6", "v1.14.0"])
def test_every_client_that_fits_renders_the_same_bytes(tmp_path, talos):
    patches = [
        "machine: {sysctls: {vm.swappiness: 1}, kubelet: {extraArgs: {v: 2}}, network: {searchDomains: []}}",
        "{apiVersion: v1alpha1, kind: LinkConfig, name: eth0, addresses: [{address: 192.0.2.11/24}]}",
        "{apiVersion: v1alpha1, kind: EthernetConfig, name: eth0, wakeOnLan: []}",
        "{apiVersion: v1alpha1, kind: WatchdogTimerConfig, device: /dev/watchdog0, timeout: 120s}",
    ]
    storage = {"talos_storage_preset": "longhorn-v1", "talos_storage_disk_selector": "!system_disk"}
    cluster = PaperCluster(tmp_path, talos_version=talos, talos_patches=patches, **storage)
    clients = [BIN / "talosctl", programs.own_talosctl(13), programs.own_talosctl(14)]
    for host in ("cp1", "w1"):
        first, *others = (cluster.render(host, talos_talosctl=str(client)).text for client in clients)
        assert others == [first, first]
