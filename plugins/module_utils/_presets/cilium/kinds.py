"""Cilium's own kinds and those of Gateway API: what each needs, and which release still reads it."""

from collections.abc import Iterator, Mapping

from ..._base.errors import Problem
from ..._base.versions import Minor
from ..._base.yaml_text import Document, dig
from ..._contracts.network import Serves
from ..._contracts.release import HelmRelease
from .value_checks import is_on

STABLE, ALPHA = "cilium.io/v2", "cilium.io/v2alpha1"
BGP = ("CiliumBGPClusterConfig", "CiliumBGPPeerConfig", "CiliumBGPAdvertisement", "CiliumBGPNodeConfigOverride")
L2, PEERING_POLICY = "CiliumL2AnnouncementPolicy", "CiliumBGPPeeringPolicy"
# The values that must be true.
NEEDS = {
    L2: ("l2announcements.enabled", "kubeProxyReplacement"),
    **dict.fromkeys((*BGP, PEERING_POLICY), ("bgpControlPlane.enabled",)),
}
PROMOTED = ("CiliumLoadBalancerIPPool", *BGP)
GONE_IN = {PEERING_POLICY: Minor(1, 19)}
MIGRATE = "Move to CiliumBGPClusterConfig first."

GATEWAY_GROUP = "gateway.networking.k8s.io"
GATEWAY_KINDS = {
    "GatewayClass": "gatewayclasses",
    "Gateway": "gateways",
    "HTTPRoute": "httproutes",
    "GRPCRoute": "grpcroutes",
    "ReferenceGrant": "referencegrants",
}
# From this release on it wants these too, and all of them at v1.
ALL_AT_V1, LATER_GATEWAY_KINDS = Minor(1, 20), {"TLSRoute": "tlsroutes", "BackendTLSPolicy": "backendtlspolicies"}


def gateway_kinds(release: HelmRelease) -> dict[str, str]:
    """Return the kinds, with their plurals, without which the operator leaves its gateway controller off."""
    if not is_on(release.values, "gatewayAPI.enabled"):
        return {}
    return GATEWAY_KINDS | (LATER_GATEWAY_KINDS if release.chart.version.series >= ALL_AT_V1 else {})


def problems(release: HelmRelease, objects: Mapping[str, Document]) -> Iterator[Problem]:
    version = release.chart.version
    for place, each in objects.items():
        kind, is_our_gateway = each["kind"], dig(each, "spec", "gatewayClassName") == "cilium"
        needs = ("gatewayAPI.enabled",) if is_our_gateway else NEEDS.get(kind, ())
        if kind in GONE_IN and GONE_IN[kind] <= version.series:
            yield Problem(place, f"Cilium {version.bare} no longer reads this kind", MIGRATE)
        elif kind == L2 and each["apiVersion"] != ALPHA:
            yield Problem(place, f"Cilium serves this kind only as {ALPHA}", "Change its apiVersion.")
        elif off := [value for value in needs if not is_on(release.values, value)]:
            remedy = "Set talos_kube_proxy to replaced." if "kubeProxyReplacement" in off else ""
            yield Problem(place, f"it needs {' and '.join(off)}, which is off", remedy or "See talos_cilium_values.")


def warnings(release: HelmRelease, objects: Mapping[str, Document], serves: Serves) -> Iterator[Problem]:
    for place, each in objects.items():
        if each["kind"] in GONE_IN:
            yield Problem(place, f"Cilium {GONE_IN[each['kind']]} drops this kind", MIGRATE)
        elif each["kind"] in PROMOTED and each["apiVersion"] == ALPHA:
            yield Problem(place, f"{ALPHA} is deprecated for this kind", f"Use {STABLE}.")
    versions = ("v1",) if release.chart.version.series >= ALL_AT_V1 else ("v1", "v1beta1")
    apis = [f"{GATEWAY_GROUP}/{version}" for version in versions]
    missing = [kind for kind in gateway_kinds(release) if not any(serves(api, kind) for api in apis)]
    if missing:
        cause = f"Cilium {release.chart.version.bare} runs no gateway without {', '.join(missing)} at {versions[0]}"
        yield Problem("talos_cilium_values.gatewayAPI.enabled", cause, "Put Gateway API's CRDs in the folder cilium/.")
