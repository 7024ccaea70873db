"""Keeping the live CNI in step with the inventory: by ourselves until GitOps has applied it, then through that."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from http import HTTPStatus

from ...._base.commands import command
from ...._base.errors import Problem, Refusal, certain, name_some, refuse_if_any
from ...._base.references import Reference
from ...._base.workloads import WORKLOAD_KINDS, is_ready
from ...._base.yaml_text import Document, dig
from ...._clients.kubernetes import DAEMON_SET, NODE, ApiError, Kubernetes
from ...._cluster import objects
from ...._cluster.objects import Drift
from ...._cluster.record.format import Record
from ...._cluster.session import Session
from ...._config.kubernetes.objects import difference_lines
from ...._contracts.plan import Step
from ...._contracts.release import HelmRelease
from ...._engine.runner import run_steps
from . import talos_manifests
from .admission import TAKEOVER
from .own_objects import apply_definitions
from .state import (
    HANDS_OFF,
    CniState,
    Outcome,
    Ownership,
    agent_daemon_set,
    live_network,
    missing_kinds_blocker,
    ownership,
    read_state,
    record_rollout,
    wait_for_rollout,
    wanted_objects,
    wanted_release,
)
from .through_gitops import (
    change_through_gitops,
    ensure_release,
    excluded_drifts,
    release_changes,
    stuck,
    supply_excluded,
)

# On the record: what the values rendered last time, so that what they no longer render can go.
OBJECTS = "bronze.talos/cni-objects"
SYNC_CNI = "sync-cni"
CNI_CONFIG_FOLDER = "/etc/cni/net.d"
LEFT = f"Correct the cause, or take the change back, and run {command('site')}."


def hands_off(session: Session, owner: Ownership) -> str:
    return f"{owner.by_other} owns {session.network.name}, so the inventory's version and values do not reach it"


def pending_changes(session: Session, state: CniState) -> list[str]:
    """This only reads, and refuses what `keep_in_step` would refuse."""
    owner = ownership(session, state)
    if owner.by_other:
        session.warn(Problem(f"cluster {session.cluster.name}", hands_off(session, owner)))
        return []
    _check_nodes(session, state, owner)
    if owner.by_gitops and (owner.gitops_release.exists or session.gitops.is_enabled):
        changes = release_changes(session, state, owner.gitops_release) or list(stuck(owner.gitops_release))
        return changes or _lines(excluded_drifts(session, state, owner.gitops_release), ())
    return _lines(*_object_changes(session.kubernetes, state, wanted_objects(session, state.inputs)))


def _check_nodes(session: Session, state: CniState, owner: Ownership) -> None:
    if isinstance(owner.release, HelmRelease):
        nodes = partial(session.kubernetes.find, NODE)
        refuse_if_any(session.network.node_problems(owner.release, state.inputs.cni_installation, nodes))


def restarting(session: Session, state: CniState) -> list[str]:
    """Return the workloads whose pods the inventory's version and values would replace, by a dry run."""
    workloads = [each for each in wanted_objects(session, state.inputs) if each["kind"] in WORKLOAD_KINDS]
    drifts = objects.drifted(session.kubernetes, workloads)
    return [each.wanted["metadata"]["name"] for each in drifts if ".spec.template." in " ".join(each.lines)]


def restart_notes(session: Session, state: CniState) -> Iterator[str]:
    try:
        if names := restarting(session, state):
            yield f"That replaces the pods of {', '.join(names)}."
    except ApiError as error:
        if error.status != HTTPStatus.UNPROCESSABLE_ENTITY:
            raise
        yield f"The values cannot be applied: {error}"


def sync_cni(session: Session, *, may_rescue: bool = True, may_install: bool = False) -> Outcome:
    """Bring the CNI in line with the inventory.

    With `may_rescue`, it writes the controller's objects if the controller cannot, for want of a pod network.
    With `may_install`, a takeover also accepts a cluster that has no CNI at all.
    """
    state = read_state(session)
    if is_taken_over := take_over(session, state, may_install):
        state = read_state(session)
    # The CRDs go first: the chart renders more for some kinds, and the operator looks for them only as it starts.
    defined = apply_definitions(session).changed
    outcome = keep_in_step(session, state, may_rescue=may_rescue) if session.network.agent else Outcome()
    session.remember_charts()
    return replace(outcome, changed=outcome.changed or defined or is_taken_over)


