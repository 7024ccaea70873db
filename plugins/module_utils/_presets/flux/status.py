"""Reading a live HelmRelease: who owns it, what it installs, and whether the cluster has that."""

from collections.abc import Iterator

from ..._base.references import Reference
from ..._base.workloads import condition
from ..._base.yaml_text import Document, dig
from ..._cluster.releases import OUR_LABEL
from .resources import KEEP

NAME, NAMESPACE = "helm.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/namespace"
KUSTOMIZATION = "kustomize.toolkit.fluxcd.io/name"
# With any of these, what it renders depends on more than its chart and its values.
OPAQUE = ("chartRef", "valuesFrom", "postRenderers", "kubeConfig")


def is_ours(live: Document) -> bool:
    """A HelmRelease is not ours if somebody else created it, or once a Kustomization has adopted it."""
    labels = dig(live, "metadata", "labels", default={})
    return OUR_LABEL.items() <= labels.items() and KUSTOMIZATION not in labels


def helm_identity(release: Document) -> tuple[str, str, str]:
    """Return the name, and the namespaces of its objects and of Helm's own record, with Flux's defaults."""
    spec, name, home = release["spec"], release["metadata"]["name"], release["metadata"]["namespace"]
    target = spec.get("targetNamespace")
    default_name = f"{target}-{name}" if target else name
    return spec.get("releaseName") or default_name, target or home, spec.get("storageNamespace") or home


def reasons_not_comparable(live: Document, wanted: Document) -> Iterator[str]:
    if used := [key for key in OPAQUE if live["spec"].get(key)]:
        yield f"it uses {', '.join(used)}"
    if helm_identity(live) != helm_identity(wanted):
        yield "it is another Helm release than the export's, by its name or its namespaces"


def meaning(release: Document) -> Document:
    chart = dig(release, "spec", "chart", "spec", default={})
    version = str(chart.get("version", "*")).removeprefix("v")
    return {"chart": chart.get("chart"), "version": version, "values": dig(release, "spec", "values", default={})}


def warnings(live: Document) -> Iterator[str]:
    if KEEP.items() <= dig(live, "spec", "commonMetadata", "annotations", default={}).items():
        return
    install, upgrade = (dig(live, "spec", action, "remediation", default={}) for action in ("install", "upgrade"))
    causes = ["deleting it"]
    if install.get("retries") or install.get("remediateLastFailure"):
        causes.append("a failed install")
    if upgrade.get("strategy") == "uninstall":
        causes.append("a failed upgrade")
    yield f"{' or '.join(causes)} would uninstall it all. Add helm.sh/resource-policy: keep to its commonMetadata"


def current(live: Document, name: str) -> Document:
    """Return the condition, unless it is about an earlier spec."""
    found = condition(live, name)
    return found if found.get("observedGeneration") == live["metadata"]["generation"] else {}


def failure(live: Document) -> str | None:
    ready = current(live, "Ready")
    return ready.get("message", "no reason given") if ready.get("status") == "False" else None


def stuck_reasons(live: Document) -> Iterator[str]:
    if live["spec"].get("suspend"):
        yield "it is suspended"
    yield from filter(None, [failure(live)])


def blockers(live: Document | None) -> Iterator[str]:
    if live is None:
        yield "it does not exist"
    elif stuck := list(stuck_reasons(live)):
        yield from stuck
    elif dig(live, "status", "observedGeneration") != live["metadata"]["generation"]:
        yield "Flux has not finished with this spec"
    elif any(condition(live, name).get("status") != "True" for name in ("Ready", "Released")):
        yield condition(live, "Ready").get("message", "it is not ready")
    elif (state := (dig(live, "status", "history") or [{}])[0].get("status")) != "deployed":
        yield f"its last release is {state}"


def inventory(live: Document | None) -> Iterator[Reference]:
    """Flux lists these objects only from 2.8 on."""
    for entry in dig(live, "status", "inventory", "entries", default=()):
        namespace, _, rest = entry["id"].partition("_")
        name, group, kind = rest.rsplit("_", 2)
        yield Reference(f"{group}/{entry['v']}".removeprefix("/"), kind, namespace, name.replace("__", ":"))
