"""What speaks against one step of a route. It has every refusal that depends on versions alone."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from ..._base.compatibility.charts import CHART_SERIES, oldest_kubernetes
from ..._base.compatibility.etcd import REQUIRED
from ..._base.compatibility.talos import NEWEST_TALOS
from ..._base.errors import Problem, merge_hosts
from ..._base.version_steps import kubernetes_step_problems, pairing_problems
from ..._base.versions import Minor, Version
from ..chart_versions import version_step_problems
from ..risks.judge import KUBERNETES, TALOS, Exposure, VersionStep, risks_of
from .inputs import ChartComponent
from .state import Move, State


@dataclass(frozen=True)
class Verdict:
    # No consent overrides these.
    problems: tuple[Problem, ...]
    risks: tuple[Exposure, ...]

    @property
    def needs_untested(self) -> bool:
        return any(risk.refuses for risk in self.risks)


def judge(before: State, move: Move, after: State) -> Verdict:
    if move.system == TALOS:
        problems, risks = _talos_problems(before, after), _talos_risks(before, after)
    elif move.system == KUBERNETES:
        problems, risks = _kubernetes_problems(before, move), _kubernetes_risks(before, move)
    elif move.target == before.newest(move.system):
        # The chart is applied already, and only its rollout is left.
        return Verdict((), ())
    else:
        chart = next(each for each in before.inputs.charts if each.system == move.system)
        problems, risks = _chart_problems(before, chart, move), _chart_risks(before, chart, move)
    return Verdict(tuple(merge_hosts(problems)), tuple(risks))


def moved_hosts(before: State, after: State) -> Mapping[tuple[Version, Version], tuple[str, ...]]:
    """Return the hosts whose Talos changes, by the releases that they move from and to."""
    hosts: dict[tuple[Version, Version], list[str]] = {}
    for host, running in before.talos.items():
        if after.talos[host] != running:
            hosts.setdefault((running, after.talos[host]), []).append(host)
    return {step: tuple(names) for step, names in hosts.items()}


def _talos_problems(before: State, after: State) -> Iterator[Problem]:
    for (_, target), hosts in moved_hosts(before, after).items():
        for kubernetes in dict.fromkeys([before.oldest(KUBERNETES), before.newest(KUBERNETES)]):
            yield from (problem.on(*hosts) for problem in pairing_problems(target, kubernetes))
    yield from _etcd_problems(before, after)


def _etcd_problems(before: State, after: State) -> Iterator[Problem]:
    nodes = before.inputs.nodes
    members = {host: etcd for host, talos in before.talos.items() if (etcd := nodes[host].etcd(talos))}
    for host in members:
        new = nodes[host].etcd(after.talos[host])
        # Once a member runs the new version, the others may follow.
        if new and new.series in REQUIRED and max(members.values()).series < new.series:
            needed = REQUIRED[new.series][0]
            if behind := tuple(name for name, etcd in members.items() if etcd < needed):
                cause = (
                    f"Talos {after.talos[host]} moves etcd to {new.series}, which needs {needed} or later on every "
                    f"member, and no step before it takes etcd beyond {min(members.values())}"
                )
                remedy = "Upgrade all control planes in one run, and raise any cluster.etcd.image first."
                yield Problem("talos_version", cause, remedy, behind)


def _talos_risks(before: State, after: State) -> Iterator[Exposure]:
    for (running, target), hosts in moved_hosts(before, after).items():
        yield from risks_of(VersionStep(TALOS, running, target, hosts), before.facts)


def _kubernetes_problems(before: State, move: Move) -> Iterator[Problem]:
    yield from kubernetes_step_problems(move.source, move.target)
    for talos in dict.fromkeys(before.talos.values()):
        for problem in pairing_problems(talos, move.target):
            yield problem.on(*(host for host, version in before.talos.items() if version == talos))
    left_behind = before.inputs.kubernetes.left_behind
    for kubelet in sorted(set(left_behind.values())):
        if any(kubernetes_step_problems(kubelet, move.target)):
            names = tuple(name for name, version in left_behind.items() if version == kubelet)
            cause = f"this run does not upgrade the kubelet {kubelet}, which is too old for Kubernetes {move.target}"
            remedy = "Switch the node on and include it in the run, or remove it."
            yield Problem("talos_kubernetes_version", cause, remedy, names)


def _kubernetes_risks(before: State, move: Move) -> Iterator[Exposure]:
    yield from risks_of(VersionStep(KUBERNETES, move.source, move.target), before.facts)
    if move.target.series == before.api_server.series:
        return
    for chart in before.inputs.charts:
        version = before.newest(chart.system)
        if chart.is_cni and version.series not in CHART_SERIES[chart.system]:
            cause = f"the collection does not know whether {chart.system} {version.bare} is tested with {move.target}"
            remedy = f"Look it up in {chart.system}'s requirements."
            yield Exposure("unknown-pair", Problem(f"Kubernetes {move.target}", cause, remedy), "", refuses=True)
        elif _distance(chart, version, move.target) > _distance(chart, version, before.api_server):
            yield _untested_pair(chart, version, move.target)


def _chart_problems(before: State, chart: ChartComponent, move: Move) -> Iterator[Problem]:
    running = before.newest(chart.system)
    yield from version_step_problems(chart.system, chart.variable, running, move.target, may_go_back=False)
    yield from chart.problems_with(move.target)
    # A CNI is merely not tested with an older Kubernetes. The other charts do not install there.
    oldest = oldest_kubernetes(chart.system, move.target)
    if not chart.is_cni and oldest and before.api_server.series < oldest:
        cause = f"{chart.system} {move.target.bare} needs Kubernetes {oldest} or later, and not {before.api_server}"
        yield Problem(chart.variable, cause, "Lower it, or raise talos_kubernetes_version.")


def _chart_risks(before: State, chart: ChartComponent, move: Move) -> Iterator[Exposure]:
    running, newest_known = before.newest(chart.system), max(CHART_SERIES[chart.system])
    step = VersionStep(chart.system, running, move.target)
    yield from risks_of(step, before.facts)
    if move.target.series > max(newest_known, running.series):
        cause = f"the collection knows {chart.system} up to {newest_known}, and cannot check {move.target.series}"
        problem = Problem(str(step), cause, "Update the collection, or read the release notes.")
        yield Exposure("unknown-version", problem, "", refuses=True)
    if _lacking(chart, move.target, before.api_server) > _lacking(chart, running, before.api_server):
        yield _untested_pair(chart, move.target, before.api_server)


def _lacking(chart: ChartComponent, version: Version, kubernetes: Version) -> int:
    """Return by how many minor versions Kubernetes is too old for the chart."""
    oldest, _ = _tested_range(chart, version)
    return max(oldest.minor - kubernetes.minor, 0) if oldest else 0


def _tested_range(chart: ChartComponent, version: Version) -> tuple[Minor | None, Minor | None]:
    row = CHART_SERIES[chart.system].get(version.series)
    return oldest_kubernetes(chart.system, version), row.newest_kubernetes if row else None


def _distance(chart: ChartComponent, version: Version, kubernetes: Version) -> int:
    """Return by how many minor versions Kubernetes is outside the range that the chart is known to be tested with.

    A step that does not increase this makes nothing worse, so a cluster can always leave an unsupported pair.
    """
    _, newest = _tested_range(chart, version)
    return max(_lacking(chart, version, kubernetes), kubernetes.minor - newest.minor if newest else 0)


def _untested_pair(chart: ChartComponent, version: Version, kubernetes: Version) -> Exposure:
    oldest, newest = _tested_range(chart, version)
    tested = f"{oldest} to {newest}" if newest else f"{oldest} or later"
    cause = f"{chart.system} {version.bare} is tested with Kubernetes {tested}, and not with {kubernetes}"
    if _lacking(chart, version, kubernetes):
        remedy = "Raise talos_kubernetes_version."
    elif version.series == max(CHART_SERIES[chart.system]):
        remedy = f"The collection knows of no later {chart.system}, so keep talos_kubernetes_version at {newest}."
    elif chart.wanted:
        remedy = f"Raise {chart.variable}."
    else:
        remedy = f"Set {chart.variable} to a later version. If you install {chart.system} yourself, upgrade it first."
    row = CHART_SERIES[chart.system].get(version.series)
    return Exposure("untested-pair", Problem(chart.variable, cause, remedy), row.source if row else "", refuses=True)


def lack_of_support(state: State) -> int:
    """Return 0 if the state is known to be supported, and more the further it is from that."""
    lack = int(max(state.talos.values()).series > NEWEST_TALOS)
    for chart in state.inputs.charts:
        version = state.newest(chart.system)
        lack += _distance(chart, version, state.api_server) + int(version.series > max(CHART_SERIES[chart.system]))
    return lack


def present_warnings(state: State) -> Iterator[Problem]:
    """Yield the pairs that are unsupported before the route begins."""
    for host, talos in state.talos.items():
        yield from (problem.on(host) for problem in pairing_problems(talos, state.api_server))
    for chart in state.inputs.charts:
        if _distance(chart, chart.newest, state.api_server):
            yield replace(_untested_pair(chart, chart.newest, state.api_server).problem, remedy="")
