"""The known risks of one step for one cluster. Nothing here reads, so it also judges states that do not run yet."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from ..._base.compatibility.kubernetes import NEWEST_KUBERNETES
from ..._base.compatibility.risks import RISKS, Feature, Releases, Risk
from ..._base.compatibility.talos import NEWEST_TALOS, WITHDRAWN
from ..._base.errors import Problem, name_some
from ..._base.versions import Version

TALOS, KUBERNETES = "Talos", "Kubernetes"
# Beyond these, the collection has no tables.
NEWEST_KNOWN = {TALOS: NEWEST_TALOS, KUBERNETES: NEWEST_KUBERNETES}


@dataclass(frozen=True)
class VersionStep:
    # Talos, Kubernetes, or a chart's system as `CHART_SERIES` names it.
    system: str
    # None for a new cluster.
    running: Version | None
    wanted: Version
    # The nodes that take a step of Talos. Empty means all.
    hosts: tuple[str, ...] = ()

    def __str__(self) -> str:
        versions = dict.fromkeys(filter(None, (self.running, self.wanted)))
        names = (str(each) if self.system in NEWEST_KNOWN else each.bare for each in versions)
        return f"{self.system} {' to '.join(names)}"


@dataclass(frozen=True)
class NodeFacts:
    talos: Version
    is_controlplane: bool = False
    # The extensions that it runs and keeps, by the names that they run under.
    extensions: Collection[str] = ()
    # The documents of the config that it has after the step, each as `Kind/name`. None if that is unknown.
    documents: Collection[str] | None = None


@dataclass(frozen=True)
class Facts:
    """What decides whether a cluster is exposed."""

    nodes: Mapping[str, NodeFacts] = field(default_factory=dict)
    # The running version of each chart's system that the cluster has.
    charts: Mapping[str, Version] = field(default_factory=dict)
    # The objects by which the cluster uses each feature. A feature that is missing here could not be read.
    features: Mapping[Feature, Sequence[str]] = field(default_factory=dict)
    # The withdrawn releases of Talos, each with its source.
    withdrawn: Mapping[Version, str] = field(default_factory=lambda: WITHDRAWN)

    def after(self, step: VersionStep) -> "Facts":
        if step.system == KUBERNETES:
            return self
        if step.system != TALOS:
            return replace(self, charts={**self.charts, step.system: step.wanted})
        moved = {host: replace(self.nodes[host], talos=step.wanted) for host in step.hosts or self.nodes}
        return replace(self, nodes={**self.nodes, **moved})


@dataclass(frozen=True)
class Exposure:
    """A risk that this cluster has."""

    name: str
    problem: Problem
    source: str
    # Whether the step needs `untested`. Otherwise it is a warning.
    refuses: bool


def risks_of(step: VersionStep, facts: Facts) -> list[Exposure]:
    if step.running == step.wanted:
        return []
    known = (_exposure(risk, step, facts) for risk in possible_risks(step.system, step.running, step.wanted))
    return [*release_risks(step, facts.withdrawn), *filter(None, known)]


@cache
def possible_risks(system: str, running: Version | None, wanted: Version) -> tuple[Risk, ...]:
    """Return the risks that the step has for some cluster."""
    if running is None:
        return ()
    return tuple(
        risk
        for risk in RISKS
        if risk.system == system
        and _is_among(wanted, risk.into)
        and not _is_among(running, risk.into)
        and (not risk.out_of or _is_among(running, risk.out_of))
    )


def release_risks(step: VersionStep, withdrawn: Mapping[Version, str] = WITHDRAWN) -> Iterator[Exposure]:
    """Yield the risks that a release has for every cluster."""
    if step.system == TALOS and step.wanted in withdrawn:
        problem = Problem(str(step), f"{step.wanted} was withdrawn as broken", "Use another release.", step.hosts)
        yield Exposure("withdrawn", problem, withdrawn[step.wanted], refuses=step.wanted != step.running)
    newest = NEWEST_KNOWN.get(step.system)
    if newest and step.wanted.series > newest:
        cause = f"the collection knows {step.system} up to {newest}, and cannot check what {step.wanted.series} changes"
        problem = Problem(str(step), cause, "Update the collection, or read the release notes.", step.hosts)
        # A patch release takes the cluster no further from what is known.
        is_new = step.running is None or step.wanted.series != step.running.series
        yield Exposure("unknown-version", problem, "", refuses=is_new)


def _exposure(risk: Risk, step: VersionStep, facts: Facts) -> Exposure | None:
    hosts: tuple[str, ...] = ()
    if step.system == TALOS or _concerns_nodes(risk):
        hosts = tuple(host for host in step.hosts or facts.nodes if _is_exposed(facts.nodes[host], risk))
        if not hosts:
            return None
    if risk.beside and risk.beside[0] != TALOS:
        other = facts.charts.get(risk.beside[0])
        if other is None or not _is_among(other, risk.beside[1]):
            return None
    cause, is_certain = risk.cause, True
    if risk.lacks_document:
        is_certain = any(facts.nodes[host].documents is not None for host in hosts)
    if risk.feature and risk.feature not in facts.features:
        is_certain = False
    elif risk.feature:
        if not facts.features[risk.feature]:
            return None
        cause += f". The cluster has {name_some(facts.features[risk.feature])}"
    if not is_certain:
        cause += ". It is not known whether that affects this cluster"
    return Exposure(risk.name, Problem(str(step), cause, risk.remedy, hosts), risk.source, risk.refuses and is_certain)


def _concerns_nodes(risk: Risk) -> bool:
    is_beside_talos = risk.beside is not None and risk.beside[0] == TALOS
    return bool(risk.extension or risk.lacks_document or risk.only_controlplanes or is_beside_talos)


def _is_exposed(node: NodeFacts, risk: Risk) -> bool:
    if risk.only_controlplanes and not node.is_controlplane:
        return False
    if risk.extension and not any(name.startswith(risk.extension) for name in node.extensions):
        return False
    if risk.lacks_document and risk.lacks_document in (node.documents or ()):
        return False
    if risk.beside and risk.beside[0] == TALOS:
        return _is_among(node.talos, risk.beside[1])
    return True


def _is_among(version: Version, releases: Sequence[Releases]) -> bool:
    return any(version in each for each in releases)
