"""Snapshots of etcd, and the ways back from them. The tests share one cluster, in order."""

import json
import subprocess
from pathlib import Path
from unittest import mock

import pyrage
import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal, TalosError
from ansible_collections.bronze.talos.plugins.module_utils._clients import snapshot_transfer
from ansible_collections.bronze.talos.plugins.module_utils._cluster.machines.observe import read_config
from ansible_collections.bronze.talos.plugins.module_utils._cluster.session import Session
from ansible_collections.bronze.talos.plugins.module_utils._operations.restore import restore as restoring
from ansible_collections.bronze.talos.plugins.module_utils._operations.restore.etcd_database import last_revision
from ansible_collections.bronze.talos.plugins.module_utils._operations.restore.scratch_etcd import ScratchEtcd
from ansible_collections.bronze.talos.plugins.module_utils._operations.restore.snapshot_contents import SnapshotContents
from ansible_collections.bronze.talos.plugins.module_utils._presets.cilium.preset import Cilium
from support.in_process import open_context, run_module
from support.lab import BIN, Lab, wait_until
from support.offline import bundle_text
from support.project import Project

pytestmark = pytest.mark.also_real

CONTROLPLANES = ["cp1", "cp2", "cp3"]
KEY = pyrage.x25519.Identity.generate()


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("restore"), controlplanes=3, workers=1, spare=1, no_storage=True) as lab:
        Project(lab.directory).run("site")
        lab.kubectl("create", "secret", "generic", "treasure", "--from-literal=gold=bars")
        yield lab


@pytest.fixture(scope="module")
def project(lab):
    return Project(lab.directory)


@pytest.fixture(scope="module")
def snapshot(lab):
    """Taken, as an upgrade takes it, under a Lease that is far from expiring."""
    holder = open_context(lab.directory, talos_lock_timeout=36000)
    holder.session.before_write()
    try:
        return back_up(lab, directory=str(lab.directory / "vault"))
    finally:
        holder.close()


def back_up(lab, **options):
    return Path(run_module(lab.directory, "talos_backup", options=options)["path"])


def restore(lab, snapshot, **keywords):
    return run_module(
        lab.directory,
        "talos_operation name=restore",
        talos_snapshot=str(snapshot),
        **{"talos_confirm": "lab", **keywords},
    )


def refusal_of(lab, snapshot, **keywords):
    before = lab.writes()
    with pytest.raises(Refusal) as refused:
        restore(lab, snapshot, **keywords)
    assert lab.writes() == before
    return str(refused.value)


def record(lab):
    return lab.get("configmap", "bronze-talos", "kube-system")


def assert_recovered(lab, project, members):
    assert lab.get("secret", "treasure", "default")["data"] == {"gold": "YmFycw=="}
    assert lab.get("configmap", "too-late", "default") is None
    listed = project.talosctl(lab.address("cp1"), "etcd", "members").splitlines()[1:]
    assert sorted(line.split()[2] for line in listed) == members
    assert lab.get("lease", "bronze-talos", "kube-system") is None
    assert json.loads(record(lab)["data"].get("journal", "{}")) == {}
    assert lab.audit() == []


def test_backup_is_private_and_prunes_only_the_clusters_own_old_snapshots(lab, project):
    old = [project.write(f"out/snapshots/etcd-lab-2020010{day}T000000Z.snapshot", "old") for day in (1, 2)]
    others = [project.write(f"out/snapshots/{name}", "") for name in ("etcd-lab-2-20200101T000000Z.snapshot", "mine")]
    before = lab.command("writes")
    project.environment["ANSIBLE_SHOW_CUSTOM_STATS"] = "1"

    run = project.run("backup", talos_backup_keep=2)

    (new,) = set(old[0].parent.iterdir()) - {*old, *others}
    assert [path.exists() for path in (*old, *others)] == [False, True, True, True]
    assert str(new) in run.output.partition("bronze_talos_backup")[2]
    assert new.stat().st_mode & 0o777 == 0o600
    subprocess.run([BIN / "etcdctl", "snapshot", "status", new], check=True, capture_output=True)
    assert lab.command("writes") == before
    assert not list(project.temporary.glob("bronze-talos-*"))


