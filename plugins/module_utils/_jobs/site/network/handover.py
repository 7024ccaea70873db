"""Handing Cilium over from Talos to Argo CD. The record has the phase, and each phase can be repeated."""

from collections.abc import Iterator, Sequence
from typing import get_args

from ...._base.errors import Problem, name_some, refuse_if_any
from ...._cluster.record.format import Handover, Record
from ...._cluster.session import Session
from ...._config.kubernetes.export import secret_problems
from ...._config.kubernetes.objects import Reference
from ...._inventory.cluster import Node
from ...._presets.argocd import delivery as applications
from ...._presets.argocd import install as argocd
from ...._presets.argocd import status
from ...._presets.argocd.adoption import require_seamless
from ...._presets.argocd.chart import PODS
from ...._presets.argocd.delivery import Ensured, title
from ...._presets.cilium import preset as cilium
from ...._talos.machine_config import CNI_MANIFEST_NAME
from . import field_owners, sync, talos_manifests
from .state import CniState, Outcome, live_agent, nodes_down, rollout_blockers, wanted_application, wanted_objects

PHASES = get_args(Handover)
LEFT = "Cilium runs as before, and Talos keeps its manifest. Run site.yml again."


def hand_over(session: Session, state: CniState, targets: Sequence[Node]) -> Outcome:
    if session.settings.cni != "cilium":
        return _pass_through(session, state)
    record = state.record
    # Once Argo CD owns Cilium, what is left only protects it, so that is finished whatever the inventory says.
    if record.handover == "done" or not (session.settings.argocd_enabled or record.argocd_owns_cni):
        return Outcome()
    if reasons := tuple(talos_manifests.left_out(session, targets)):
        return Outcome(put_off=reasons)
    if not record.argocd_owns_cni and (reasons := tuple(_obstacles(session, state))):
        return Outcome(put_off=reasons)
    plan = talos_manifests.plan_with(session, session.cluster.controlplanes, inline_cni=False)
    if reasons := tuple(talos_manifests.held_back(plan)):
        return Outcome(put_off=reasons)
    if not record.argocd_owns_cni and (reasons := _adopt(session, state)):
        return Outcome(put_off=reasons)
    if not session.check_mode:
        talos_manifests.configure_controlplanes(session, plan)
        talos_manifests.wait_until_dropped(session, f"99-{CNI_MANIFEST_NAME}")
        _disown(session, state)
        _advance(session, "done")
    return Outcome(changed=True)


def _pass_through(session: Session, state: CniState) -> Outcome:
    """Nothing is known of a custom CNI that would prove a hand-over, so its documents stay."""
    wanted = wanted_application(session, state.basis)
    if wanted is None or not session.settings.argocd_enabled:
        return Outcome()
    refuse_if_any(secret_problems(wanted))
    match ensured := applications.ensure_application(session, wanted):
        case Ensured.NO_ARGOCD:
            return Outcome(changed=True) if session.check_mode else Outcome(put_off=(ensured.value,))
        case Ensured.AWAITS_COMMIT:
            return Outcome(put_off=(str(applications.commit_reminder(session, wanted)),))
        case _:
            return Outcome(ensured.changed)


def _obstacles(session: Session, state: CniState) -> Iterator[str]:
    if state.is_switching:
        yield "a kube-proxy switch is unfinished"
    if down := nodes_down(session):
        yield f"Cilium cannot be healthy while {name_some(down)} is not Ready"
    if not argocd.is_present(session):
        if reason := argocd.lack_of_room(session):
            yield reason
        elif not session.check_mode:
            yield Ensured.NO_ARGOCD.value


def _stranded(session: Session) -> tuple[str, ...]:
    return (
        *argocd.stranded_pods(session, cilium.NAMESPACE, f"name={cilium.OPERATOR}"),
        *argocd.stranded_pods(session, session.settings.argocd_namespace, PODS),
    )


def _unhealthy(session: Session) -> Iterator[str]:
    yield from rollout_blockers(session, every_replica=True)
    yield from argocd.readiness_blockers(session)


def _adopt(session: Session, state: CniState) -> tuple[str, ...]:
    """The reasons to put it off, if there are any."""
    if not session.check_mode:
        session.wait("Cilium and Argo CD", lambda: None if _stranded(session) else _unhealthy(session), left=LEFT)
    if stranded := _stranded(session):
        return stranded
    owner = sync.ownership(session, state)
    foreign = owner.application if owner.application and not status.is_ours(owner.application) else None
    application = foreign or owner.wanted
    refuse_if_any(secret_problems(owner.wanted))
    # In check mode the changes of this run were not made, so the pods that run are not those to compare with.
    if not (session.check_mode and not owner.by_argocd and sync.pending_changes(session, state)):
        require_seamless(session, state, application)
    if foreign and not status.syncs_by_itself(foreign) and not owner.by_argocd:
        return (f"{title(foreign)} is yours and does not sync by itself. Sync it once",)
    if foreign and foreign["metadata"].get("finalizers"):
        session.warn(Problem(title(foreign), "with its finalizer, deleting it would delete Cilium", "Remove that."))
    if session.check_mode:
        return ()
    if not foreign:
        applications.ensure_application(session, application)
        applications.retry_failed_sync(session, owner.application or application)
    _advance(session, "started")
    sync.wait_for_application(session, application, need_health=True, left=LEFT)
    session.wait("Cilium under Argo CD", lambda: _unadopted(session), left=LEFT)
    _advance(session, "adopted")
    return ()


def _unadopted(session: Session) -> Iterator[str]:
    if not status.is_tracked(live_agent(session)):
        yield "Argo CD has not applied the agents' DaemonSet"
    yield from rollout_blockers(session)


def _advance(session: Session, phase: Handover) -> None:
    def change(record: Record) -> None:
        record.handover = max(record.handover, phase, key=PHASES.index)

    session.records.update(change)


def _disown(session: Session, state: CniState) -> None:
    application = sync.ownership(session, state).application
    references = {
        *sync.managed_objects(application),
        *(sync.known_objects(state) or map(Reference.of, wanted_objects(session, state.basis))),
    }
    talos_manifests.forget(session, references)
    field_owners.release(session, references)
