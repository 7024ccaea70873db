"""What a plan says of the network."""

from collections.abc import Iterator

from ...._base.charts import Chart
from ...._base.errors import Problem, name_some
from ...._cluster.session import Session
from ...._cluster.state import ClusterState, Phase
from ...._config.kubernetes.chart_values import unknown_values
from ...._contracts.release import HelmRelease
from ...._inventory.variables.fields import PREFIX
from .export import wanted_files
from .state import CniState, live_network, read_state, wanted_release
from .sync import pending_changes


def network_drift(session: Session, cluster: ClusterState) -> list[str]:
    """It also warns of doubtful settings, and refuses now what a later step would."""
    if isinstance(release := wanted_release(session, cluster.basis), HelmRelease):
        for problem in _doubts(session, release.chart):
            session.warn(problem)
    if session.gitops.exports:
        wanted_files(session, cluster.basis)
    has_record = cluster.phase is Phase.RUNNING and cluster.record_is_stored
    return list(_drift(session, read_state(session))) if has_record else []


def _doubts(session: Session, chart: Chart) -> Iterator[Problem]:
    yield from filter(None, [session.network.support_problem(chart.version, session.settings.kubernetes_version)])
    variable = f"{chart.variables}_values"
    if values := getattr(session.settings, variable.removeprefix(PREFIX)):
        yield from unknown_values(session.charts.archive(chart), values, variable)


def _drift(session: Session, state: CniState) -> Iterator[str]:
    network, gitops = session.network, session.gitops
    if state.is_switching:
        yield "A kube-proxy switch is unfinished."
    else:
        yield from map(str, network.live_problems(live_network(session), state.record.kube_proxy))
    if network.agent:
        if changes := pending_changes(session, state):
            yield f"{network.name} differs from the inventory: {name_some(changes)}."
        if gitops.is_enabled and state.record.handover != "done":
            yield f"The hand-over of {network.name} to {gitops.name} is {state.record.handover}, and not done."
    elif gitops.is_enabled and (release := wanted_release(session, state.basis)):
        delivery = gitops.delivery(release)
        if delivery.differences():
            yield f"{delivery.title} differs from the inventory."
