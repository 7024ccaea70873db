"""Flux, as the contract GitOps knows it."""

from collections.abc import Iterable, Iterator

from ..._base.charts import Chart
from ..._base.versions import Version
from ..._base.workloads import has_room
from ..._base.yaml_text import Document, dig
from ..._clients.kubernetes import NODE, Kind
from ..._cluster.disruption.drain_rules import full_name
from ..._cluster.objects import live_object
from ..._cluster.releases import controller_blockers, find_controllers
from ..._cluster.session import Session
from ..._contracts.gitops import GitOpsRelease, GitOpsRoot
from ..._contracts.release import HelmRelease, Release
from . import status
from .release import RELEASE, FluxRelease
from .resources import HELM_API, KEEP, SOURCE_API, resources, root_resources
from .root import RootKustomization, git_secret
from .variables import FluxVariables

DEFAULT_VERSION = Version(2, 18, 3)
PINS = {"2.18.3": "3fb83376c55eb7df91062330efbe58238c1ed9702db298a4774f85ea0de2650d"}
# The chart, the flux command and the Flux Operator all set these.
COMPONENT = "app.kubernetes.io/part-of=flux,app.kubernetes.io/component"
KUSTOMIZATION = Kind("kustomize.toolkit.fluxcd.io/v1", "kustomizations")
NEEDED = "(helm-controller,source-controller)"
HELM_KEYS = ("app.kubernetes.io/managed-by", "meta.helm.sh/release-name", "meta.helm.sh/release-namespace")


class Flux:
    variables = FluxVariables
    name = "Flux"
    is_enabled = exports = True
    tracking_keys: tuple[str, ...] = (status.NAME, status.NAMESPACE, *KEEP, *HELM_KEYS)
    field_manager = "helm-controller"
    if_orphaned = "its HelmRelease is not in this cluster"
    how_to_prune = "Delete them with kubectl."

    def __init__(self, session: Session) -> None:
        self._session = session
        self._variables = FluxVariables.of(session.settings)
        self.pods = self._variables.flux_namespace, f"app in {NEEDED}"

    def documents(self, releases: Iterable[Release]) -> dict[str, list[Document]]:
        files = {each.name: resources(each, each.name, self.pods[0]) for each in releases}
        root = root_resources(self._session.cluster, git_secret(self._session))
        return files | ({"root": root} if root else {})

    def for_git(self, manifest: Document) -> Document:
        return manifest

    def owns(self, live: Document | None) -> bool:
        return not {status.NAME, status.KUSTOMIZATION}.isdisjoint(dig(live, "metadata", "labels", default={}))

    def gitops_release(self, release: Release, sample: Document | None = None) -> GitOpsRelease:
        return FluxRelease(self._session, release, sample)

    def root(self) -> GitOpsRoot | None:
        session = self._session
        return RootKustomization(session, git_secret(session)) if session.settings.gitops_repo else None

    def live_root(self) -> GitOpsRoot | None:
        wanted = root_resources(self._session.cluster, None)
        source = live_object(self._session.kubernetes, wanted[0]) if wanted else None
        return RootKustomization(self._session, dig(source, "spec", "secretRef", "name")) if source else None

    def failing_releases(self) -> dict[str, list[str]]:
        kubernetes, failing = self._session.kubernetes, {}
        for kind, served in (("Kustomization", KUSTOMIZATION), ("HelmRelease", RELEASE)):
            # Flux runs without kustomize-controller too.
            if not kubernetes.serves(served.api_version, kind):
                continue
            for each in kubernetes.find(served):
                if not each["spec"].get("suspend") and (failure := status.failure(each)):
                    failing[f"{kind} {full_name(each)}"] = [failure]
        return failing

    def own_release(self) -> HelmRelease:
        settings = self._variables
        chart = Chart(
            name="flux2",
            version=settings.flux_version or DEFAULT_VERSION,
            repository=settings.flux_repo,
            variables="talos_flux",
            archive=settings.flux_chart,
            sha256=settings.flux_sha256,
            pins=PINS,
        )
        return HelmRelease(chart, "flux", settings.flux_namespace, settings.flux_values)

    def controllers(self) -> list[Document]:
        labels = f"{COMPONENT}=helm-controller"
        return find_controllers(self._session.kubernetes, labels, self.pods[0], "talos_flux_namespace")

    def scheduling_blocker(self) -> str | None:
        """The chart's install waits for the Job of its `cli`."""
        nodes, values = self._session.kubernetes.find(NODE), self._variables.flux_values
        parts = ("cli", "helmController", "sourceController")
        fits = all(has_room(nodes, dig(values, part, default={})) for part in parts)
        return None if fits else "no node can run Flux's pods yet"

    def readiness_blockers(self) -> Iterator[str]:
        served = (HELM_API, "HelmRelease"), (SOURCE_API, "HelmRepository")
        return controller_blockers(self._session.kubernetes, self.pods[0], f"{COMPONENT} in {NEEDED}", *served)
