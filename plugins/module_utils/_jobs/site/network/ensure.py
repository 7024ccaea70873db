"""Making sure that the CNI runs, in a task of its own: the checks and the sync of site.yml, then a wait."""

from collections.abc import Iterator, Sequence
from typing import Any

from ...._base.commands import command
from ...._base.errors import Problem, Refusal, certain, refuse_if_any
from ...._base.waiting import blocker_of
from ...._base.workloads import condition
from ...._base.yaml_text import dig
from ...._clients.kubernetes import NODE
from ...._cluster.configure.plan import plan_nodes
from ...._cluster.enrolment import api_blocker
from ...._cluster.readiness import network_blockers, serving_node_names
from ...._cluster.record.from_live_state import running_cni
from ...._cluster.releases import other_owner
from ...._cluster.session import Session
from ...._cluster.state import Phase, observe_cluster
from ...._config.redaction import redact
from ...._contracts.release import HelmRelease
from .own_objects import read_own_objects
from .review import review_release
from .state import (
    CniState,
    Outcome,
    agent_daemon_set,
    crashes,
    live_network,
    ownership,
    read_state,
    wanted_objects,
    wanted_release,
)
from .sync import pending_changes, sync_cni

Status = dict[str, Any]
OURS = "collection"


def is_bootstrapped(session: Session) -> bool:
    """Refuse if the cluster may exist, and its API does not answer."""
    if not session.has_bundle and not session.uses_given_credentials:
        return False
    if not (blocker := blocker_of(lambda: api_blocker(session.kubernetes))):
        return True
    remedy = "To render the manifest without a cluster, set state: rendered."
    unanswered = Problem(f"cluster {session.cluster.name}", blocker, remedy)
    try:
        phase = observe_cluster(session, []).phase
    except Refusal as refusal:
        raise Refusal(unanswered, *refusal.problems) from None
    if phase is Phase.API_DOWN:
        raise Refusal(unanswered)
    return phase is Phase.RUNNING


def install_or_update(session: Session) -> Outcome:
    """A play may run this for each of its hosts. The first fork does the work, and the others find none."""
    with session.exclusive("cni"):
        state = read_state(session)
        if not ownership(session, state, may_rescue=False).by_other and pending_changes(session, state):
            _check_like_site(session)
        return sync_cni(session, may_rescue=False, may_install=True)


def _check_like_site(session: Session) -> None:
    """Refuse the version and values that the survey of site.yml would refuse."""
    cluster = observe_cluster(session, session.cluster.nodes)
    configs = {node: machine.config for node, machine in cluster.machines.items() if machine.config}
    inputs, problems = cluster.inputs, []
    if isinstance(release := wanted_release(session, inputs), HelmRelease):
        problems += review_release(session, cluster, release, read_own_objects(session))
    # site.yml gives the nodes their configs first. Here the values have to work with the configs that they run.
    families = inputs.cni_installation.families
    for node, config in configs.items():
        found = session.network.value_problems(session.cluster, config, inputs.kube_proxy, families)
        problems += (problem.on(node.name) for problem in found)
    refuse_if_any(problems)
    plan_nodes(session, cluster, list(configs))


def answering_nodes(session: Session) -> list[str]:
    """Return the Nodes in service whose kubelet reports. No agent can become ready on the others."""
    found = session.kubernetes.find(NODE)
    silent = {each["metadata"]["name"] for each in found if condition(each, "Ready").get("status") == "Unknown"}
    return [name for name in serving_node_names(session.records, session.cluster.nodes) if name not in silent]


def read_status(session: Session, state: CniState, node_names: Sequence[str]) -> Status:
    live, running = live_network(session), running_cni(session, [], api_is_up=True)
    owner = other_owner(session.gitops, live.agent)
    if owner is None:
        owner = session.gitops.name if state.record.gitops_owns_cni else OURS
    return {
        "installed": live.agent is not None,
        "version": running.bare if running else None,
        "owner": owner,
        "ready": live.agent is not None and not any(_unready(session, node_names)),
        "config": redact(dict(live.config or {})),
    }


def predicted_status(session: Session, state: CniState, before: Status) -> Status:
    """Return the status once the wanted objects have rolled out."""
    name, release = certain(session.network.agent).config, wanted_release(session, state.inputs)
    maps = (each for each in wanted_objects(session, state.inputs) if each["kind"] == "ConfigMap")
    config = dig(next((each for each in maps if each["metadata"]["name"] == name), None), "data", default={})
    version = release.chart.version.bare if isinstance(release, HelmRelease) else None
    return {**before, "installed": True, "version": version, "ready": True, "config": redact(config)}


def wait_until_ready(session: Session, state: CniState, node_names: Sequence[str], owner: str) -> None:
    left = ""
    if owner != OURS:
        left = f"{owner} owns {session.network.name}, so this task wrote to none of its objects."
    if owner == session.gitops.name:
        left += f" If {owner} cannot work without the pod network, {command('site')} puts missing agents back."
    session.wait(session.network.name, lambda: _diagnosis(session, state, node_names), left=left)


def unready_warning(session: Session, state: CniState, node_names: Sequence[str]) -> Problem:
    """Say in check mode what a real run would wait for."""
    return Problem(
        session.network.name, f"it is not ready: {blocker_of(lambda: _diagnosis(session, state, node_names))}"
    )


def _diagnosis(session: Session, state: CniState, node_names: Sequence[str]) -> Iterator[str]:
    """Say why the CNI does not run on these Nodes, with the causes first. Yield nothing if it runs."""
    agent, symptoms = certain(session.network.agent), list(_unready(session, node_names))
    if agent_daemon_set(session) is None:
        symptoms = [f"DaemonSet {agent.namespace}/{agent.name} is missing"]
    if not symptoms:
        return
    yield from crashes(session)
    owner = ownership(session, state, may_rescue=False)
    if owner.by_gitops and owner.gitops_release.exists:
        release = owner.gitops_release
        yield from (f"{release.title}: {blocker}" for blocker in release.blockers(need_health=False))
    yield from symptoms


def _unready(session: Session, node_names: Sequence[str]) -> Iterator[str]:
    return network_blockers(session.kubernetes, certain(session.network.agent), node_names)
