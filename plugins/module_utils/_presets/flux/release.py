"""One release's HelmRelease in the cluster, with its HelmRepository."""

import json
from collections.abc import Iterable, Iterator, Sequence

from ..._base.errors import Problem, Refusal, refuse_if_any
from ..._base.references import Reference
from ..._base.versions import Version
from ..._base.yaml_text import Document, dig, merged
from ..._clients.kubernetes import CONFIG_MAP, DAEMON_SET, DEPLOYMENT, NAMESPACE, Kind
from ..._cluster.objects import live_object
from ..._cluster.releases import OUR_LABEL, adoption_differences, served_apis
from ..._cluster.session import Session
from ..._config.kubernetes.objects import difference_lines
from ..._contracts.gitops import Ensured
from ..._contracts.release import HelmRelease, Release
from . import status
from .ownership import reduced_apply
from .resources import HELM_API, resources
from .variables import FluxVariables

RELEASE = Kind(HELM_API, "helmreleases")
REQUESTED = "reconcile.fluxcd.io/requestedAt"
# Where to look for what an upgrade has dropped. Flux keeps no list of it.
LEFT_BEHIND = {
    "DaemonSet": DAEMON_SET,
    "Deployment": DEPLOYMENT,
    "ConfigMap": CONFIG_MAP,
    "Service": Kind("v1", "services"),
    "Job": Kind("batch/v1", "jobs"),
    "CronJob": Kind("batch/v1", "cronjobs"),
}


