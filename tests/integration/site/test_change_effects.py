"""Changes that Talos accepts at once, and that do more or less than it says."""

import json

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from support.lab import needs_talosctl
from support.rolling import BARE, running_cluster

WORKERS = ("w1", "w2")
LOGIN = {
    "apiVersion": "v1alpha1",
    "kind": "RegistryAuthConfig",
    "name": "registry.example",
    "username": "robot",
    "password": "marker",
}
on_both = pytest.mark.parametrize("cluster", ["older", pytest.param("newest", marks=needs_talosctl(14))], indirect=True)


def small_cluster(folders, version):
    with running_cluster(
        folders.mktemp("effects"), BARE, controlplanes=1, workers=2, no_storage=True, talos_version=version
    ) as running:
        running.is_newest = version >= "v1.14"
        yield running


@pytest.fixture(scope="module")
def older(tmp_path_factory):
    yield from small_cluster(tmp_path_factory, "v1.12.6")


@pytest.fixture(scope="module")
def newest(tmp_path_factory):
    yield from small_cluster(tmp_path_factory, "v1.14.0")


@pytest.fixture
def cluster(request):
    running = request.getfixturevalue(getattr(request, "param", "older"))
    running.new_writes()
    yield running
    assert running.lab.audit() == []


def document(kind, **fields):
    return {"apiVersion": "v1alpha1", "kind": kind, **fields}


@on_both
def test_registry_credentials_are_in_force_once_the_plan_is_clean(cluster):
    cluster.project.set("w2", talos_patches=[LOGIN])
    assert cluster.module("talos_patch", "w2")["action"] == ("apply" if cluster.is_newest else "wait")
    cluster.module("talos_upgrade", "w2")
    assert cluster.plan()["w2"]["action"] == "none"
    assert cluster.lab.show("w2")["registry_users"] == {"registry.example": "robot"}


@on_both
def test_a_change_that_restarts_kubelets_stops_at_its_canary(cluster):
    prism = (
        document("KubePrismConfig", port=7446)
        if cluster.is_newest
        else "machine: {features: {kubePrism: {port: 7446}}}"
    )
    patch = cluster.project.write(
        "group_patches/talos_worker/prism.yaml", prism if isinstance(prism, str) else json.dumps(prism)
    )
    with cluster.fault("fragile-kubelet", *WORKERS):
        cluster.project.fail("site", talos_wait_timeout=3).says("the kubelet of w1: it is not healthy")
    assert [cluster.lab.show(host)["kubelet_is_healthy"] for host in WORKERS] == [False, True]
    patch.unlink()
    cluster.module("talos_patch", "w1")


@on_both
def test_a_change_is_a_rename_exactly_when_the_node_would_get_another_name(cluster):
    def kubelet(**fields):
        return document("KubeletConfig", **fields) if cluster.is_newest else {"machine": {"kubelet": fields}}

    qualified = (
        document("KubeNodeConfig", registerWithFQDN=True) if cluster.is_newest else kubelet(registerWithFQDN=True)
    )
    both = {"talos_hostname": "w1.example.com", "talos_patches": [qualified]}
    for first in both:
        cluster.project.set("w1", **{first: both[first]})
        assert cluster.module("talos_patch", "w1")["changed"]
        cluster.project.set("w1", **both)
        with pytest.raises(Refusal, match=r"renamed from w1 to w1\.example\.com"):
            cluster.module("talos_patch", "w1")
        cluster.project.set("w1", **dict.fromkeys(both))
    with pytest.raises(Refusal, match="renamed from w1 to other"):
        cluster.module("talos_patch", "w1", talos_patches=[kubelet(extraArgs={"hostname-override": "other"})])
    cluster.module("talos_patch", "w1")
    assert sorted(node["metadata"]["name"] for node in cluster.lab.get("nodes")) == ["cp1", *WORKERS]


@on_both
def test_the_api_server_is_looked_for_on_the_port_that_its_config_names(cluster):
    patch = {"cluster": {"controlPlane": {"localAPIServerPort": 7443}}}
    moved = {"talos_patches": [document("KubeAPIServerConfig", apiPort=7443) if cluster.is_newest else patch]}
    assert cluster.module("talos_patch", "cp1", talos_wait_timeout=20, **moved)["changed"]
    # Nothing listens on this endpoint, so the control plane itself has to answer.
    assert cluster.module("talos_info", talos_endpoint=f"https://{cluster.lab.address('w1')}:6443")["clusters"]["lab"][
        "nodes"
    ][0]["ready"]
    assert cluster.module("talos_patch", "cp1", talos_wait_timeout=20)["changed"]


def test_a_clock_that_differs_is_named(cluster):
    address = cluster.lab.address("w1")
    moved = address.rpartition(".")[0] + ".77"
    link = document("LinkConfig", name="eth0", addresses=[{"address": f"{moved}/16"}])
    cluster.project.set("w1", ansible_host=moved, talos_maintenance_address=address, talos_patches=[link])
    with cluster.fault("clock-ahead", "w1"):
        with pytest.raises(Refusal, match=r"cannot be confirmed, as the clocks of .* begins in (8|9)\d s"):
            cluster.module("talos_patch", "w1", talos_try_timeout=10)
        with pytest.raises(Refusal, match=r"w1: .* the clocks of .* differ.* Set both clocks by NTP"):
            cluster.module("talos_plan purpose=apply")
    cluster.project.set("w1", ansible_host=address, talos_maintenance_address=None, talos_patches=None)
    cluster.lab.fault("down", "w1")
    cluster.lab.fault("up", "w1")


@on_both
def test_the_endpoint_moves_only_if_the_pods_tokens_stay_valid_or_with_consent(cluster):
    old = yaml.safe_load(cluster.project.inventory.read_text())["all"]["vars"]["talos_endpoint"]
    moved = {"talos_endpoint": f"https://{cluster.lab.address('cp1')}:6443"}
    with pytest.raises(Refusal, match=f"cp1: talos_endpoint: running pods hold tokens from {old}.* to {old}"):
        cluster.module("talos_plan", **moved)
    flags = {"service-account-issuer": old, "api-audiences": old}
    keep = {"cluster": {"apiServer": {"extraArgs": flags}}}
    if cluster.is_newest:
        keep = document("KubeServiceAccountConfig", issuer={"issuerURL": old})
    assert cluster.module("talos_patch", "cp1", talos_patches=[keep], **moved)["changed"]
    assert cluster.lab.audit() == []

    with pytest.raises(Refusal, match="running pods hold tokens"):
        cluster.module("talos_patch", "cp1", **moved)
    cluster.lab.expect("tokens-invalidated")
    assert cluster.module("talos_patch", "cp1", talos_allow="endpoint", **moved)["action"] == "apply"
    assert "declared outage: tokens invalidated" in (cluster.lab.directory / "lab" / "lab.log").read_text()
