"""Argo CD, as the contract GitOps knows it."""

from collections.abc import Iterable, Iterator

from ..._base.errors import Problem
from ..._base.workloads import rollout_blocker
from ..._base.yaml_text import Document, dig, merged
from ..._clients.kubernetes import NODE
from ..._cluster.session import Session
from ..._contracts.gitops import Delivery
from ..._contracts.release import Release
from . import chart, install, status
from .application import API_VERSION, application, root_application
from .delivery import Application


class ArgoCd:
    name = "Argo CD"
    mark = status.TRACKING
    field_manager = status.MANAGER
    if_orphaned = "its Application is not in this cluster. Set talos_argocd_enabled to recreate it"

    def __init__(self, session: Session) -> None:
        self._session, settings = session, session.settings
        self.is_enabled = settings.argocd_enabled
        self.exports = self.is_enabled or bool(settings.gitops_repo)
        self.pods = settings.argocd_namespace, chart.PODS

    def documents(self, releases: Iterable[Release]) -> dict[str, list[Document]]:
        applications = [
            *(application(each, self.pods[0]) for each in releases),
            root_application(self._session.cluster),
        ]
        return {each["metadata"]["name"]: [each] for each in applications if each}

    def for_git(self, manifest: Document) -> Document:
        # A large CRD does not fit the annotation of a client-side apply.
        options = {"argocd.argoproj.io/sync-options": "ServerSideApply=true,SkipDryRunOnMissingResource=true"}
        return merged(
            manifest, {"metadata": {"annotations": options | dig(manifest, "metadata", "annotations", default={})}}
        )

    def owns(self, live: Document | None) -> bool:
        return status.is_tracked(live)

    def delivery(self, release: Release, sample: Document | None = None) -> Delivery:
        return Application(self._session, release, sample)

    def is_present(self) -> bool:
        return install.is_present(self._session)

    def install_problems(self) -> Iterator[Problem]:
        return chart.installer_problems(self._session.helm.version(), install.kubernetes_core())

    def lack_of_room(self) -> str | None:
        has_room = chart.has_room(self._session.kubernetes.find(NODE), self._session.settings.argocd_values)
        return None if has_room else "no node can run Argo CD's pods yet"

    def readiness_blockers(self) -> Iterator[str]:
        workloads = install.argocd_workloads(self._session.kubernetes, *self.pods)
        yield from filter(None, (rollout_blocker(each, every_replica=True) for each in workloads))
        if not self._session.kubernetes.serves(API_VERSION, "Application"):
            yield "the API does not serve Applications"
