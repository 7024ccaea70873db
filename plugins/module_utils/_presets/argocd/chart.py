"""Argo CD's own install."""

from collections.abc import Iterable, Iterator

from ..._base.charts import Chart
from ..._base.errors import Problem
from ..._base.versions import Version
from ..._base.workloads import is_ready
from ..._base.yaml_text import Document, dig
from ..._contracts.release import HelmRelease
from ..._inventory.variables.cni import GitopsVariables

DEFAULT_VERSION = Version(10, 1, 1)
PINS = {"10.1.1": "a677dfa6ca7e9f9a71fe9bf54ea86a9011d5c7db8e137c5171e78c4493af20e5"}
RELEASE = "argocd"
# The chart and the plain manifests both set these.
PODS = "app.kubernetes.io/part-of=argocd"
CONTROLLER = f"{PODS},app.kubernetes.io/component=application-controller"
FIRST_CORE_FOR_HELM_4 = Version(6, 4, 0)
# A Ready node loses these in a moment.
PASSING_TAINTS = ("node.kubernetes.io/not-ready", "node.cilium.io/agent-not-ready")


def argocd_release(settings: GitopsVariables) -> HelmRelease:
    chart = Chart(
        name="argo-cd",
        version=settings.argocd_version or DEFAULT_VERSION,
        repository=settings.argocd_repo,
        variables="talos_argocd",
        archive=settings.argocd_chart,
        sha256=settings.argocd_sha256,
        pins=PINS,
    )
    return HelmRelease(chart, RELEASE, settings.argocd_namespace, settings.argocd_values)


def installer_problems(helm: Version, kubernetes_core: Version | None) -> Iterator[Problem]:
    upgrade = f"ansible-galaxy collection install 'kubernetes.core:>={FIRST_CORE_FOR_HELM_4.bare}'"
    if kubernetes_core is None:
        yield Problem("kubernetes.core", "the collection that installs Argo CD was not found", f"Run: {upgrade}")
    elif helm.major >= 4 and kubernetes_core < FIRST_CORE_FOR_HELM_4:
        cause = f"version {kubernetes_core.bare} cannot drive Helm {helm.bare}, so Argo CD cannot be installed"
        yield Problem("kubernetes.core", cause, f"Put Helm 3 first on PATH, or run: {upgrade}")


def has_room(nodes: Iterable[Document], values: Document) -> bool:
    """Whether any node would take Argo CD's pods. The chart's install waits for one of them."""
    tolerations = dig(values, "global", "tolerations", default=[])
    selector = dig(values, "global", "nodeSelector", default={})

    def repels(taint: Document) -> bool:
        is_tolerated = any(each.get("key") in (None, "", taint["key"]) for each in tolerations)
        return taint["effect"] != "PreferNoSchedule" and taint["key"] not in PASSING_TAINTS and not is_tolerated

    return any(
        is_ready(node)
        and selector.items() <= dig(node, "metadata", "labels", default={}).items()
        and not any(map(repels, dig(node, "spec", "taints", default=[])))
        for node in nodes
    )