def test_check_mode_takes_no_snapshot(lab, tmp_path):
    before = lab.calls("EtcdSnapshot")
    assert run_module(lab.directory, "talos_backup", check_mode=True, talos_backup_dir=str(tmp_path))["changed"]
    assert (list(tmp_path.iterdir()), lab.calls("EtcdSnapshot")) == ([], before)


def test_a_snapshot_that_arrives_damaged_is_not_kept_and_costs_no_old_one(lab, tmp_path, monkeypatch):
    (old := tmp_path / "etcd-lab-20200101T000000Z.snapshot").touch()
    download = snapshot_transfer.download
    monkeypatch.setattr(snapshot_transfer, "download", lambda *arguments: b"?" + download(*arguments)[1:])
    with pytest.raises(TalosError, match="does not match its checksum"):
        back_up(lab, directory=str(tmp_path), keep=1)
    assert set(tmp_path.iterdir()) == {old, tmp_path / ".gitignore"}


def test_backup_passes_over_a_sick_member_and_the_leader(lab, tmp_path):
    lab.fault("etcd-unhealthy", "cp2")
    try:
        assert run_module(lab.directory, "talos_backup", talos_backup_dir=str(tmp_path))["source"] == "cp3"
    finally:
        lab.fault("clear", "cp2")


def test_a_snapshot_is_read_without_an_etcd(lab, snapshot):
    contents = SnapshotContents.read(snapshot.read_bytes())
    assert contents.record.to_data() == record(lab)["data"]
    assert (str(contents.kubernetes), str(contents.version_of(Cilium.agent))) == ("v1.34.3", "v1.20.90")
    assert not contents.talos_owns(Cilium.agent, "")
    assert contents.lease_version
    # etcd keeps a deleted key's history, and the Lease has been released since.
    assert SnapshotContents.read(back_up(lab).read_bytes()).lease_version is None


def verify(lab, snapshot, **keywords):
    return run_module(lab.directory, "talos_verify_snapshot", talos_verify=str(snapshot), **keywords)


def test_the_latest_snapshot_is_verified_in_a_scratch_etcd_and_none_is_taken(lab, project, snapshot, monkeypatch):
    before = lab.calls("EtcdSnapshot")
    monkeypatch.setitem(project.environment, "ETCDCTL_ENDPOINTS", "unix://the-users-own:1")

    run = project.run("backup", talos_verify="latest", talos_backup_dir=str(snapshot.parent))

    revision, count = last_revision(snapshot.read_bytes()), lab.kubectl("get", "secrets", "-A", "-o", "name").count("/")
    assert f"at revision {revision}. It restores into a scratch etcd." in run.output
    assert f"This bundle reads {count} of its {count} Secrets." in run.output
    assert lab.calls("EtcdSnapshot") == before


def test_without_an_etcd_a_snapshot_is_only_read(lab, snapshot, monkeypatch):
    served = verify(lab, snapshot)
    monkeypatch.setattr(ScratchEtcd, "is_installed", False)
    assert verify(lab, snapshot) | {"age": 0} == served | {"age": 0, "restored": False}
    assert (served["restored"], served.get("failed")) == (True, None)
    assert 0 <= served["age"] < 3600


def test_verifying_names_the_secrets_that_the_bundle_does_not_open(lab, project, snapshot):
    bundle = yaml.safe_load((lab.directory / "clusters/lab/secrets.yaml").read_text())
    bundle["secrets"]["secretboxencryptionsecret"] = "A" * 43 + "="
    result = verify(lab, snapshot, talos_secrets=yaml.safe_dump(bundle))
    assert (result["failed"], len(result["unreadable"])) == (True, result["secrets"])
    assert "default/treasure" in result["msg"]


def test_verifying_fails_without_a_recent_backup(lab, snapshot, tmp_path):
    with pytest.raises(Refusal, match="holds no snapshot of cluster lab"):
        verify(lab, "latest", talos_backup_dir=str(tmp_path))
    (old := tmp_path / "etcd-lab-20200101T000000Z.snapshot").write_bytes(snapshot.read_bytes())
    assert "over 8 days old" in verify(lab, "latest", talos_backup_dir=str(tmp_path))["msg"]
    assert "failed" not in verify(lab, old)


def test_a_truncated_snapshot_is_refused_with_nothing_changed(lab, snapshot, tmp_path):
    (short := tmp_path / "short").write_bytes(snapshot.read_bytes()[:-4096])
    assert "does not match its checksum" in refusal_of(lab, short, talos_allow="downtime")


