"""The list for a site without internet, against what the cluster then runs."""

import json
import re

import pytest
import yaml

from lab.kube.objects import new, workload
from support.lab import Lab, needs_talosctl
from support.network import Network
from support.objects.bootstrap import text
from support.real_charts import real_cilium_chart
from support.repository.sops import SopsKey

OVERLAY = {"overlay": {"name": "rpi_generic", "image": "siderolabs/sbc-raspberrypi"}}


def deployment(image):
    return workload("Deployment", "tool", "default", {"app": "tool"}, {"containers": [{"name": "a", "image": image}]})


def listed(cluster, **keywords):
    return cluster.module("talos_artifacts", **keywords)["clusters"]["lab"]


def users(listing):
    return {each["reference"]: each["used_by"] for each in listing["images"]}


@pytest.fixture
def cluster(tmp_path):
    with Lab(tmp_path, controlplanes=1, workers=1, no_storage=True) as lab:
        yield Network(lab)


@pytest.mark.extended
@pytest.mark.also_real
def test_the_list_is_made_before_the_cluster_and_has_every_image_that_it_runs(cluster):
    cluster.write("bootstrap/tool.yaml", text(deployment("registry.example/tool:v1")))
    cluster.set(talos_extensions=["iscsi-tools"], talos_kube_proxy="enabled", talos_architecture="amd64")
    cluster.run("artifacts", "--limit", "w1").says("/v1.12.6/metal-amd64.iso")
    out = cluster.cluster_dir / "out"
    assert (cluster.lab.calls(), sorted(path.name for path in cluster.cluster_dir.iterdir())) == (
        [],
        ["bootstrap", "out"],
    )
    listing, images = json.loads((out / "artifacts.json").read_text()), (out / "images.txt").read_text().split()
    [medium] = listing["boot_media"]
    assert (medium["hosts"], medium["registered"], listing["unknown"]) == (["cp1", "w1"], True, [])
    assert [each["name"] for each in listing["charts"] + listing["clients"]] == [
        "cilium",
        "argo-cd",
        "talosctl",
        "helm",
    ]

    cluster.run("site")
    pods = (pod["spec"] for pod in cluster.lab.get("pods"))
    running = {each["image"] for pod in pods for each in pod["containers"] + pod.get("initContainers", [])}
    config = cluster.config("w1")
    assert len(running) > 6
    assert running | {config.installer, config.images["kubelet"]} <= set(images)
    assert medium["schematic"] in config.installer
    assert not cluster.module("talos_artifacts")["changed"]


