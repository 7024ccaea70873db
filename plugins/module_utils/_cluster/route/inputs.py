"""What a route is planned from: what runs, what the inventory asks for, and which releases exist."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ..._base.errors import Problem
from ..._base.versions import Minor, Version
from ..risks.judge import Facts

# Of a system's name and a minor version: the releases that a route may take on its way. There is at least one.
Releases = Callable[[str, Minor], Iterable[Version]]


@dataclass(frozen=True)
class TalosNode:
    running: Version
    # A node that the run leaves alone wants what it runs.
    wanted: Version
    # The etcd that it would run under a release of Talos. None on a worker, and where that is unknown.
    etcd: Callable[[Version], Version | None] = lambda talos: None
    # The release that an interrupted upgrade has installed, and that its next reboot starts.
    armed: Version | None = None

    def at(self, target: Version) -> Version:
        """Return what it runs after a step of the cluster to this release."""
        return max(self.running, min(target, self.wanted))


@dataclass(frozen=True)
class Component:
    """Kubernetes or a chart, of which a cluster has one version."""

    system: str
    variable: str
    # The two differ while a step is unfinished.
    oldest: Version
    newest: Version
    # None if the route does not move it.
    wanted: Version | None


@dataclass(frozen=True)
class KubernetesComponent(Component):
    # The oldest of them, by which the charts are judged.
    api_server: Version
    # The kubelets that the run does not upgrade, by the name of their Node.
    left_behind: Mapping[str, Version] = field(default_factory=dict)


@dataclass(frozen=True)
class ChartComponent(Component):
    is_cni: bool = False
    # Why this cluster cannot take a release, apart from the versions on the route.
    problems_with: Callable[[Version], Iterable[Problem]] = lambda release: ()
    owner: str | None = None
    release: str = ""


@dataclass(frozen=True)
class RouteInputs:
    # By host.
    nodes: Mapping[str, TalosNode]
    kubernetes: KubernetesComponent
    charts: Sequence[ChartComponent]
    # It has the same hosts. The planner puts each state's versions in.
    facts: Facts
    releases: Releases
    allows_untested: bool = False

    def without_repeats(self) -> "RouteInputs":
        """Keep one of the workers that are alike. The route is the same, and its search does not grow with them."""
        kinds: dict[object, str] = {}
        for host, node in self.nodes.items():
            facts = self.facts.nodes[host]
            kinds[host if facts.is_controlplane else (node.running, node.wanted, node.armed, repr(facts))] = host
        return replace(self, nodes={host: self.nodes[host] for host in kinds.values()})
