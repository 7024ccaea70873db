"""What a preset wants installed, in words that any GitOps controller understands."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from .._base.charts import Chart
from .._base.errors import Problem
from .._base.versions import Version
from .._base.yaml_text import Document
from .._clients.kubernetes import Kubernetes
from .._inventory.cluster import Cluster


@dataclass(frozen=True)
class HelmRelease:
    """The one description from which both a bootstrap manifest and the controller's objects are made."""

    chart: Chart
    name: str
    namespace: str
    values: Document
    # What changes by itself and must be let be: each a `kind`, perhaps with `group`, `name` and `jsonPointers`.
    volatile: Sequence[Document] = ()
    # Set, even if empty, when the controller is to create the namespace.
    namespace_labels: Mapping[str, str] | None = None
    # The APIs without which the chart may refuse to render, and those, with a kind, for which it renders more.
    assumed_apis: Sequence[str] = ()
    sensed_apis: Sequence[str] = ()
    # The releases that bring the kinds which it renders.
    after: Sequence[str] = ()
    # Its pre-delete hook destroys data.
    uninstalls_on_delete: bool = False
    # From its rendered objects, the images that it adds to other pods and that none of those objects spells out.
    injected_images: Callable[[list[Document]], Iterable[str]] = field(default=lambda objects: (), compare=False)


@dataclass(frozen=True)
class PassedSource:
    """The user's own source, which goes to the controller as it is."""

    name: str
    namespace: str
    source: Document


Release = HelmRelease | PassedSource


@dataclass(frozen=True)
class InstalledChart:
    """A chart that must keep step with Kubernetes, as a cluster runs it, whoever has installed it."""

    # Its key in `CHART_SERIES`.
    system: str
    # In the version that the workload has.
    chart: Chart
    # The DaemonSet or Deployment whose image tells that version.
    workload: Document
    # None if the inventory does not set the version that runs.
    wanted: Version | None
    # Why this cluster cannot take a release, apart from the versions of the chart and of Kubernetes.
    problems_with: Callable[[Version], Iterable[Problem]] = lambda release: ()
    # The version of its data or daemons, if the workload's new pods have yet to upgrade those.
    upgraded_to: Version | None = None


class AddOn:
    """A system that runs on the cluster, and that the collection exports for the GitOps controller to install."""

    def releases(self, cluster: Cluster, kubernetes: Kubernetes | None = None) -> Iterable[HelmRelease]:
        """Return its releases, or nothing for a cluster that does not use it.

        With the API of a running cluster, versions default to what runs, and a step that would break it is refused.
        """
        return ()

    def for_family(
        self, release: HelmRelease, primary_family: Callable[[], int], kubernetes: Kubernetes | None
    ) -> HelmRelease:
        """Return one of its releases as a cluster of that IP family needs it. `primary_family` reads the patches."""
        return release

    def upgrade_problems(self, old: Cluster, new: Cluster) -> Iterable[Problem]:
        """Return why a cluster that runs the versions of the old inventory cannot take those of the new one."""
        return ()

    def installed(self, cluster: Cluster, kubernetes: Kubernetes) -> InstalledChart | None:
        """Return its chart, if the cluster runs it and a route has to mind its version."""
        return None

    def authorities(self, kubernetes: Kubernetes) -> Iterable[tuple[str, datetime]]:
        """Return its certificate authorities with their expiry, as far as a reader's credentials can tell."""
        return ()
