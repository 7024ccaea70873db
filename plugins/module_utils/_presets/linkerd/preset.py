"""Linkerd's namespace and releases. They hold no certificate, so a renewal needs no commit."""

from collections.abc import Iterator
from datetime import UTC, datetime

from ..._base import yaml_text
from ..._base.charts import Chart
from ..._base.yaml_text import Document, dig, merged
from ..._clients.kubernetes import Kind, Kubernetes
from ..._contracts.release import AddOn, HelmRelease
from ..._inventory.cluster import Cluster
from .pki import ISSUER_SCHEME, NAMESPACE

# With these the chart renders neither the issuer's Secret nor the ConfigMap of trust roots.
IDENTITY_VALUES = {"identity": {"externalCA": True, "issuer": {"scheme": ISSUER_SCHEME}}}
# On the namespace, because a reader may not open the Secret.
EXPIRY_ANNOTATIONS = {
    "Linkerd trust anchor": "bronze.talos/trust-anchor-expires",
    "Linkerd issuer": "bronze.talos/issuer-expires",
}
WEBHOOKS = {
    "linkerd-proxy-injector": "MutatingWebhookConfiguration",
    "linkerd-sp-validator": "ValidatingWebhookConfiguration",
    "linkerd-policy-validator": "ValidatingWebhookConfiguration",
}
WEBHOOK_SECRETS = [f"{name}-k8s-tls" for name in WEBHOOKS]


def namespace(anchor_expires: datetime, issuer_expires: datetime) -> Document:
    """The chart leaves its namespace to whoever installs it."""
    labels = {
        # linkerd-init needs NET_ADMIN, which the baseline level that Talos enforces forbids.
        "pod-security.kubernetes.io/enforce": "privileged",
        "config.linkerd.io/admission-webhooks": "disabled",
        "linkerd.io/is-control-plane": "true",
        "linkerd.io/control-plane-ns": NAMESPACE,
    }
    dates = (anchor_expires.isoformat(), issuer_expires.isoformat())
    annotations = {"linkerd.io/inject": "disabled", **dict(zip(EXPIRY_ANNOTATIONS.values(), dates, strict=True))}
    metadata = {"name": NAMESPACE, "labels": labels, "annotations": annotations}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}


class Linkerd(AddOn):
    def releases(self, cluster: Cluster, kubernetes: Kubernetes | None = None) -> Iterator[HelmRelease]:
        settings = cluster.settings
        if (version := settings.linkerd_version) is None:
            return
        for name, values, volatile in (
            ("linkerd-crds", settings.linkerd_crds_values, []),
            ("linkerd-control-plane", merged(settings.linkerd_values, IDENTITY_VALUES), _new_in_each_render()),
        ):
            chart = Chart(name, version, settings.linkerd_repo, "talos_linkerd")
            yield HelmRelease(
                chart, name, NAMESPACE, values, volatile, namespace_labels={}, injected_images=_debug_image
            )

    def authorities(self, kubernetes: Kubernetes) -> Iterator[tuple[str, datetime]]:
        live = kubernetes.get(Kind("v1", "namespaces"), NAMESPACE)
        for name, key in EXPIRY_ANNOTATIONS.items():
            if date := dig(live, "metadata", "annotations", key):
                yield name, datetime.fromisoformat(date).astimezone(UTC)


def _debug_image(objects: list[Document]) -> Iterator[str]:
    """The proxy injector joins it from the chart's values, for a pod that asks for the debug sidecar."""
    for each in objects:
        if (each["kind"], each["metadata"]["name"]) == ("ConfigMap", "linkerd-config"):
            values = yaml_text.load(dig(each, "data", "values", default=""))
            if image := dig(values, "debugContainer", "image"):
                yield f"{image['name']}:{image.get('version') or values['linkerdVersion']}"


def _new_in_each_render() -> list[Document]:
    """Ignore the webhooks' certificates, the checksums over them, and a schedule that is taken from the clock."""
    checksum = "/spec/template/metadata/annotations/checksum~1config"
    return [
        *({"kind": "Secret", "name": name, "jsonPointers": ["/data"]} for name in WEBHOOK_SECRETS),
        *(
            _ignored(
                "admissionregistration.k8s.io", kind, f"{name}-webhook-config", "/webhooks/0/clientConfig/caBundle"
            )
            for name, kind in WEBHOOKS.items()
        ),
        *(_ignored("apps", "Deployment", name, checksum) for name in ("linkerd-proxy-injector", "linkerd-destination")),
        _ignored("batch", "CronJob", "linkerd-heartbeat", "/spec/schedule"),
    ]


def _ignored(group: str, kind: str, name: str, pointer: str) -> Document:
    return {"group": group, "kind": kind, "name": name, "jsonPointers": [pointer]}
