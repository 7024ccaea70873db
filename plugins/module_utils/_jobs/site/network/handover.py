"""Handing the CNI over from Talos to GitOps. The record has the phase, and each phase can be repeated."""

from collections.abc import Iterator, Sequence
from typing import get_args

from ...._base.errors import certain, name_some
from ...._base.references import Reference
from ...._cluster.readiness import stranded_pods
from ...._cluster.record.format import Handover, Record
from ...._cluster.record.store import Records
from ...._cluster.releases import commit_reminder, wording
from ...._cluster.session import Session
from ...._contracts.gitops import Ensured
from ...._inventory.cluster import Node
from ...._talos.machine_config import CNI_MANIFEST_NAME
from . import field_owners, sync, talos_manifests
from .state import (
    CniState,
    Outcome,
    agent_daemon_set,
    missing_kinds_blocker,
    nodes_down,
    ownership,
    rollout_blockers,
    wanted_objects,
    wanted_release,
)
from .through_gitops import ensure_release, require_no_secrets, wait_for_release, warn_of_uninstall_risks

PHASES = get_args(Handover)
LEFT = "The CNI runs as before, and Talos keeps its manifest. Run site.yml again."


def hand_over(session: Session, state: CniState, targets: Sequence[Node]) -> Outcome:
    if not session.network.agent:
        return _pass_through(session, state)
    record = state.record
    if record.handover == "done" or record.cni != session.settings.cni:
        return Outcome()
    # Once another owns the CNI, what is left only protects it, so that is finished whatever the inventory says.
    is_taken = record.gitops_owns_cni or bool(ownership(session, state).by_other)
    if not (session.gitops.is_enabled or is_taken):
        return Outcome()
    if reasons := tuple(talos_manifests.left_out(session, targets)):
        return Outcome(deferred=reasons)
    if not is_taken and (reasons := tuple(_blockers(session, state))):
        return Outcome(deferred=reasons)
    plan = talos_manifests.plan_with(session, session.cluster.controlplanes, inline_cni=False)
    if reasons := tuple(talos_manifests.held_back(plan)):
        return Outcome(deferred=reasons)
    if not is_taken and (reasons := _adopt(session, state)):
        return Outcome(deferred=reasons)
    if not session.check_mode:
        _advance(session.records, "adopted")
        talos_manifests.configure_controlplanes(session, plan)
        talos_manifests.wait_until_dropped(session, f"99-{CNI_MANIFEST_NAME}")
        _disown(session, state)
        _advance(session.records, "done")
    return Outcome(changed=True)


def _pass_through(session: Session, state: CniState) -> Outcome:
    """Nothing is known of a custom CNI that would prove a hand-over, so its documents stay."""
    release = wanted_release(session, state.inputs)
    if release is None or not session.gitops.is_enabled:
        return Outcome()
    gitops_release = session.gitops.gitops_release(release)
    match ensured := ensure_release(release, gitops_release):
        case Ensured.NO_CONTROLLER:
            return (
                Outcome(changed=True) if session.check_mode else Outcome(deferred=(wording(session.gitops, ensured),))
            )
        case Ensured.AWAITS_COMMIT:
            return Outcome(deferred=(str(commit_reminder(session, release, gitops_release)),))
        case _:
            return Outcome(ensured.changed)


def _blockers(session: Session, state: CniState) -> Iterator[str]:
    if state.is_switching:
        yield "a kube-proxy switch is unfinished"
    yield from filter(None, [missing_kinds_blocker(session, state.inputs)])
    if down := nodes_down(session.kubernetes):
        yield f"{session.network.name} cannot be healthy while {name_some(down)} is not Ready"
    if not session.gitops.controllers():
        if reason := session.gitops.scheduling_blocker():
            yield reason
        elif not session.check_mode:
            yield wording(session.gitops, Ensured.NO_CONTROLLER)


def _stranded(session: Session) -> tuple[str, ...]:
    agent = certain(session.network.agent)
    return *stranded_pods(session.kubernetes, agent.namespace, agent.operator_pods), *stranded_pods(
        session.kubernetes, *session.gitops.pods
    )


def _unhealthy(session: Session) -> Iterator[str]:
    yield from rollout_blockers(session, every_replica=True)
    yield from session.gitops.readiness_blockers()


def _adopt(session: Session, state: CniState) -> tuple[str, ...]:
    """The reasons to put it off, if there are any."""
    cni, controller = session.network.name, session.gitops.name
    if not session.check_mode:
        session.wait(f"{cni} and {controller}", lambda: None if _stranded(session) else _unhealthy(session), left=LEFT)
    if stranded := _stranded(session):
        return stranded
    owner = ownership(session, state)
    gitops_release = owner.gitops_release
    require_no_secrets(owner.release, gitops_release)
    # In check mode the changes of this run were not made, so the pods that run are not those to compare with.
    if not (session.check_mode and not owner.by_gitops and sync.pending_changes(session, state)):
        gitops_release.require_seamless(wanted_objects(session, state.inputs), state.inputs.kubernetes)
    if gitops_release.is_external and (blocker := gitops_release.adoption_blocker(owner.by_gitops)):
        return (blocker,)
    warn_of_uninstall_risks(session, gitops_release)
    if session.check_mode:
        return ()
    if not gitops_release.is_external:
        gitops_release.ensure()
        gitops_release.retry()
    _advance(session.records, "started")
    wait_for_release(session, gitops_release, LEFT)
    session.wait(f"{cni} under {controller}", lambda: _unadopted(session), left=LEFT)
    return ()


def _unadopted(session: Session) -> Iterator[str]:
    if not session.gitops.owns(agent_daemon_set(session)):
        yield f"{session.gitops.name} has not applied the agents' DaemonSet"
    yield from rollout_blockers(session)


def _advance(records: Records, phase: Handover) -> None:
    def change(record: Record) -> None:
        record.handover = max(record.handover, phase, key=PHASES.index)

    records.update(change)


def _disown(session: Session, state: CniState) -> None:
    owner = ownership(session, state)
    references = {
        *owner.gitops_release.objects,
        *(sync.known_objects(state) or map(Reference.of, wanted_objects(session, state.inputs))),
    }
    talos_manifests.forget(session.kubernetes, references)
    if not owner.by_other:
        field_owners.release(session, references)