class FluxRelease:
    def __init__(self, session: Session, release: Release, sample: Document | None) -> None:
        self._session, self._release = session, release
        self.excluded: list[tuple[str, str]] = []
        self._place = release.name, FluxVariables.of(session.settings).flux_namespace
        live = session.kubernetes.get(RELEASE, *self._place)
        if not live and sample is not None:
            live = next(self._rivals(sample), None)
        if live:
            # Under another name, the export would be a second release that fights the first.
            self._place = live["metadata"]["name"], live["metadata"]["namespace"]
        # As the server has them, where every key is text.
        self._wanted: list[Document] = json.loads(json.dumps(resources(release, *self._place)))
        self.title = f"HelmRelease {self._place[1]}/{self._place[0]}"
        # A Kustomization applies its objects as plain manifests.
        self._is_plain = status.KUSTOMIZATION in dig(sample, "metadata", "labels", default={})
        self._see(live)

    def refresh(self) -> None:
        self._see(self._session.kubernetes.get(RELEASE, *self._place))

    def documents(self) -> list[Document]:
        return self._wanted

    def differences(self) -> list[str]:
        if self._live is None:
            return [f"{self.title}: it is missing"]
        lines = difference_lines(f"{self.title}: spec", status.meaning(self._live), status.meaning(self._wanted[-1]))
        if lines or self.is_external:
            return lines
        return [f"{Reference.of(each)}: its settings are written anew" for each in self._outdated()]

    def blockers(self, *, need_health: bool = True) -> Iterable[str]:
        return status.blockers(self._live)

    def stuck_reasons(self) -> Iterable[str]:
        return status.stuck_reasons(self._live) if self._live else ()

    def ensure(self) -> Ensured:
        kubernetes, differs = self._session.kubernetes, bool(self.differences())
        if self.is_external or not differs:
            return Ensured.AWAITS_COMMIT if differs else Ensured.UNCHANGED
        if not (kubernetes.serves(HELM_API, "HelmRelease") and kubernetes.get(NAMESPACE, self._place[1])):
            return Ensured.NO_CONTROLLER
        if not dig(kubernetes.apply(self._wanted[-1], dry_run=True), "spec", "commonMetadata"):
            cause = "its HelmReleases have no commonMetadata, without which a deleted one would uninstall its release"
            raise Refusal(Problem("Flux", cause, "Upgrade it to 2.7 or later."))
        outcome = Ensured.UPDATED if self.exists else Ensured.CREATED
        if self._session.check_mode:
            return outcome
        for each in self._wanted:
            # Asking anew makes the repository learn of a chart that is younger than its index.
            kubernetes.apply(merged(each, {"metadata": {"labels": OUR_LABEL, **self._request(each)}}))
        return outcome

    def release_fields(self) -> bool:
        kubernetes = self._session.kubernetes
        applies = [body for each in self._wanted if (body := reduced_apply(live_object(kubernetes, each), each))]
        if applies and not self._session.check_mode:
            for body in applies:
                kubernetes.apply(body, force=False)
            self.refresh()
        return bool(applies)

    def retry(self) -> bool:
        """Flux tries again by itself."""
        return False

    def end_stale_work(self) -> bool:
        """Flux waits for nothing, and begins afresh with each spec."""
        return False

    def require_seamless(self, running: list[Document], kubernetes: Version) -> None:
        session, release = self._session, self._release
        if not isinstance(release, HelmRelease):
            return
        adopter = self._live if self._live and self.is_external else self._wanted[-1]
        unknowns = status.reasons_not_comparable(adopter, self._wanted[-1])
        causes = [f"{each}, so what it would change cannot be told" for each in unknowns]
        if (version := status.meaning(adopter)["version"]) != release.chart.version.bare and not causes:
            causes.append(f"it has version {version}, and the cluster has {release.chart.version.bare}")
        if not causes:
            rendered = session.helm.template(
                session.charts.archive(release.chart),
                release=release.name,
                namespace=release.namespace,
                values=status.meaning(adopter)["values"],
                kubernetes=kubernetes,
                options=[f"--api-versions={','.join(served_apis(session.kubernetes, release))}"],
            )
            causes += filter(None, [adoption_differences(session, running, rendered)])
        exported = session.cluster.folder.gitops / f"{release.name}.yaml"
        remedy = f"\n  Talos keeps its manifest. {exported} would change no pod."
        refuse_if_any(Problem(self.title, cause, remedy) for cause in causes)

    def warnings(self) -> Iterable[str]:
        if not self._live:
            return
        yield from status.warnings(self._live)
        for each in self._rivals({}):
            if (place := (each["metadata"]["name"], each["metadata"]["namespace"])) != self._place:
                yield f"HelmRelease {place[1]}/{place[0]} installs the same chart. Suspend one, and only then delete it"

    def adoption_blocker(self, has_applied: bool) -> str | None:
        return f"{self.title} is yours and is suspended" if dig(self._live, "spec", "suspend") else None

    def _see(self, live: Document | None) -> None:
        self._live, self.exists = live, live is not None
        self.is_external = live is not None and not status.is_ours(live)
        is_unknown = (
            live is not None and self.is_external and any(status.reasons_not_comparable(live, self._wanted[-1]))
        )
        self.is_opaque = is_unknown or self._is_plain
        is_done = not any(status.blockers(live))
        self.is_catching_up = self.exists and not is_done and not any(self.stuck_reasons())
        self.objects = list(status.inventory(live))
        self.leftovers = list(self._left_behind(self.objects)) if is_done and self.objects else []

    def _left_behind(self, known: Sequence[Reference]) -> Iterator[Reference]:
        selector = f"{status.NAME}={self._place[0]},{status.NAMESPACE}={self._place[1]}"
        current = {each.identity for each in known}
        for name, kind in LEFT_BEHIND.items():
            for each in self._session.kubernetes.find(kind, self._release.namespace, labels=selector):
                reference = Reference.of({"apiVersion": kind.api_version, "kind": name, **each})
                is_hook = "helm.sh/hook" in dig(each, "metadata", "annotations", default={})
                if reference.identity not in current and not is_hook:
                    yield reference

    def _outdated(self) -> Iterator[Document]:
        """The server adds its defaults."""
        for each in (each for each in self._wanted if "spec" in each):
            live = dig(live_object(self._session.kubernetes, each), "spec")
            if live is None or merged(live, each["spec"]) != live:
                yield each

    def _request(self, resource: Document) -> Document:
        is_repository = resource["kind"] == "HelmRepository"
        return {"annotations": {REQUESTED: self._session.kubernetes.now().isoformat()}} if is_repository else {}

    def _rivals(self, sample: Document) -> Iterator[Document]:
        kubernetes, labels = self._session.kubernetes, dig(sample, "metadata", "labels", default={})
        chart = status.meaning(resources(self._release, *self._place)[-1])["chart"]
        if not kubernetes.serves(HELM_API, "HelmRelease"):
            return
        for each in kubernetes.find(RELEASE):
            place = each["metadata"]["name"], each["metadata"]["namespace"]
            is_named = chart in (status.meaning(each)["chart"], dig(each, "spec", "chartRef", "name"))
            has_applied = place == (labels.get(status.NAME), labels.get(status.NAMESPACE))
            if has_applied or (is_named and not dig(each, "spec", "kubeConfig")):
                yield each