def keep_in_step(session: Session, state: CniState, left: str = LEFT, *, may_rescue: bool = True) -> Outcome:
    owner = ownership(session, state, may_rescue=may_rescue)
    if owner.by_other:
        return Outcome(deferred=(hands_off(session, owner),))
    _check_nodes(session, state, owner)
    record_rollout(session)
    if not owner.by_gitops:
        outcome = _directly(session, state, owner, left)
    elif owner.gitops_release.exists or session.gitops.is_enabled:
        outcome = change_through_gitops(session, state, owner, left, may_rescue)
        outcome = replace(outcome, changed=supply_excluded(session, state, owner.gitops_release) or outcome.changed)
    else:
        changes = tuple(pending_changes(session, state))
        reason = f"{session.gitops.name} owns {session.network.name}, and {session.gitops.if_orphaned}"
        return Outcome(deferred=(reason,) if changes else (), differences=changes)
    if outcome.changed:
        record_rollout(session)
    return outcome


def known_objects(state: CniState) -> list[Reference]:
    return [Reference(*each) for each in json.loads(state.annotations.get(OBJECTS, "[]"))]


def _object_changes(
    kubernetes: Kubernetes, state: CniState, wanted: list[Document]
) -> tuple[list[Drift], list[Reference]]:
    known, current = known_objects(state), {Reference.of(each).identity for each in wanted}
    return objects.drifted(kubernetes, wanted, known), [each for each in known if each.identity not in current]


def _lines(drifts: Sequence[Drift], dropped: Sequence[Reference]) -> list[str]:
    changed = [line for each in drifts for line in each.lines]
    return changed + [f"{each}: it is no longer rendered" for each in dropped]


def _directly(session: Session, state: CniState, owner: Ownership, left: str) -> Outcome:
    wanted, gitops_release = wanted_objects(session, state.inputs), owner.gitops_release
    drifts, dropped = _object_changes(session.kubernetes, state, wanted)
    changes = tuple(_lines(drifts, dropped))
    if lack := missing_kinds_blocker(session, state.inputs):
        session.warn(
            Problem(session.network.name, lack, f"They are left out until {command('site')} runs after that is there.")
        )

    def apply() -> bool:
        # Its first sync may come at any moment, and must not bring the old values back.
        is_ours = gitops_release.exists and not gitops_release.is_external
        edited = is_ours and ensure_release(owner.release, gitops_release).changed
        objects.align(session.kubernetes, drifts)
        # A namespace may hold more than the chart put there.
        objects.delete(session.kubernetes, (each for each in dropped if each.kind != "Namespace"))
        talos_manifests.forget(session.kubernetes, dropped)
        session.records.annotate(OBJECTS, json.dumps(sorted(map(Reference.of, wanted))))
        if changes:
            wait_for_rollout(session, left)
        return edited or bool(changes)

    report = run_steps(session, Step("", apply, id=SYNC_CNI if changes else "", expects_change=bool(changes)))
    return Outcome(report.changed, differences=changes)


def takeover_notes(session: Session, state: CniState) -> Iterator[str]:
    """Describe the takeover, and refuse what `take_over` would refuse."""
    name, owner = session.network.name, _judged_owner(session, state)
    yield f"{name} comes under its preset."
    if owner:
        yield f"{hands_off(session, ownership(session, state))}. No pod restarts."
    else:
        yield from list(restart_notes(session, state)) or ["No pod restarts."]


