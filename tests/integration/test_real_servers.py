"""A cluster's life by the real ansible-playbook, talosctl, etcd and API server. The tests share one lab."""

import subprocess
from pathlib import Path

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.workloads import is_ready
from support.lab import BIN, Lab
from support.leaks import SECRET_PATCH, assert_no_secret_escaped
from support.project import Project
from support.rolling import Rolling

pytestmark = pytest.mark.long

HOSTS = ["cp1", "cp2", "cp3", "w1", "w2"]
SEEN = "argv-and-environment"


@pytest.fixture(scope="module")
def first_site(tmp_path_factory):
    """The lab, its project and the run that built it. Each program's arguments and environment are kept."""
    with Lab(tmp_path_factory.mktemp("real"), controlplanes=3, workers=2, in_memory=False) as lab:
        project = Project(lab.directory)
        project.write("group_patches/all/secrets.yaml", SECRET_PATCH % ("MARKER-one", "MARKER-two"))
        spies, seen = project.directory / "spies", project.temporary / SEEN
        spies.mkdir()
        for name in ("talosctl", "helm"):
            (spies / name).write_text(f'#!/bin/sh\n{{ echo "$@"; export -p; }} >>{seen}\nexec {BIN / name} "$@"\n')
            (spies / name).chmod(0o755)
        project.environment["PATH"] = f"{spies}:{project.environment['PATH']}"
        run = project.run("site", "--diff", "-vvvv")
        lab.kube("longhorn-install")
        Rolling(lab).add_volume("data", "w1", "w2")
        yield lab, project, run


@pytest.fixture
def cluster(first_site):
    cluster = Rolling(first_site[0])
    yield cluster
    assert (cluster.module("talos_plan")["differs"], cluster.is_locked(), cluster.lab.audit()) == (False, False, [])


def ready_nodes(cluster):
    return [node["metadata"]["name"] for node in cluster.lab.get("nodes") if is_ready(node)]


def test_site_builds_the_cluster_and_passes_no_secret_in_arguments_or_the_environment(first_site, cluster):
    lab, project, run = first_site

    assert "apply-config" in (project.temporary / SEEN).read_text()
    assert_no_secret_escaped(project, run)
    assert ready_nodes(cluster) == HOSTS
    assert [call["host"] for call in lab.calls("Bootstrap")] == ["cp1"]
    record = lab.get("configmap", "bronze-talos", "kube-system")["data"]
    assert (record["cni"], record["handover"]) == ("cilium", "done")
    assert lab.get("application", "cilium", "argocd")["status"]["sync"]["status"] == "Synced"
    assert not cluster.is_locked()


def test_the_written_client_configs_work(cluster):
    project = cluster.project
    assert "running" in project.talosctl(cluster.lab.address("cp2"), "get", "machinestatus")
    options = ["--kubeconfig", project.cluster_dir / "out" / "kubeconfig", "--cache-dir", project.directory / "cache"]
    assert "w2" in subprocess.check_output([BIN / "kubectl", *options, "get", "nodes"], text=True)


def test_a_control_plane_and_a_worker_are_upgraded_under_a_longhorn_volume(cluster):
    upgraded = ["cp1", "w1"]
    for host in upgraded:
        cluster.project.set(host, talos_version="v1.12.7")
    cluster.new_writes()

    cluster.project.run("upgrade")

    assert cluster.restarted() == upgraded
    assert [host for host, row in cluster.rows().items() if row["talos"] == "v1.12.7"] == upgraded
    assert cluster.robustness() == {"data": "healthy"}
    assert cluster.out_of_service() == cluster.cordoned() == set()
    assert cluster.lab.audit() == []


def test_a_restore_brings_back_what_the_backup_held(cluster):
    lab, backups = cluster.lab, Path(cluster.lab.directory, "backups")
    lab.kubectl("create", "secret", "generic", "treasure", "--from-literal=gold=bars")
    cluster.project.run("backup", talos_backup_dir=str(backups))
    (snapshot,) = backups.glob("*.snapshot")
    lab.kubectl("delete", "secret", "treasure")
    lab.kubectl("create", "configmap", "too-late")
    # A restore wipes all control planes at once.
    lab.expect("quorum-lost", "reboot-without-a-drain")

    cluster.project.run("restore", talos_snapshot=str(snapshot), talos_confirm="lab", talos_allow="downtime")

    assert lab.get("secret", "treasure", "default")["data"] == {"gold": "YmFycw=="}
    assert lab.get("configmap", "too-late", "default") is None
    assert ready_nodes(cluster) == HOSTS
    cluster.wait_for_volumes()
