"""What each component of a cluster runs, what the inventory asks for, and which later releases exist."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ..._base.versions import Version
from ..._cluster.risks.judge import KUBERNETES, TALOS
from ..._cluster.route.find import RouteFinder
from ..._cluster.route.releases import Listing
from ..._cluster.session import Session
from ..._inventory.cluster import Node


@dataclass(frozen=True)
class ComponentVersions:
    system: str
    # Nodes may differ, so each has all of their versions, the oldest first.
    running: Sequence[Version]
    wanted: Sequence[Version]
    listing: Listing

    @property
    def newer_patch(self) -> Version | None:
        """Return the last patch release of the oldest running version, if that is another."""
        oldest = self.running[0]
        return max(
            (each for each in self.listing.releases if each.series == oldest.series and each > oldest), default=None
        )

    @property
    def newest(self) -> Version | None:
        """A list that ends before the running version is out of date, and tells nothing."""
        return max((each for each in self.listing.releases if each >= self.running[-1]), default=None)

    def text(self, version: Version) -> str:
        """Spell the version as its variable does."""
        return str(version) if self.system in (TALOS, KUBERNETES) else version.bare

    def as_result(self) -> dict[str, Any]:
        return {
            "name": self.system,
            "running": list(map(self.text, self.running)),
            "inventory": list(map(self.text, self.wanted)),
            "newer_patch": self.newer_patch and self.text(self.newer_patch),
            "newest": self.newest and self.text(self.newest),
            "source": self.listing.source,
            "failure": self.listing.failure,
        }


def read_components(session: Session, nodes: Sequence[Node], finder: RouteFinder) -> Iterator[ComponentVersions]:
    def component(system: str, running: Iterable[Version], wanted: Iterable[Version | None]) -> ComponentVersions:
        listing = finder.catalog.listing(system)
        return ComponentVersions(system, sorted(set(running)), sorted(set(filter(None, wanted))), listing)

    inputs = finder.inputs
    yield component(TALOS, (each.running for each in inputs.nodes.values()), (node.settings.version for node in nodes))
    kubernetes = inputs.kubernetes
    running = [kubernetes.oldest, kubernetes.newest, *kubernetes.left_behind.values()]
    yield component(KUBERNETES, running, [session.settings.kubernetes_version])
    for installed, chart in zip(finder.charts, inputs.charts, strict=True):
        yield component(chart.system, [chart.oldest, chart.newest], [installed.wanted])
