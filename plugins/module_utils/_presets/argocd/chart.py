"""Argo CD's own install."""

from ..._base.charts import Chart
from ..._base.versions import Version
from ..._contracts.release import HelmRelease
from .variables import ArgoCdVariables

DEFAULT_VERSION = Version(10, 1, 1)
PINS = {"10.1.1": "a677dfa6ca7e9f9a71fe9bf54ea86a9011d5c7db8e137c5171e78c4493af20e5"}
RELEASE = "argocd"
# The chart and the plain manifests both set these.
PODS = "app.kubernetes.io/part-of=argocd"
CONTROLLER = f"{PODS},app.kubernetes.io/component=application-controller"


def argocd_release(settings: ArgoCdVariables) -> HelmRelease:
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
