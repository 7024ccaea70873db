"""What a plan says of the network, and of GitOps, which takes it over."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from ...._base.errors import Problem, name_some, refuse_if_any
from ...._base.references import Reference
from ...._base.version_steps import FOLLOW_THE_ROUTE
from ...._base.versions import Version
from ...._base.yaml_text import Document
from ...._cluster.risks.consent import risk_problems
from ...._cluster.risks.judge import VersionStep, risks_of
from ...._cluster.risks.reading import node_facts, read_facts
from ...._cluster.session import Session
from ...._cluster.state import ClusterState, Phase
from ...._config.kubernetes.manifests import unknown_values
from ...._config.kubernetes.user_objects import DEFINITION, defined_kinds
from ...._contracts.release import HelmRelease
from ...._inventory.variables.fields import PREFIX
from ..gitops.review import gitops_drift
from .export import wanted_files
from .gitops_install import install_problems
from .own_objects import outdated_operators, own_changes, read_own_objects
from .state import CniState, crashes, live_network, ownership, read_state, state_of, wanted_release
from .sync import pending_changes, restart_notes, takeover_notes
from .through_gitops import warn_of_uninstall_risks


def network_drift(session: Session, cluster: ClusterState) -> list[str]:
    """Describe the drift. Also warn of risky settings, and refuse now what a later step would refuse."""
    return [*_cni_drift(session, cluster), *gitops_drift(session, cluster.phase)]


def _cni_drift(session: Session, cluster: ClusterState) -> list[str]:
    is_running, gitops, own = cluster.phase is Phase.RUNNING, session.gitops, read_own_objects(session)
    problems: list[Problem] = []
    if isinstance(release := wanted_release(session, cluster.inputs), HelmRelease):
        problems += review_release(session, cluster, release, own)
    if gitops.is_enabled and (cluster.phase is Phase.NEW or (is_running and not gitops.controllers())):
        problems += install_problems(session)
    refuse_if_any(problems)
    if gitops.exports:
        wanted_files(session, cluster.inputs, kubernetes=session.kubernetes if is_running else None)
    if is_running and cluster.record.is_taken_over_by(session.settings):
        return list(takeover_notes(session, state_of(session, cluster)))
    if is_running and cluster.record_is_stored:
        return list(_drift(session, read_state(session)))
    return [f"These will be applied: {name_some(list(own))}."] if own and cluster.phase is Phase.NEW else []


def review_release(
    session: Session, cluster: ClusterState, release: HelmRelease, own: Mapping[str, Document]
) -> list[Problem]:
    """Return the problems of the CNI's version and values, and warn of their risks. `own` are the user's objects."""
    is_running = cluster.phase is Phase.RUNNING
    problems = list(session.network.object_problems(release, own))
    if is_running:
        problems += _retired_objects(session, release, cluster.inputs.running_cni)
        problems += _known_risks(session, cluster, release.chart.version, own)
        problems += _ahead_of_kubernetes(session, cluster, release.chart.version)
    session.warn_all(_warnings(session, release, own, is_running))
    return problems


def _ahead_of_kubernetes(session: Session, cluster: ClusterState, wanted: Version) -> list[Problem]:
    """Find a step that fits the inventory's Kubernetes, but not yet the running one.

    With `multi_step` the step is the route's, which takes it in time. Otherwise an untested pair is only a warning.
    """
    network, running = session.network, cluster.inputs.running_cni
    is_step = running is not None and running.series < wanted.series
    if not is_step or network.support_problem(wanted, session.settings.kubernetes_version):
        return []
    if not (problem := network.support_problem(wanted, cluster.inputs.kubernetes)):
        return []
    if session.cluster.allows("multi_step") and not session.cluster.allows("untested"):
        return [replace(problem, remedy=f"{problem.remedy} {FOLLOW_THE_ROUTE}")]
    session.warn(problem)
    return []


def _known_risks(
    session: Session, cluster: ClusterState, wanted: Version, own: Mapping[str, Document]
) -> list[Problem]:
    step = VersionStep(session.network.name, cluster.inputs.running_cni, wanted)
    definitions = [each for each in own.values() if each["kind"] == DEFINITION]
    facts = read_facts(session, node_facts(cluster.machines), [step], definitions)
    return risk_problems(session, risks_of(step, facts))


def _retired_objects(session: Session, release: HelmRelease, running: Version | None) -> Iterator[Problem]:
    """Find objects of the kinds that the new version no longer reads, whoever has made them."""
    network, kubernetes, wanted = session.network, session.kubernetes, release.chart.version
    for kind in set(network.retired_kinds(wanted)) - set(network.retired_kinds(running or wanted)):
        if not kubernetes.serves(*kind):
            continue
        cause = f"{network.name} {wanted.bare} no longer reads this kind"
        remedy = "Migrate it, and delete it, before the upgrade."
        for each in kubernetes.find(kubernetes.locate(Reference(*kind, "", "").stub)[0]):
            yield Problem(f"{kind[1]}/{each['metadata']['name']}", cause, remedy)


def _warnings(
    session: Session, release: HelmRelease, own: Mapping[str, Document], is_running: bool
) -> Iterator[Problem]:
    chart, defined = release.chart, set(defined_kinds(own.values()))
    yield from filter(None, [session.network.support_problem(chart.version, session.settings.kubernetes_version)])
    variable = f"{chart.variables}_values"
    if values := getattr(session.settings, variable.removeprefix(PREFIX)):
        yield from unknown_values(session.charts.archive(chart), values, variable)
    yield from session.network.object_warnings(
        release, own, lambda *kind: kind in defined or (is_running and session.kubernetes.serves(*kind))
    )


def _drift(session: Session, state: CniState) -> Iterator[str]:
    network, gitops, release = session.network, session.gitops, wanted_release(session, state.inputs)
    if state.is_switching:
        yield "A kube-proxy switch is unfinished."
    else:
        yield from map(str, network.live_problems(live_network(session), state.record.kube_proxy))
    if isinstance(release, HelmRelease):
        yield from _chart_drift(session, state, release)
    elif gitops.is_enabled and release and (gitops_release := gitops.gitops_release(release)).differences():
        yield f"{gitops_release.title} differs from the inventory."


def _chart_drift(session: Session, state: CniState, release: HelmRelease) -> Iterator[str]:
    name, gitops, phase = session.network.name, session.gitops, state.record.handover
    owner = ownership(session, state)
    other = owner.by_other
    warn_of_uninstall_risks(session, owner.gitops_release)
    if changes := pending_changes(session, state):
        yield f"{name} differs from the inventory: {name_some(changes)}."
        yield from restart_notes(session, state)
    if failing := list(crashes(session)):
        yield f"{name} does not start: {name_some(failing)}."
    if changes := own_changes(session, state.annotations):
        yield f"The cluster differs from {session.network.folder}/: {name_some(changes)}."
    if not other and outdated_operators(session, release):
        yield f"{name}'s operator will be restarted, since it is older than CRDs that it looks for only as it starts."
    if phase != "done" and other:
        yield f"{other} has taken {name} over, so its manifest will leave the control planes' configs."
    elif phase != "done" and gitops.is_enabled:
        yield f"The hand-over of {name} to {gitops.name} is {phase}, and not done."
