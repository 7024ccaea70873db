"""The playbook versions: what it reads of a running cluster and of the sources of releases."""

import json

import pytest

from support.lab import Lab
from support.memory.forks import Checkpoint
from support.network import Network
from support.rolling import Rolling
from support.second_cluster import add_second_cluster

MANAGER = "daemonset", "longhorn-manager", "--namespace=longhorn-system"
YEAR_AHEAD = {"talos_version": "v1.14.0", "talos_kubernetes_version": "v1.36.2", "talos_cilium_version": "1.20.90"}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("versions"), in_memory=True, controlplanes=1, workers=1) as lab:
        cluster = Rolling(lab)
        cluster.project.set(talos_cilium_version="1.19.90", talos_cilium_sha256="")
        cluster.project.environment["ANSIBLE_SHOW_CUSTOM_STATS"] = "1"
        cluster.project.run("site")
        lab.kube("longhorn-install")
        yield cluster


@pytest.fixture(scope="module")
def in_fork(cluster):
    return Checkpoint(cluster.lab).run


def versions(cluster, options=None, **variables):
    return cluster.module("talos_versions", options=options, **variables)["clusters"]["lab"]


def steps(report):
    return [f"{step['component']} {step['to']}" for step in report["steps"]]


def causes(problems):
    return " ".join(each["cause"] for each in problems)


