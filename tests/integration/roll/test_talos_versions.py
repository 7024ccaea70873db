"""Talos 1.13 and 1.14 with their own talosctl: every playbook, and the way there from 1.12."""

import subprocess

import pytest

from lab import programs
from lab.factory import minor
from support.lab import needs_talosctl
from support.migration import host_variables, migrate
from support.rolling import running_cluster
from support.storage_site import Site

pytestmark = [pytest.mark.long, pytest.mark.extended]
HOSTS = ["cp1", "cp2", "cp3", "w1", "w2", "w3"]
PATIENCE = {"talos_wait_timeout": 180, "talos_drain_timeout": 180}


def assert_settled(cluster):
    assert not cluster.module("talos_plan")["differs"]
    assert cluster.lab.audit() == []
    assert cluster.out_of_service() - {"w2"} == cluster.cordoned() == set()


def versions(cluster):
    return {host: row["talos"] for host, row in cluster.rows().items()}


def run_daily_playbooks(cluster, worker):
    """All but those that replace something."""
    project = cluster.project
    project.run("site", talos_node_labels={"tour": "yes"})
    assert cluster.lab.get("node", worker)["metadata"]["labels"]["tour"] == "yes"
    project.set(talos_node_labels={"tour": "yes"})
    project.run("plan", talos_fail_on_drift=True)
    project.run("status").says("leader")
    for playbook in ("evacuate", "resume", "reboot"):
        project.run(playbook, talos_nodes=worker)
    assert cluster.restarted() == [worker]
    assert not cluster.module("talos_secrets")["changed"]
    assert cluster.module("talos_credentials", options={"role": "reader"})["changed"]
    assert cluster.module("talos_render", talos_render_stage="joined")["changed"]
    assert_settled(cluster)
    assert cluster.module("talos_backup")["changed"]


def adopt_elsewhere(cluster, folder):
    talosconfig = cluster.lab.cluster_dir / "out" / "talosconfig"
    migrate(
        folder,
        "cluster",
        talos_adopt_talosconfig=str(talosconfig),
        talos_adopt_endpoint=cluster.lab.address("cp1"),
    )
    return host_variables(folder)


def restore(cluster, snapshot):
    cluster.lab.expect("quorum-lost", "reboot-without-a-drain")
    cluster.lab.kubectl("create", "configmap", "too-late")
    cluster.project.run("restore", talos_snapshot=snapshot, talos_confirm="lab", talos_allow="downtime")
    assert cluster.lab.get("configmap", "too-late", "default") is None


@needs_talosctl(13, 14)
def test_six_nodes_with_volumes_go_from_1_12_to_1_14_and_change_their_members(tmp_path):
    with running_cluster(tmp_path / "site", PATIENCE, spare=1, in_memory=False) as cluster:
        lab, project = cluster.lab, cluster.project
        lab.kube("longhorn-install")
        cluster.add_volume("db", "w1", "w2", "w3")
        cluster.add_volume("solo", "w2")

        project.set(talos_version="v1.13.9")
        project.run("upgrade")
        assert versions(cluster) == dict.fromkeys(HOSTS, "v1.13.9")
        assert_settled(cluster)

        for host in ("cp2", "w1"):
            project.set(host, talos_version="v1.14.0")
        project.run("upgrade")
        assert set(versions(cluster).values()) == {"v1.13.9", "v1.14.0"}
        cluster.new_writes()
        run_daily_playbooks(cluster, "w3")
        assert {
            host: own["talos_version"] for host, own in adopt_elsewhere(cluster, tmp_path / "new").items()
        } == versions(cluster)

        project.set(talos_version="v1.14.0", talos_kubernetes_version="v1.35.2")
        project.run("upgrade", talos_max_unavailable=2)
        assert {(row["talos"], row["kubernetes"]) for row in cluster.rows().values()} == {("v1.14.0", "v1.35.2")}
        assert_settled(cluster)

        lab.fault("disk-image", "spare1", "v1.13.9")
        project.add_host("talos_worker", "w4", ansible_host=lab.address("spare1"))
        project.run("site")
        project.run("upgrade")
        project.run("site")
        assert_settled(cluster)

        project.run("remove", talos_nodes="w2", talos_confirm="w2")
        assert sorted(node["metadata"]["name"] for node in lab.get("nodes")) == sorted({*HOSTS, "w4"} - {"w2"})
        cluster.wait_for_volumes()
        assert_settled(cluster)


@pytest.mark.parametrize(
    "version", [pytest.param("v1.13.0", marks=needs_talosctl(13)), pytest.param("v1.14.0", marks=needs_talosctl(14))]
)
def test_every_playbook_works_on_the_contract_of_a_newer_talos(tmp_path, version):
    variables = {"talos_kubelet_serving_certs": True, "talos_kube_proxy": "enabled", "talos_storage_register": "config"}
    with running_cluster(
        tmp_path / "site", variables | PATIENCE, controlplanes=1, workers=2, talos_version=version, in_memory=False
    ) as cluster:
        lab, project = cluster.lab, cluster.project
        lab.kube("longhorn-install")
        cluster.add_volume("db", "w1", "w2")
        project.set(talos_kube_proxy="replaced")
        project.run("site", talos_confirm_kube_proxy="replaced")
        assert lab.get("daemonset", "kube-proxy", "kube-system") is None
        cluster.new_writes()
        run_daily_playbooks(cluster, "w1")
        for host in ("cp1", "w1"):
            config = lab.cluster_dir / "out" / "configs" / f"{host}.yaml"
            command = [
                programs.own_talosctl(minor(version)),
                "validate",
                "--strict",
                "--mode=metal",
                "--config",
                config,
            ]
            subprocess.run(command, env=project.environment, check=True, capture_output=True)
        adopted = adopt_elsewhere(cluster, tmp_path / "new")
        assert (sorted(adopted), adopted["cp1"]["talos_config_contract"]) == (["cp1", "w1", "w2"], version[:5])

        project.set("w1", talos_version=f"{version[:-1]}1")
        project.set(talos_kubernetes_version="v1.34.4")
        project.run("upgrade")
        assert_settled(cluster)
        restore(cluster, cluster.module("talos_backup")["path"])
        # One worker could not hold both replicas.
        Site(lab).clear()
        project.run("remove", talos_nodes="w2", talos_confirm="w2")
        assert_settled(cluster)