def test_another_clusters_snapshot_is_refused(lab, snapshot):
    ours = yaml.safe_load((lab.cluster_dir / "secrets.yaml").read_text())
    ours["certs"]["k8s"] = yaml.safe_load(bundle_text())["certs"]["k8s"]
    assert "another certificate authority" in refusal_of(lab, snapshot, talos_secrets=ours, talos_allow="downtime")


def test_a_working_cluster_is_not_rolled_back_unasked(lab, snapshot):
    message = refusal_of(lab, snapshot, talos_confirm="cp1", limit=["cp1", "cp2"])
    for reason in ("talos_confirm=lab", "leaves out cp3", "add -e talos_allow=downtime"):
        assert reason in message


@pytest.mark.parametrize(
    ("machine", "reason"),
    [("spare1", "runs on control planes that this run cannot wipe"), ("w1", "is w1, not this"), ("cp1", "cp2 runs")],
)
def test_an_inventory_that_misses_the_real_control_planes_is_refused(lab, project, snapshot, machine, reason):
    original = project.inventory.read_text()
    inventory = yaml.safe_load(original)
    inventory["all"]["children"] = {"talos_controlplane": {"hosts": {"cp1": {"ansible_host": lab.address(machine)}}}}
    project.inventory.write_text(yaml.safe_dump(inventory))
    try:
        assert reason in refusal_of(lab, snapshot, talos_allow="downtime", talos_schedule_on_controlplanes=False)
    finally:
        project.inventory.write_text(original)


def test_a_local_volume_is_not_wiped_unasked_and_is_found_without_the_api(lab, snapshot, tmp_path):
    pinned = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["cp1"]}]}
    volume = {
        "capacity": {"storage": "1Gi"},
        "accessModes": ["ReadWriteOnce"],
        "local": {"path": "/var/data/ledger"},
        "claimRef": {"namespace": "default", "name": "books"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [pinned]}},
    }
    mounts = [{"name": "own", "mountPath": "/a", "subPath": "a"}, {"name": "seen", "mountPath": "/b", "readOnly": True}]
    pod = {
        "nodeName": "cp2",
        "containers": [{"name": "app", "image": "registry.k8s.io/pause:3.10", "volumeMounts": mounts}],
        "volumes": [{"name": name, "hostPath": {"path": f"/var/{name}"}} for name in ("own", "seen")],
    }
    objects = [
        {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "ledger"}, "spec": volume},
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "diary", "namespace": "kube-system"}, "spec": pod},
    ]
    manifest = yaml.safe_dump_all(objects)
    lab.kubectl("create", "--filename=-", stdin=manifest)
    lost = {
        "cp1": ["PersistentVolume ledger (/var/data/ledger, claim default/books)"],
        "cp2": ["the hostPath /var/own/a of pod kube-system/diary"],
    }
    try:
        assert f"cp1: {lost['cp1'][0]}: its data is only" in refusal_of(lab, snapshot, talos_allow="downtime")
        later = back_up(lab, directory=str(tmp_path))
    finally:
        lab.kubectl("delete", "--filename=-", "--wait=false", stdin=manifest)
    for host in CONTROLPLANES:
        lab.fault("etcd-unhealthy", host)
    try:
        assert "add -e talos_allow=local_data" in refusal_of(lab, later, talos_allow="wipe_data_disks")
        assert restore(lab, later, talos_allow="local_data", check_mode=True)["lost"] == lost
    finally:
        for host in CONTROLPLANES:
            lab.fault("clear", host)


