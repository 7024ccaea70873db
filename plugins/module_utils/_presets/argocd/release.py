"""One release's Application in the cluster."""

import json
from collections.abc import Iterable, Iterator

import yaml

from ..._base import yaml_text
from ..._base.charts import Chart
from ..._base.errors import Problem, Refusal
from ..._base.versions import Version
from ..._base.yaml_text import Document, dig, merged
from ..._clients.helm import ChartRejected
from ..._clients.kubernetes import FIELD_MANAGER, NAMESPACE, Kind
from ..._cluster.releases import OUR_LABEL, adoption_differences, served_apis
from ..._cluster.session import Session
from ..._config.kubernetes.objects import difference_lines
from ..._contracts.gitops import Ensured
from ..._contracts.release import HelmRelease, Release
from . import status
from .application import API_VERSION, application, title
from .status import is_for_this_cluster
from .variables import ArgoCdVariables

APPLICATION = Kind(API_VERSION, "applications")
RENDERED_HERE = {"releaseName", "values", "valuesObject", "kubeVersion", "apiVersions", "skipCrds", "skipTests"}


class Application:
    is_opaque = False

    def __init__(self, session: Session, release: Release, sample: Document | None) -> None:
        self._session, self._release = session, release
        self._wanted = application(release, ArgoCdVariables.of(session.settings).argocd_namespace)
        self._see(self._read(self._wanted) or (None if sample is None else self._rival(sample)))

    def refresh(self) -> None:
        self._see(self._read(self._wanted) or (self._live and self._read(self._live)))

    def documents(self) -> list[Document]:
        # Under another name than the live one's, it would be a second Application that fights the first.
        return [merged(self._wanted, {"metadata": dict(zip(("name", "namespace"), _place(self._shown), strict=True))})]

    def differences(self) -> list[str]:
        if self._live is None:
            return [f"{self.title}: it is missing"]
        if _verdict_on(self._live, self._wanted) is Ensured.UNCHANGED:
            return []
        live, wanted = (
            {**({} if self.is_external else spec), "source": status.meaning(spec.get("source"))}
            for spec in (self._live["spec"], self._wanted["spec"])
        )
        return difference_lines(f"{self.title}: spec", live, wanted) or [f"{self.title}: its values are written anew"]

    def blockers(self, *, need_health: bool = True) -> Iterable[str]:
        return status.sync_blockers(self._live, need_health=need_health)

    def stuck_reasons(self) -> Iterable[str]:
        return status.stuck_reasons(self._live) if self._live else ()

    def ensure(self) -> Ensured:
        kubernetes, wanted = self._session.kubernetes, self._wanted

        def edited(live: Document | None) -> Document | None:
            if self._session.check_mode or not _verdict_on(live, wanted).changed:
                return None
            created = merged(wanted, {"metadata": {"labels": OUR_LABEL}})
            return {**live, "spec": wanted["spec"]} if live else created

        name, namespace = _place(wanted)
        if not self._read(wanted) and not (
            kubernetes.serves(API_VERSION, "Application") and kubernetes.get(NAMESPACE, namespace)
        ):
            return Ensured.NO_CONTROLLER
        return _verdict_on(kubernetes.update(APPLICATION, name, namespace, edited)[0], wanted)

    def release_fields(self) -> bool:
        """The root Application applies on the client side, which removes a field whoever owns it."""
        return False

    def retry(self) -> bool:
        if not self._live or self.is_external or not status.has_given_up(self._live):
            return False
        if not self._session.check_mode:
            # An operation does not inherit the options of the sync policy.
            sync = {"syncOptions": self._live["spec"]["syncPolicy"].get("syncOptions", [])}
            operation = {"initiatedBy": {"username": FIELD_MANAGER}, "sync": sync}
            self._session.kubernetes.merge(APPLICATION, *_place(self._live), {"operation": operation})
        return True

    def end_stale_work(self) -> bool:
        def ended(live: Document | None) -> Document | None:
            if self._session.check_mode or not (live and status.hangs_on_another_source(live)):
                return None
            return merged(live, {"status": {"operationState": {"phase": "Terminating"}}})

        if not (self._live and status.syncs_by_itself(self._live) and status.hangs_on_another_source(self._live)):
            return False
        self._session.kubernetes.update(APPLICATION, *_place(self._live), ended)
        return True

    def require_seamless(self, running: list[Document], kubernetes: Version) -> None:
        if isinstance(self._release, HelmRelease):
            adopter = self._shown if self.is_external else self._wanted
            require_seamless(self._session, self._release, adopter, running, kubernetes)

    def adoption_blocker(self, has_applied: bool) -> str | None:
        if not status.syncs_by_itself(self._shown) and not has_applied:
            return f"{self.title} is yours and does not sync by itself. Sync it once"
        return None

    def warnings(self) -> Iterable[str]:
        finalizers = self._shown["metadata"].get("finalizers", ())
        if any(each.startswith("resources-finalizer") for each in finalizers):
            yield f"with its finalizer, deleting it would delete {self._session.network.name}. Remove that"

    def _see(self, live: Document | None) -> None:
        self._live, self._shown = live, live or self._wanted
        self.title, self.exists = title(self._shown), live is not None
        self.is_external = live is not None and not status.is_ours(live)
        self.is_catching_up = live is not None and status.is_catching_up(live)
        self.excluded = status.excluded(live)
        self.objects = list(map(status.reference_of, dig(live, "status", "resources", default=[])))
        leftovers = status.leftovers(live) if live and status.is_compared(live) else []
        self.leftovers = list(map(status.reference_of, leftovers))

    def _read(self, known: Document) -> Document | None:
        return self._session.kubernetes.get(APPLICATION, *_place(known))

    def _rival(self, sample: Document) -> Document | None:
        """A second Application for the same objects would fight the first."""
        kubernetes, chart = self._session.kubernetes, self._wanted["spec"]["source"].get("chart")
        tracker = dig(sample, "metadata", "annotations", status.TRACKING, default="").partition(":")[0]
        if not kubernetes.serves(API_VERSION, "Application"):
            return None
        for each in kubernetes.find(APPLICATION):
            if status.installs_chart(each, chart) or each["metadata"]["name"] == tracker.rpartition("_")[2]:
                return each
        return None