def test_only_what_the_configs_use_is_listed_and_what_is_out_of_reach_is_named(cluster):
    charts = yaml.safe_load(cluster.inventory.read_text())["all"]["vars"]["talos_cilium_repo"]
    (cluster.directory / "lab" / "charts" / "extra.yaml").write_text(text(deployment("extra:1")))
    pod = new("v1", "Pod", "static", spec={"containers": [{"name": "a", "image": "static:1"}]})
    sandbox = "[plugins.'io.containerd.cri.v1.images'.pinned_images]\n  sandbox = 'mirror.example/pause:1'\n"
    files = [{"path": "/etc/cri/conf.d/20-customization.part", "op": "create", "content": sandbox}]
    own = {
        "coreDNS": {"disabled": True},
        "etcd": {"image": "mirror.example/etcd:v3.6.8"},
        "extraManifests": [f"{charts}/extra.yaml", f"{charts}/gone.yaml"],
        "inlineManifests": [{"name": "mine", "contents": text(deployment("inline:1"))}],
    }
    cluster.write("group_patches/all/files.yaml", text({"machine": {"pods": [pod], "files": files}}))
    cluster.write("group_patches/talos_controlplane/own.yaml", text({"cluster": own}))
    SopsKey(cluster.directory).encrypt("clusters/lab/bootstrap/sealed.yaml", text(deployment("sealed:1")))
    cluster.set(talos_cni="flannel", talos_gitops="none")
    cluster.set("cp1", talos_schematic=OVERLAY)
    disk = {"talos_storage_preset": "longhorn-v1", "talos_storage_disk_selector": "!system_disk"}
    cluster.set("w1", talos_installer_image="mirror.example/installer", **disk)

    listing = listed(cluster, check_mode=True)
    names = {re.split("[/:]", reference)[-2] for reference, by in users(listing).items() if by != ["installer"]}
    talos = {"kubelet", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy", "flannel"}
    assert names == talos | {"etcd", "pause", "extra", "inline", "static"}
    assert {f"mirror.example/{each}" for each in ("etcd:v3.6.8", "pause:1", "installer:v1.12.6")} <= set(users(listing))
    assert listing["manifests"] == own["extraManifests"]
    gaps = ["gone.yaml", "the chart longhorn", "bootstrap/sealed.yaml", "the boot media of w1"]
    assert [gap in entry for gap, entry in zip(gaps, listing["unknown"], strict=True)] == [True] * len(gaps)
    [board] = listing["boot_media"]
    assert (board["disk_image"].rpartition("/")[2], board["registered"]) == ("metal-arm64.raw.xz", False)
    assert not (cluster.cluster_dir / "out").exists()


def test_a_release_beyond_the_table_and_a_factory_that_does_not_answer_are_named(cluster):
    factory = yaml.safe_load(cluster.inventory.read_text())["all"]["vars"]["talos_image_factory"]
    cluster.set(talos_cni="flannel", talos_gitops="none", talos_version="v1.12.40", talos_image_factory=f"{factory}/x")
    cluster.run("artifacts").says("Unknown for cluster lab: the tags of etcd")
    listing = json.loads((cluster.cluster_dir / "out" / "artifacts.json").read_text())
    assert [each["architecture"] for each in listing["boot_media"]] == ["amd64", "arm64"]
    tags, schematic = listing["unknown"]
    assert ("Those of v1.12.11 are listed" in tags, "could not be registered" in schematic) == (True, True)


@pytest.mark.extended
@needs_talosctl(14)
def test_the_documents_of_the_newest_contract_are_read(tmp_path):
    with Lab(tmp_path, controlplanes=1, workers=0, talos_version="v1.14.0") as lab:
        cluster = Network(lab)
        pod = new("v1", "Pod", "static", spec={"containers": [{"name": "a", "image": "static:1"}]})
        documents = {
            "KubeFlannelCNIConfig": {"kubeNetworkPoliciesEnabled": True},
            "KubeCoreDNSConfig": {"image": "mirror.example/coredns:1"},
            "KubeStaticPodConfig": {"name": "static", "pod": pod},
            "KubeInlineManifestConfig": {"name": "mine", "manifest": text(deployment("inline:1"))},
        }
        patches = ({"apiVersion": "v1alpha1", "kind": kind, **fields} for kind, fields in documents.items())
        cluster.write("group_patches/all/own.yaml", text(*patches))
        images = set(users(listed(cluster, talos_cni="flannel", talos_gitops="none")))
        assert images >= {
            "mirror.example/coredns:1",
            "docker.io/library/static:1",
            "docker.io/library/inline:1",
            "registry.k8s.io/kube-proxy:v1.34.3",
            "registry.k8s.io/etcd:3.7.1",
            "registry.k8s.io/networking/kube-network-policies:v1.1.1",
        }


@pytest.mark.extended
@pytest.mark.parametrize("version", ["1.18.0", "1.20.0"])
def test_the_real_cilium_is_listed_with_its_digests_and_its_certificate_job(tmp_path, version):
    with Lab(tmp_path, controlplanes=1, workers=0, cilium_chart=real_cilium_chart(version)) as lab:
        cluster = Network(lab)
        images = {each for each, by in users(listed(cluster)).items() if by == ["chart cilium"]}
        names = {re.fullmatch(r"quay\.io/cilium/(.+):.+@sha256:\w{64}", each)[1] for each in images}
        assert names == {"cilium", "cilium-envoy", "operator-generic", "certgen"}
        cluster.run("site")
        running = {each["image"] for pod in lab.get("pods") for each in pod["spec"]["containers"]}
        assert {each for each in running if "cilium" in each} <= images
