"""Restores of a cluster whose disks or secrets have changed since the snapshot. The tests share it, in order."""

import base64
import json

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal, TalosError
from ansible_collections.bronze.talos.plugins.module_utils._operations.restore import restore as restoring
from support.in_process import open_context
from support.lab import wait_until
from support.rolling import BARE, running_cluster
from support.storage_site import LONGHORN, Site

WORKERS = ["w1", "w2", "w3"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    variables = {**BARE, "talos_wait_timeout": 120}
    with running_cluster(tmp_path_factory.mktemp("storage"), variables, controlplanes=1, workers=3) as cluster:
        cluster.lab.expect("quorum lost", "reboot without a drain", "volume faulted")
        cluster.lab.kube("longhorn-install")
        yield cluster


@pytest.fixture
def site(cluster):
    site = Site(cluster.lab)
    site.clear()
    return site


def back_up(cluster):
    return cluster.module("talos_backup", options={"directory": str(cluster.lab.directory / "vault")})["path"]


def restore(cluster, snapshot, **keywords):
    return cluster.module(
        "talos_operation name=restore", talos_snapshot=str(snapshot), **{"talos_confirm": "lab", **keywords}
    )


def folders(cluster, volume):
    """Of the volume's Replica objects."""
    specs = (each["spec"] for each in cluster.lab.get("replicas.longhorn.io"))
    return {(spec["nodeID"], spec["dataDirectoryName"]) for spec in specs if spec["volumeName"] == volume}


def manager_pods(lab):
    return set(lab.kubectl("get", "pods", "-n", LONGHORN, "-l", "app=longhorn-manager", "-o", "name").split())


def wait_for(cluster, **robustness):
    wait_until(lambda: cluster.robustness() == robustness, f"the volumes to be {robustness}")


def test_replicas_that_have_moved_are_never_served_empty_even_if_the_run_is_cut_off(cluster, site, monkeypatch):
    lab = cluster.lab
    cluster.add_volume("db", "w1", "w2")
    cluster.add_volume("solo", "w1")
    cluster.add_volume("still", "w2", "w3")
    before, snapshot = {name: folders(cluster, name) for name in ("db", "solo", "still")}, back_up(cluster)
    site.evacuate("w1", {"mode": "always"})
    site.evacuate("w1", {"state": "restored"})
    cluster.wait_for_volumes()
    ((new_home, new_folder),) = folders(cluster, "solo")

    forecast = "\n".join(restore(cluster, snapshot, talos_allow="downtime", check_mode=True)["corrections"])

    assert "volume db (default/db): the replica on w1 is discarded, because its folder is gone." in forecast
    assert f"Its data may be in {new_home}:/var/mnt/longhorn/replicas/{new_folder}." in forecast
    assert "still" not in forecast

    def cut_off(*_):
        raise TalosError("cut off")

    # The API is up, and the run has not written to it yet.
    with monkeypatch.context() as patched:
        patched.setattr(restoring, "delete_old_lease", cut_off)
        with pytest.raises(TalosError, match="cut off"):
            restore(cluster, snapshot, talos_allow="downtime")
    wait_for(cluster, db="healthy", solo="faulted", still="healthy")
    assert lab.audit() == []

    managers = manager_pods(lab)
    warnings = []
    result = restore(cluster, snapshot, talos_allow="downtime", warnings=warnings)

    wait_for(cluster, db="healthy", solo="faulted", still="healthy")
    assert lab.audit() == []
    assert {node for node, _ in folders(cluster, "db") & before["db"]} == {"w2"}
    assert folders(cluster, "still") == before["still"]
    assert site.status("solo")["state"] == "detached"
    assert new_folder in cluster.project.talosctl(lab.address(new_home), "list", "/var/mnt/longhorn/replicas")
    assert any("volume solo (default/solo): it stays down" in each for each in warnings)
    solo, site, reboot = result["next_steps"]
    assert (solo.split()[1], "talos.site`" in site, "talos.reboot -e" in reboot) == ("solo", True, True)
    assert managers
    assert not managers & manager_pods(lab)


def test_after_a_power_cut_the_database_file_is_restored_and_volumes_wait_for_their_disks(cluster, site, monkeypatch):
    lab = cluster.lab
    cluster.add_volume("db", "w1", "w2")
    cluster.add_volume("away", "w3")
    before = folders(cluster, "away")
    lab.kubectl("create", "configmap", "newest")
    snapshot = back_up(cluster)
    lab.fault("etcd-unhealthy", "cp1")
    copy = lab.directory / "db"
    talos = open_context(lab.directory).session.talos
    copy.write_bytes(talos.call(lab.address("cp1"), "read", "/var/lib/etcd/member/snap/db").raw)
    for host in WORKERS:
        lab.fault("down", host)
    # Without a control plane that works, they get no certificate for their API.
    lab.fault("up", "w1")
    lab.fault("up", "w2")
    with pytest.raises(Refusal, match="add -e talos_allow=unverified_snapshot"):
        restore(cluster, copy)
    assert "stays down until its folder is found on w1 or w2" in str(restore(cluster, snapshot, check_mode=True))

    wipe = restoring._wipe_together

    def wipe_and_cure(*arguments):
        wipe(*arguments)
        lab.fault("clear", "cp1")

    monkeypatch.setattr(restoring, "_wipe_together", wipe_and_cure)
    with pytest.raises(TalosError, match="volume away needs /var/mnt/longhorn on w3"):
        restore(cluster, copy, talos_allow="unverified_snapshot", talos_wait_timeout=40)

    (saved,) = (lab.cluster_dir / "out" / "snapshots").glob("*.before-restore.cp1.db")
    assert b"/registry/configmaps/default/newest" in saved.read_bytes()
    assert lab.get("configmap", "newest", "default")
    assert cluster.robustness()["away"] == "faulted"

    lab.fault("up", "w3")
    result = restore(cluster, copy, talos_allow="unverified_snapshot")

    assert result["wiped"] == []
    wait_for(cluster, db="healthy", away="healthy")
    assert folders(cluster, "away") == before
    assert lab.audit() == []


def test_credentials_that_a_rotation_replaced_do_not_come_back(cluster):
    lab = cluster.lab
    bundle = yaml.safe_load((lab.cluster_dir / "secrets.yaml").read_text())
    authority = base64.b64decode(bundle["certs"]["etcd"]["crt"]).decode()
    name, key = "extension-apiserver-authentication", "requestheader-client-ca-file"

    def published():
        return lab.get("configmap", name, "kube-system")["data"][key]

    current = published()
    lab.kubectl("patch", "configmap", name, "-n", "kube-system", "-p", json.dumps({"data": {key: current + authority}}))
    token = ("--type=bootstrap.kubernetes.io/token", "--from-literal=auth-extra-groups=system:bootstrappers:nodes")
    lab.kubectl("create", "secret", "generic", "bootstrap-token-abcdef", "-n", "kube-system", *token)
    snapshot = back_up(cluster)
    assert authority in published()

    result = restore(cluster, snapshot, talos_allow="downtime")

    assert result["revoked"] == ["bootstrap-token-abcdef"]
    assert lab.get("secret", "bootstrap-token-abcdef", "kube-system") is None
    assert published() == current
