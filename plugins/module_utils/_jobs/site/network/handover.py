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
    lack_of_kinds,
    nodes_down,
    ownership,
    rollout_blockers,
    wanted_objects,
    wanted_release,
)
from .through_gitops import ensure_delivery, require_no_secrets, wait_for_delivery, warn_of_hazards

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
        return Outcome(put_off=reasons)
    if not is_taken and (reasons := tuple(_obstacles(session, state))):
        return Outcome(put_off=reasons)
    plan = talos_manifests.plan_with(session, session.cluster.controlplanes, inline_cni=False)
    if reasons := tuple(talos_manifests.held_back(plan)):
        return Outcome(put_off=reasons)
    if not is_taken and (reasons := _adopt(session, state)):
        return Outcome(put_off=reasons)
    if not session.check_mode:
        _advance(session.records, "adopted")
        talos_manifests.configure_controlplanes(session, plan)
        talos_manifests.wait_until_dropped(session, f"99-{CNI_MANIFEST_NAME}")
        _disown(session, state)
        _advance(session.records, "done")
    return Outcome(changed=True)


def _pass_through(session: Session, state: CniState) -> Outcome:
    """Nothing is known of a custom CNI that would prove a hand-over, so its documents stay."""
    release = wanted_release(session, state.basis)
    if release is None or not session.gitops.is_enabled:
        return Outcome()
    delivery = session.gitops.delivery(release)
    match ensured := ensure_delivery(release, delivery):
        case Ensured.NO_CONTROLLER:
            return Outcome(changed=True) if session.check_mode else Outcome(put_off=(wording(session.gitops, ensured),))
        case Ensured.AWAITS_COMMIT:
            return Outcome(put_off=(str(commit_reminder(session, release, delivery)),))
        case _:
            return Outcome(ensured.changed)


def _obstacles(session: Session, state: CniState) -> Iterator[str]:
    if state.is_switching:
        yield "a kube-proxy switch is unfinished"
    yield from filter(None, [lack_of_kinds(session, state.basis)])
    if down := nodes_down(session.kubernetes):
        yield f"{session.network.name} cannot be healthy while {name_some(down)} is not Ready"
    if not session.gitops.controllers():
        if reason := session.gitops.lack_of_room():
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
    delivery = owner.delivery
    require_no_secrets(owner.release, delivery)
    # In check mode the changes of this run were not made, so the pods that run are not those to compare with.
    if not (session.check_mode and not owner.by_gitops and sync.pending_changes(session, state)):
        delivery.require_seamless(wanted_objects(session, state.basis), state.basis.kubernetes)
    if delivery.is_foreign and (obstacle := delivery.adoption_obstacle(owner.by_gitops)):
        return (obstacle,)
    warn_of_hazards(session, delivery)
    if session.check_mode:
        return ()
    if not delivery.is_foreign:
        delivery.ensure()
        delivery.retry()
    _advance(session.records, "started")
    wait_for_delivery(session, delivery, LEFT)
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
        *owner.delivery.objects,
        *(sync.known_objects(state) or map(Reference.of, wanted_objects(session, state.basis))),
    }
    talos_manifests.forget(session.kubernetes, references)
    if not owner.by_other:
        field_owners.release(session, references)
