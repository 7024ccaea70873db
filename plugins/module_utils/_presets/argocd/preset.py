"""Argo CD, as the contract GitOps knows it."""

from collections.abc import Iterable, Iterator

from ..._base.charts import Chart
from ..._base.versions import Version
from ..._base.workloads import has_room
from ..._base.yaml_text import Document, dig, merged
from ..._clients.kubernetes import NODE
from ..._cluster.releases import controller_blockers, find_controllers
from ..._cluster.session import Session
from ..._contracts.gitops import GitOpsRelease, GitOpsRoot
from ..._contracts.release import HelmRelease, Release
from . import status
from .application import API_VERSION, application, root_application, title
from .release import APPLICATION, Application
from .root import RootApplication
from .variables import ArgoCdVariables

DEFAULT_VERSION = Version(10, 1, 1)
PINS = {"10.1.1": "a677dfa6ca7e9f9a71fe9bf54ea86a9011d5c7db8e137c5171e78c4493af20e5"}
RELEASE = "argocd"
# The chart and the plain manifests both set these.
PODS = "app.kubernetes.io/part-of=argocd"
CONTROLLER = f"{PODS},app.kubernetes.io/component=application-controller"


class ArgoCd:
    variables = ArgoCdVariables
    name = "Argo CD"
    tracking_keys: tuple[str, ...] = (status.TRACKING,)
    field_manager = status.MANAGER
    if_orphaned = "its Application is not in this cluster. Set talos_gitops to argocd to recreate it"
    how_to_prune = "Sync it once with pruning."

    def __init__(self, session: Session) -> None:
        self._session, settings = session, session.settings
        self.is_enabled = settings.gitops == "argocd"
        self.exports = self.is_enabled or bool(settings.gitops_repo)
        self._variables = ArgoCdVariables.of(settings)
        self.pods = self._variables.argocd_namespace, PODS

    def documents(self, releases: Iterable[Release]) -> dict[str, list[Document]]:
        root = root_application(self._session.cluster)
        applications = [*(application(each, self.pods[0]) for each in releases), root]
        return {each["metadata"]["name"]: [each] for each in applications if each}

    def for_git(self, manifest: Document) -> Document:
        # A large CRD does not fit the annotation of a client-side apply.
        options = {"argocd.argoproj.io/sync-options": "ServerSideApply=true,SkipDryRunOnMissingResource=true"}
        annotations = options | dig(manifest, "metadata", "annotations", default={})
        return merged(manifest, {"metadata": {"annotations": annotations}})

    def owns(self, live: Document | None) -> bool:
        return status.is_tracked(live)

    def gitops_release(self, release: Release, sample: Document | None = None) -> GitOpsRelease:
        return Application(self._session, release, sample)

    def root(self) -> GitOpsRoot | None:
        wanted = root_application(self._session.cluster)
        return RootApplication(self._session, wanted) if wanted else None

    def live_root(self) -> GitOpsRoot | None:
        root = self.root()
        return root if root and root.exists else None

    def failing_releases(self) -> dict[str, list[str]]:
        applications = self._session.kubernetes.find(APPLICATION, self.pods[0])
        return {title(each): reasons for each in applications if (reasons := list(status.failures(each)))}

    def own_release(self) -> HelmRelease:
        return argocd_release(self._variables)

    def controllers(self) -> list[Document]:
        return find_controllers(self._session.kubernetes, CONTROLLER, self.pods[0], "talos_argocd_namespace")

    def scheduling_blocker(self) -> str | None:
        """The chart's install waits for one of its pods."""
        placement = dig(self._variables.argocd_values, "global", default={})
        fits = has_room(self._session.kubernetes.find(NODE), placement)
        return None if fits else "no node can run Argo CD's pods yet"

    def readiness_blockers(self) -> Iterator[str]:
        return controller_blockers(self._session.kubernetes, *self.pods, (API_VERSION, "Application"))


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
