"""The features of Cilium that a known risk depends on."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from ..._base.compatibility.risks import GATEWAY_API_FOR_CILIUM_1_20, Feature
from ..._base.versions import Version
from ..._base.yaml_text import Document, dig
from ..._clients.kubernetes import CRD, Kind, Kubernetes
from ..._contracts.features import FeatureReader
from .kinds import ALPHA, GATEWAY_GROUP, GATEWAY_KINDS

GROUP = "cilium.io"
GATEWAY_CONTROLLER = "io.cilium/gateway-controller"
BUNDLE_VERSION = f"{GATEWAY_GROUP}/bundle-version"
POLICIES = {
    "CiliumNetworkPolicy": "ciliumnetworkpolicies",
    "CiliumClusterwideNetworkPolicy": "ciliumclusterwidenetworkpolicies",
}
PROXYLIB_RULES = ("kafka", "l7", "l7proto")


def old_gateway_api(kubernetes: Kubernetes, definitions: Sequence[Document]) -> Iterator[str]:
    """The CRDs count only while Cilium serves a Gateway, since another controller may be their only user."""
    classes = _objects(kubernetes, GATEWAY_GROUP, "gatewayclasses")
    ours = {each["metadata"]["name"] for each in classes if dig(each, "spec", "controllerName") == GATEWAY_CONTROLLER}
    gateways = _objects(kubernetes, GATEWAY_GROUP, "gateways") if ours else ()
    if not any(dig(each, "spec", "gatewayClassName") in ours for each in gateways):
        return
    pending = {each["metadata"]["name"]: each for each in definitions}
    for name in (f"{plural}.{GATEWAY_GROUP}" for plural in GATEWAY_KINDS.values()):
        bundle = dig(pending.get(name) or kubernetes.get(CRD, name), "metadata", "annotations", BUNDLE_VERSION)
        with suppress(ValueError):
            if (version := Version.parse(str(bundle))) < GATEWAY_API_FOR_CILIUM_1_20:
                yield f"Gateway API {version}"


def alpha_tls_routes(kubernetes: Kubernetes, _definitions: Sequence[Document]) -> Iterator[str]:
    definition = kubernetes.get(CRD, f"tlsroutes.{GATEWAY_GROUP}")
    if "v1alpha2" in dig(definition, "status", "storedVersions", default=()):
        yield from (_name("TLSRoute", each) for each in _objects(kubernetes, GATEWAY_GROUP, "tlsroutes"))


def proxylib_policies(kubernetes: Kubernetes, _definitions: Sequence[Document]) -> Iterator[str]:
    for kind, plural in POLICIES.items():
        policies = _objects(kubernetes, GROUP, plural)
        yield from (_name(kind, each) for each in policies if _has_proxylib_rule(each))


def alpha_node_configs(kubernetes: Kubernetes, _definitions: Sequence[Document]) -> Iterator[str]:
    """The stored objects stay readable. Their managed fields tell in which version they were applied."""
    for each in _objects(kubernetes, GROUP, "ciliumnodeconfigs"):
        if any(entry.get("apiVersion") == ALPHA for entry in dig(each, "metadata", "managedFields", default=())):
            yield _name("CiliumNodeConfig", each)


def _has_proxylib_rule(policy: Document) -> bool:
    for spec in (policy.get("spec"), *dig(policy, "specs", default=())):
        for rule in (*dig(spec, "ingress", default=()), *dig(spec, "egress", default=())):
            if any(dig(port, "rules", name) for port in dig(rule, "toPorts", default=()) for name in PROXYLIB_RULES):
                return True
    return False


def _objects(kubernetes: Kubernetes, group: str, plural: str) -> list[Document]:
    """List a custom resource in any version that is served. Without its CRD there is none."""
    versions = dig(kubernetes.get(CRD, f"{plural}.{group}"), "spec", "versions", default=())
    served = [each["name"] for each in versions if each["served"]]
    return kubernetes.find(Kind(f"{group}/{served[0]}", plural)) if served else []


def _name(kind: str, resource: Document) -> str:
    return f"{kind} {'/'.join(filter(None, map(resource['metadata'].get, ('namespace', 'name'))))}"


FEATURES: dict[Feature, FeatureReader] = {
    "old-gateway-api": old_gateway_api,
    "alpha-tls-routes": alpha_tls_routes,
    "proxylib-policies": proxylib_policies,
    "alpha-node-configs": alpha_node_configs,
}