def take_over(session: Session, state: CniState, may_install: bool) -> bool:
    """Only the record changes, in one write. The steps that follow treat the CNI like any other."""
    settings = session.settings
    if not state.record.is_taken_over_by(settings):
        return False
    owner = None
    if may_install and agent_daemon_set(session) is None:
        refuse_if_any(_first_install_problems(session, state))
    else:
        owner = _judged_owner(session, state)

    def change(record: Record) -> None:
        record.cni, record.kube_proxy = settings.cni, settings.kube_proxy_mode
        # Not yet done: Talos may still list its objects, and would prune them.
        record.handover = "adopted" if owner else record.handover

    if not session.check_mode:
        session.records.update(change, {TAKEOVER: settings.cni, HANDS_OFF: owner})
    return True


def _first_install_problems(session: Session, state: CniState) -> Iterator[Problem]:
    """A kubelet reports its Node Ready only once it has a CNI. One that does not work yet shows by its DaemonSet."""
    for each in session.kubernetes.find(DAEMON_SET):
        volumes = dig(each, "spec", "template", "spec", "volumes", default=[])
        if any(dig(volume, "hostPath", "path", default="").startswith(CNI_CONFIG_FOLDER) for volume in volumes):
            subject = f"DaemonSet {each['metadata']['namespace']}/{each['metadata']['name']}"
            cause = f"it mounts {CNI_CONFIG_FOLDER}, so {session.network.name} may be a second CNI"
            yield Problem(subject, cause, "Delete it first, or set talos_cni back to unmanaged.")
    if ready := [each["metadata"]["name"] for each in session.kubernetes.find(NODE) if is_ready(each)]:
        cause = f"{name_some(ready)} is Ready, so the cluster has a CNI, and {session.network.name} would be a second"
        yield Problem("talos_confirm_cni", cause, "Set talos_cni back to unmanaged.")
    if ("kube-proxy" in live_network(session).daemon_sets) != (state.inputs.kube_proxy == "enabled"):
        cause = f"the cluster does not run with kube-proxy {state.inputs.kube_proxy}"
        yield Problem("talos_kube_proxy", cause, "Give it the mode that the cluster runs in.")


def _judged_owner(session: Session, state: CniState) -> str | None:
    network, live = session.network, live_network(session)
    agent = certain(network.agent)
    if live.agent is None:
        cause = f"the cluster has no DaemonSet {agent.namespace}/{agent.name} to take over"
        remedy = "Set talos_cni back to unmanaged. If the cluster has no CNI at all, cilium_bootstrap installs one."
        raise Refusal(Problem("talos_confirm_cni", cause, remedy))
    remedy = "Give talos_kube_proxy the mode that the cluster runs in."
    refuse_if_any(replace(each, remedy=remedy) for each in network.live_problems(live, state.inputs.kube_proxy))
    if not (owner := ownership(session, state).by_other):
        refuse_if_any(_changed_settings(session, state, dict(live.config or {})))
        try:
            restarting(session, state)
        except ApiError as error:
            cause = f"the preset's workloads cannot replace its own: {error}"
            raise Refusal(Problem("talos_confirm_cni", cause)) from None
    return owner


def _changed_settings(session: Session, state: CniState, running: dict[str, str]) -> Iterator[Problem]:
    """A manifest does not tell the values that it was rendered from, so the inventory has to state them."""
    release, config = wanted_release(session, state.inputs), certain(session.network.agent).config
    if not isinstance(release, HelmRelease):
        return
    variables = release.chart.variables
    if release.chart.version != state.inputs.running_cni:
        cause = f"it must be that of the running {session.network.name}, {state.inputs.running_cni}, for the takeover"
        yield Problem(f"{variables}_version", cause, "Upgrade afterwards.")
        return
    maps = (each for each in wanted_objects(session, state.inputs) if each["kind"] == "ConfigMap")
    rendered = dig(next((each for each in maps if each["metadata"]["name"] == config), None), "data", default={})
    # To the agent, an empty setting is one that is not there.
    before, after = ({key: value for key, value in each.items() if value} for each in (running, rendered))
    if lines := difference_lines(config, before, after):
        cause = "\n    ".join(["they would change its settings (running -> rendered):", *lines])
        remedy = "\n  State the values that it was installed with."
        yield Problem(f"{variables}_values", cause, remedy)
