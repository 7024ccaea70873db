"""The folder cilium/, and values that need kinds of others, on a cluster without Argo CD that Helm takes in the end."""

import json

import pytest
import yaml

from lab.kube.objects import dig, new, open_crd
from support.lab import Lab, wait_until
from support.network import SYSTEM, Network
from support.objects.applications import values_of

GATEWAY = "gateway.networking.k8s.io"
GATEWAY_CRDS = [
    open_crd(GATEWAY, kind, plural, ["v1"], "Cluster" if kind == "GatewayClass" else "Namespaced")
    for kind, plural in (
        ("GatewayClass", "gatewayclasses"),
        ("BackendTLSPolicy", "backendtlspolicies"),
        *((kind, f"{kind.lower()}s") for kind in ("Gateway", "HTTPRoute", "GRPCRoute", "ReferenceGrant", "TLSRoute")),
    )
]
for crd in GATEWAY_CRDS:
    crd["metadata"]["annotations"] = {"api-approved.kubernetes.io": "unapproved, a stand-in"}
POOL = new("cilium.io/v2", "CiliumLoadBalancerIPPool", "lan", spec={"blocks": [{"start": "192.0.2.64"}]})
PEER = new("cilium.io/v2", "CiliumBGPPeerConfig", "router", spec={"ebgpMultihop": 2})
ON = {"enabled": True}
VALUES = {"ingressController": ON, "gatewayAPI": ON, "prometheus": {**ON, "serviceMonitor": ON}}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("objects"), controlplanes=1, workers=0) as lab:
        network = Network(lab)
        network.set(talos_cilium_values=VALUES, talos_gitops="none", talos_wait_timeout=120)
        yield network
        assert lab.audit() == []


def test_what_is_missing_is_named_before_a_machine_is_touched(cluster):
    assert "runs no gateway without GatewayClass, Gateway" in cluster.warnings("talos_plan")
    peer = cluster.write("cilium/peer.yaml", yaml.safe_dump(PEER))
    cluster.fail("site").says("cilium/peer.yaml: CiliumBGPPeerConfig/router", "needs bgpControlPlane.enabled")
    assert cluster.lab.writes() == []
    peer.unlink()


def test_a_cluster_with_ingress_and_gateways_comes_up_in_one_run(cluster):
    cluster.write("cilium/gateway-api.yaml", yaml.safe_dump_all(GATEWAY_CRDS))
    cluster.write("cilium/pool.yaml", yaml.safe_dump(POOL))
    cluster.run("site").says("the values render ServiceMonitor, which the cluster has no CRD for")
    assert (
        cluster.lab.get("service", "cilium-ingress", SYSTEM)["status"]["loadBalancer"]["ingress"][0]["ip"]
        == "192.0.2.64"
    )
    wait_until(lambda: dig(cluster.lab.get("gatewayclass", "cilium"), "status"), "the class to be accepted", 20)
    assert not cluster.module("talos_plan")["differs"]


def test_a_kind_that_was_left_out_follows_once_it_is_served(cluster):
    crd = open_crd("monitoring.coreos.com", "ServiceMonitor", "servicemonitors", ["v1"], "Namespaced")
    cluster.write("cilium/monitoring.yaml", yaml.safe_dump(crd))
    assert cluster.module("cni step=sync")["changed"]
    assert cluster.lab.get("servicemonitor", "cilium-agent", SYSTEM)


def test_an_object_waits_for_the_crd_that_a_new_value_brings_and_goes_with_its_file(cluster):
    cluster.set(talos_cilium_values=VALUES | {"bgpControlPlane": ON})
    peer = cluster.write("cilium/peer.yaml", yaml.safe_dump(PEER))
    assert "CiliumBGPPeerConfig/router: it is missing" in cluster.plan_notes()
    assert cluster.module("cni step=apply_objects", check_mode=True)["changed"]
    cluster.module("cni step=sync")
    assert cluster.module("cni step=apply_objects")["changed"]
    assert not cluster.module("cni step=apply_objects")["changed"]

    peer.write_text(yaml.safe_dump(PEER | {"spec": {"ebgpMultihop": 3}}))
    assert "ebgpMultihop: 2 -> 3" in cluster.plan_notes()
    peer.unlink()
    (cluster.cluster_dir / "cilium" / "monitoring.yaml").unlink()
    assert "CiliumBGPPeerConfig/router: it has left the folder" in cluster.plan_notes()
    assert cluster.module("cni step=apply_objects")["changed"]
    assert cluster.lab.get(PEER["kind"], "router") is None
    assert cluster.lab.get("servicemonitor", "cilium-agent", SYSTEM)


def test_once_helm_owns_cilium_nothing_is_written_to_it_and_talos_lets_go(cluster, tmp_path):
    cluster.module("gitops step=export", talos_gitops="argocd")
    chart = cluster.directory / "lab" / "charts" / "cilium-1.20.90.tgz"
    (tmp_path / "values.json").write_text(json.dumps(values_of(cluster.exported()) | {"MTU": 1400}))
    cluster.lab.helm_install(chart, "cilium", SYSTEM, [tmp_path / "values.json"], take_ownership=True)
    assert "Helm has taken Cilium over" in cluster.plan_notes()
    cluster.run("site").says("Helm owns Cilium")
    assert cluster.cilium_config()["mtu"] == "1400"
    assert "cni" not in cluster.config("cp1").inline_manifests
    assert not cluster.module("talos_plan")["differs"]