def set_longhorn(cluster, version):
    image = f"longhornio/longhorn-manager:v{version}"
    patch = [{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": image}]
    cluster.lab.kubectl("patch", *MANAGER, "--type=json", "-p", json.dumps(patch))


def test_the_playbook_shows_the_route_beside_a_cluster_that_is_off_and_writes_nothing(cluster, in_fork):
    def case():
        add_second_cluster(cluster.project, cluster.lab)
        writes = cluster.lab.command("writes")
        run = cluster.project.fail("versions", **YEAR_AHEAD)
        run.says(
            "Talos v1.12.6 v1.14.0 v1.12.11 v1.14.11 http://",
            "Longhorn 1.12.1 - - 1.12.1 http://",
            "1. Talos v1.12.6 to v1.13.11 2. Talos v1.13.11 to v1.14.0 Warning on cp1: from v1.14 on, etcd",
            "3. Cilium 1.19.90 to 1.20.90 4. Kubernetes v1.34.3 to v1.35.",
            "-e talos_allow=multi_step",
            "CLUSTER RESULT STEPS RISKS TALOS KUBERNETES CILIUM LONGHORN edge failed",
            "lab behind 5 1 v1.12.6 v1.34.3 1.19.90 1.12.1",
        )
        assert run.artifact("bronze_talos_versions")["lab"]["state"] == "behind"
        assert cluster.lab.command("writes") == writes

    in_fork(case)


def test_releases_come_from_the_factory_and_else_from_the_collections_data(cluster, in_fork):
    def case():
        cluster.lab.world.site.factory.broken |= {"v1.13.11", "v1.13.10", "v1.13.9", "v1.12.6"}
        report = versions(cluster, talos_version="v1.14.0")
        assert steps(report) == ["Talos v1.13.7", "Talos v1.14.0"]
        assert "was withdrawn as broken" in causes(report["warnings"])

        closed = f"http://{cluster.lab.address('cp1')}:9"
        offline = versions(cluster, **YEAR_AHEAD, talos_image_factory=closed, talos_cilium_repo=closed)
        assert steps(offline)[:3] == ["Talos v1.13.9", "Talos v1.14.0", "Cilium 1.20.90"]
        assert [each["name"] for each in offline["components"] if each["failure"]] == ["Talos", "Cilium"]

    in_fork(case)


def test_a_missing_route_names_the_pair_and_a_dropped_extension_is_no_risk(cluster, in_fork):
    def case():
        assert versions(cluster)["state"] == "current"
        blocked = versions(cluster, talos_kubernetes_version="v1.35.2")
        assert blocked["state"] == "needs-untested"
        assert "Cilium 1.19.90 is tested with Kubernetes v1.31 to v1.34" in causes(blocked["problems"])
        assert versions(cluster, talos_version="v1.13.8")["problems"][0]["hosts"] == ["w1"]
        cluster.project.set("w1", talos_storage_preset="filesystem", talos_schematic={"customization": {}})
        assert versions(cluster, talos_version="v1.13.8")["state"] == "behind"

    in_fork(case)


@pytest.mark.extended
def test_each_chart_has_its_owner(cluster, in_fork):
    def owners():
        report = versions(cluster, talos_cilium_version="1.20.90", talos_longhorn_version="1.12.1")
        return {f"{step['component']} {step['to']}": step["owner"] for step in report["steps"]}

    def case():
        set_longhorn(cluster, "1.10.2")
        assert owners() == {"Cilium 1.20.90": None, "Longhorn 1.11.3": "Git", "Longhorn 1.12.1": "Git"}
        Network(cluster.lab).commit()
        by_helm = "meta.helm.sh/release-name=longhorn"
        cluster.lab.kubectl("annotate", *MANAGER, by_helm)
        assert list(owners().values()) == ["Git", "Helm", "Helm"]

    in_fork(case)


@pytest.mark.extended
def test_a_rollout_that_is_unfinished_is_the_first_step(cluster, in_fork):
    def case():
        cluster.lab.sleep(60)
        on_delete = {"spec": {"updateStrategy": {"type": "OnDelete", "rollingUpdate": None}}}
        cluster.lab.kubectl("patch", *MANAGER, "--type=merge", "-p", json.dumps(on_delete))
        set_longhorn(cluster, "1.12.2")
        cluster.lab.sleep(60)
        report = versions(cluster, talos_version="v1.13.9", talos_longhorn_version="1.12.2")
        assert steps(report) == ["Longhorn 1.12.2", "Talos v1.13.9"]

    in_fork(case)


@pytest.mark.extended
def test_nodes_that_are_left_out_or_do_not_answer(cluster, in_fork):
    def case():
        only_worker = versions(cluster, {"nodes": ["w1"]}, **YEAR_AHEAD)
        assert [step["hosts"] for step in only_worker["steps"] if step["component"] != "Cilium"] == [["w1"], ["w1"]]
        assert "this run leaves out cp1" in causes(only_worker["warnings"])
        only_controlplane = versions(cluster, {"nodes": ["cp1"]}, **YEAR_AHEAD)
        assert "does not upgrade the kubelet v1.34.3" in causes(only_controlplane["problems"])
        cluster.lab.fault("down", "w1")
        silent = versions(cluster)
        assert (silent["state"], silent["problems"][0]["hosts"]) == ("no-route", ["w1"])
        cluster.lab.fault("up", "w1")
        cluster.lab.sleep(120)
        cluster.project.run("shutdown", talos_nodes="w1")
        off = versions(cluster, talos_version="v1.13.9")
        assert [step["hosts"] for step in off["steps"]] == [["cp1"]]
        assert [warning["hosts"] for warning in off["warnings"]] == [["w1"]]

    in_fork(case)


@pytest.mark.extended
def test_rook_is_on_the_route_too_and_its_index_spells_versions_with_a_v(cluster, in_fork):
    def case():
        cluster.project.set("w1", talos_storage_preset="rook-ceph")
        cluster.lab.kube("rook-install", "w1")
        patch = [{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "rook/ceph:v1.18.2"}]
        cluster.lab.kubectl(
            "patch", "deployment", "rook-ceph-operator", "-n", "rook-ceph", "--type=json", "-p", json.dumps(patch)
        )
        report = versions(cluster, talos_rook_version="1.20.6")
        assert steps(report) == ["Rook 1.19.10", "Rook 1.20.6"]
        assert not report["warnings"]
        old_ceph = {"cephImage": {"tag": "v18.2.4"}}
        blocked = versions(cluster, talos_rook_version="1.20.6", talos_rook_cluster_values=old_ceph)
        assert "needs Ceph 19.2.0 or later" in causes(blocked["problems"])

    in_fork(case)