def _verdict_on(live: Document | None, wanted: Document) -> Ensured:
    """Predict the outcome of `ensure`. In Git, the project and the sync policy are the user's to choose."""
    if live is None:
        return Ensured.CREATED
    # As the server has it, where every key is text.
    spec = json.loads(json.dumps(wanted["spec"]))
    if status.is_ours(live):
        return Ensured.UNCHANGED if live["spec"] == spec else Ensured.UPDATED
    has_same_source = status.meaning(live["spec"].get("source")) == status.meaning(spec["source"])
    return Ensured.UNCHANGED if has_same_source else Ensured.AWAITS_COMMIT


def _place(application: Document) -> tuple[str, str]:
    return application["metadata"]["name"], application["metadata"]["namespace"]


def require_seamless(
    session: Session, release: HelmRelease, application: Document, running: list[Document], kubernetes: Version
) -> None:
    if cause := adoption_differences(session, running, _render(session, release, application, kubernetes)):
        raise Refusal(Problem(title(application), cause, f"\n  {_remedy(session, release)}"))


def _render(session: Session, release: HelmRelease, application: Document, kubernetes: Version) -> list[Document]:
    """Render as Argo CD does: for the API server's version and APIs, and with the chart's CRDs."""
    helm = dig(application, "spec", "source", "helm", default={})
    causes = list(_reasons_not_to_render(application, release.chart))
    if not causes:
        served = served_apis(session.kubernetes, release)
        try:
            return session.helm.template(
                session.charts.archive(release.chart),
                release=helm.get("releaseName") or application["metadata"]["name"],
                namespace=dig(application, "spec", "destination", "namespace", default="default"),
                values=helm.get("valuesObject") or yaml_text.load(helm.get("values", "")) or {},
                kubernetes=Version.parse(helm["kubeVersion"]) if helm.get("kubeVersion") else kubernetes,
                options=["--include-crds", f"--api-versions={','.join(helm.get('apiVersions') or served)}"],
            )
        except yaml.YAMLError as error:
            causes = [f"its values are not YAML: {yaml_text.describe_error(error)}"]
        except (ChartRejected, ValueError) as error:
            causes = [f"it cannot be rendered: {error}"]
    raise Refusal(*(Problem(title(application), cause, _remedy(session, release)) for cause in causes))


def _reasons_not_to_render(application: Document, chart: Chart) -> Iterator[str]:
    source = application["spec"].get("source") or {}
    if not is_for_this_cluster(application):
        yield "its destination is another cluster"
    if source.get("chart") != chart.name or application["spec"].get("sources"):
        yield f"its source is not the {chart.name.title()} chart alone, so what it would change cannot be told"
    elif (revision := source.get("targetRevision", "")).removeprefix("v") != chart.version.bare:
        yield f"it has version {revision}, and the cluster has {chart.version.bare}"
    if others := sorted(key for key, value in source.get("helm", {}).items() if value and key not in RENDERED_HERE):
        yield f"it uses {', '.join(others)}, so what it would change cannot be told"


def _remedy(session: Session, release: HelmRelease) -> str:
    exported = session.cluster.folder.gitops / f"{release.name}.yaml"
    values = f"{release.chart.variables}_values"
    return f"Talos keeps its manifest. Make the Application and {values} agree: {exported} does."