def test_a_cluster_that_lost_quorum_is_restored_even_if_the_run_is_cut_off(lab, project, snapshot, monkeypatch):
    lab.kubectl("create", "configmap", "too-late")
    lab.fault("wipe", "cp2")
    lab.fault("down", "cp3")
    # Without quorum there is no API to drain through.
    lab.expect("reboot without a drain")
    with pytest.raises(Refusal, match="no member is healthy"):
        back_up(lab)
    assert "cp3: the machine: it does not answer" in refusal_of(lab, snapshot)
    before = lab.writes()
    with mock.patch.object(Session, "say") as say:
        forecast = restore(lab, snapshot, talos_confirm="lab,cp3", check_mode=True)
    assert "cp2: it will be installed, and erases /dev/sda (240 GB" in str(say.call_args_list)
    assert forecast["changed_hosts"] == ["cp1", "cp2", "w1"]
    assert (forecast["wiped"], forecast["installed"], lab.writes()) == (["cp1"], ["cp2"], before)

    def cut_off(*_):
        raise TalosError("cut off")

    with monkeypatch.context() as patched:
        patched.setattr(restoring, "settle", cut_off)
        with pytest.raises(TalosError, match="cut off"):
            restore(lab, snapshot, talos_confirm="lab,cp3")
    assert restore(lab, snapshot)["changed_hosts"] == ["cp1", "cp2", "w1"]

    assert [call["host"] for call in lab.calls("Reset")] == ["cp1"]
    assert [call["host"] for call in lab.calls("ServiceRestart")] == ["w1"]
    (saved,) = (lab.cluster_dir / "out" / "snapshots").glob("*.before-restore.snapshot")
    assert b"too-late" in saved.read_bytes()
    (database,) = saved.parent.glob("*.before-restore.cp1.db")
    assert b"too-late" in database.read_bytes()
    assert database.stat().st_mode & 0o777 == 0o600
    assert_recovered(lab, project, ["cp1", "cp2"])


def test_new_control_planes_are_restored_from_an_encrypted_snapshot(lab, project):
    encrypted = back_up(lab, recipients=[str(KEY.to_public())])
    assert b"/registry/" not in encrypted.read_bytes()
    lab.kubectl("create", "configmap", "too-late")
    lab.fault("wipe", "cp1")
    lab.fault("wipe", "cp2")
    project.set("cp3", ansible_host=lab.address("spare1"))
    wait_until(lambda: lab.kubectl("get", "namespaces", "--request-timeout=5s", check=False) == "", "etcd to be gone")
    assert "talos_backup_identity" in refusal_of(lab, encrypted)

    secret = project.write("key.txt", f"# made by age-keygen\n{KEY}\n")
    variables = {
        "talos_backup_identity": f"{{{{ lookup('file', '{secret}') }}}}",
        "talos_kubernetes_version": "v1.34.9",
    }
    run = project.run("restore", "-vv", talos_snapshot=str(encrypted), talos_confirm="lab", **variables)

    assert str(KEY) not in run.output
    assert not list(project.temporary.glob("bronze-talos-*"))
    assert_recovered(lab, project, CONTROLPLANES)
    assert json.loads(record(lab)["data"]["node.cp3"])["uuid"] == lab.machines()["spare1"]["uuid"]
    config = read_config(open_context(lab.directory).session.talos, lab.address("spare1"))
    assert "cni" not in config.inline_manifests
    assert str(config.kubernetes_versions["kube-apiserver"]) == "v1.34.3"
    assert not run_module(lab.directory, "talos_plan")["differs"]


def test_a_working_cluster_is_rolled_back_with_consent_but_not_under_another_run(lab, project, snapshot):
    lab.kubectl("create", "configmap", "too-late")
    other = open_context(lab.directory)
    other.session.before_write()
    try:
        assert "another run is at work" in refusal_of(lab, snapshot, talos_allow="downtime")
    finally:
        other.close()
    lab.expect("quorum lost")

    result = restore(lab, snapshot, talos_allow="downtime")

    assert result["wiped"] == CONTROLPLANES
    assert b"too-late" in Path(result["previous"]).read_bytes()
    assert_recovered(lab, project, CONTROLPLANES)
    # The snapshot is older than this machine.
    assert json.loads(record(lab)["data"]["node.cp3"])["uuid"] == lab.machines()["spare1"]["uuid"]


def test_a_control_plane_that_rejoins_the_old_etcd_after_its_wipe_is_wiped_again(tmp_path):
    with Lab(tmp_path, controlplanes=3, workers=0, no_storage=True) as lab:
        Project(lab.directory).set(talos_cni="flannel", talos_gitops="none")
        Project(lab.directory).run("site")
        snapshot = back_up(lab)
        lab.expect("quorum-lost", "reboot-without-a-drain")
        for host in ("cp1", "cp2"):
            lab.fault("slow-stop", host, "8")
        restore(lab, snapshot, talos_allow="downtime", talos_wait_timeout=60)
        assert sorted(call["host"] for call in lab.calls("Reset")) == ["cp1", "cp2", "cp3", "cp3"]
        assert lab.audit() == []
