"""What the real Cilium charts make of the values that follow the cluster."""

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Version
from ansible_collections.bronze.talos.plugins.module_utils._contracts.network import Installation
from support.in_process import run_module
from support.offline import PaperCluster
from support.real_charts import real_cilium_chart

pytestmark = pytest.mark.extended

SUBNETS = {
    "podSubnets": {4: "10.244.0.0/16", 6: "fd00:10::/56"},
    "serviceSubnets": {4: "10.96.0.0/12", 6: "fd00:20::/112"},
}


def subnets(families):
    return {"cluster": {"network": {key: [own[each] for each in families] for key, own in SUBNETS.items()}}}


def settings_of(manifest):
    (found,) = (each for each in manifest if each["metadata"]["name"] == "cilium-config" and "data" in each)
    return found["data"]


@pytest.mark.parametrize(
    ("version", "families", "wanted"),
    [
        ("1.20.0", (4, 6), ("true", "true", None)),
        ("1.20.0", (6,), ("false", "true", None)),
        ("1.18.0", (6,), ("false", "true", "ipv6")),
    ],
)
def test_the_real_chart_gets_the_families_of_the_rendered_subnets(tmp_path, version, families, wanted):
    chart = {"talos_cilium_version": version, "talos_cilium_chart": str(real_cilium_chart(version))}
    patch = subnets(families)
    rendered = PaperCluster(tmp_path, talos_cni="cilium", talos_patches=[patch], **chart).render("cp1")
    settings = settings_of(yaml.load_all(rendered.inline_manifests["cni"], yaml.CSafeLoader))
    assert tuple(map(settings.get, ("enable-ipv4", "enable-ipv6", "underlay-protocol"))) == wanted


def test_with_the_real_chart_an_upgraded_cluster_keeps_envoys_mode_and_nothing_else_differs(tmp_path):
    chart = str(real_cilium_chart("1.20.0"))
    session = PaperCluster(tmp_path, talos_cni="cilium", talos_cilium_chart=chart).context().session

    def settings(first):
        release = session.network.release(session.cluster, "replaced", None, installation=Installation(first))
        return settings_of(session.manifests.objects(release, session.settings.kubernetes_version))

    assert settings(None) == settings(Version(1, 18, 0)) | {"envoy-xds-mode": "ads"}
    assert "envoy-xds-mode" not in settings(Version(1, 18, 0))


def test_validate_renders_the_real_chart_for_the_families_of_the_subnets(tmp_path):
    """With IPv4 on, the chart would refuse native routing without an IPv4 range."""
    values = {"routingMode": "native", "ipv6NativeRoutingCIDR": SUBNETS["podSubnets"][6]}
    paper = PaperCluster(tmp_path, talos_cni="cilium", talos_cilium_chart=str(real_cilium_chart("1.20.0")))
    paper.set(talos_cilium_values=values, talos_patches=[subnets([6])])
    assert "are valid" in run_module(tmp_path, "talos_validate")["markdown"]
