"""Whether Argo CD can take a release over without replacing a pod."""

from collections.abc import Iterator

import yaml

from ..._base import yaml_text
from ..._base.charts import Chart
from ..._base.errors import Problem, Refusal
from ..._base.versions import Version
from ..._base.yaml_text import Document, dig
from ..._clients.helm import ChartRejected
from ..._cluster.releases import adoption_differences, served_apis
from ..._cluster.session import Session
from ..._contracts.release import HelmRelease
from .application import title
from .status import is_for_this_cluster

RENDERED_HERE = {"releaseName", "values", "valuesObject", "kubeVersion", "apiVersions", "skipCrds", "skipTests"}


def require_seamless(
    session: Session, release: HelmRelease, application: Document, running: list[Document], kubernetes: Version
) -> None:
    if cause := adoption_differences(session, running, _render(session, release, application, kubernetes)):
        raise Refusal(Problem(title(application), cause, f"\n  {_remedy(session, release)}"))


def _render(session: Session, release: HelmRelease, application: Document, kubernetes: Version) -> list[Document]:
    """As Argo CD does: for the API server's version and APIs, and with the chart's CRDs."""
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
