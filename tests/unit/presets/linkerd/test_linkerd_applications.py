import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._config.render import ClusterInputs
from ansible_collections.bronze.talos.plugins.module_utils._jobs.site.network.export import wanted_files
from ansible_collections.bronze.talos.plugins.module_utils._presets.cilium.preset import Cilium
from ansible_collections.bronze.talos.plugins.module_utils._presets.linkerd.preset import Linkerd
from support.objects.applications import applications_of, values_of
from support.offline import PaperCluster


@pytest.fixture
def cluster_with(tmp_path):
    paper = PaperCluster(tmp_path, talos_cni="cilium")
    return lambda **variables: paper.context(**variables).session.cluster


def test_linkerd_is_exported_only_when_its_version_is_set(tmp_path):
    paper = PaperCluster(tmp_path)
    assert wanted_files(paper.context().session, ClusterInputs("enabled", None)) == {}
    files = wanted_files(paper.context(talos_linkerd_version="2026.7.1").session, ClusterInputs("enabled", None))
    assert set(files) == {"linkerd-crds.yaml", "linkerd-control-plane.yaml"}


@pytest.mark.parametrize("version", ["2026.7.1", "edge-26.7.1", " Edge-26.7.1", "v2026.7.1"])
def test_a_release_name_gives_its_charts_version(cluster_with, version):
    applications = applications_of(Linkerd(), cluster_with(talos_linkerd_version=version))
    assert [each["spec"]["source"]["targetRevision"] for each in applications] == ["2026.7.1", "2026.7.1"]


@pytest.mark.parametrize("version", ["stable-2.14.10", "2.18", "1.16.11", "26.7.1", 2026.7])
def test_a_version_that_names_no_pair_of_charts_is_refused(cluster_with, version):
    with pytest.raises(Refusal, match=r"talos_linkerd_version: .* neither a chart version"):
        cluster_with(talos_linkerd_version=version)


def test_users_values_are_merged_but_cannot_replace_the_issuer(cluster_with):
    values = {"identity": {"issuer": {"issuanceLifetime": "1h"}}}
    _, control_plane = applications_of(
        Linkerd(), cluster_with(talos_linkerd_version="2026.7.1", talos_linkerd_values=values)
    )
    assert values_of(control_plane) == {
        "identity": {"externalCA": True, "issuer": {"issuanceLifetime": "1h", "scheme": "kubernetes.io/tls"}}
    }
    with pytest.raises(Refusal, match=r"Remove identity\.issuer\.tls"):
        cluster_with(talos_linkerd_values={"identity": {"issuer": {"tls": {"keyPEM": "key"}}}})


@pytest.mark.parametrize(
    ("version", "kube_proxy", "socket_lb"),
    [("2026.7.1", "replaced", {"hostNamespaceOnly": True}), ("2026.7.1", "enabled", None), (None, "replaced", None)],
)
def test_cilium_leaves_a_pods_connections_to_the_sidecar(cluster_with, version, kube_proxy, socket_lb):
    release = Cilium().release(cluster_with(talos_linkerd_version=version), kube_proxy, None)
    assert release.values.get("socketLB") == socket_lb
