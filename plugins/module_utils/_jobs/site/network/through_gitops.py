"""Changing a CNI that the GitOps controller has applied."""

from collections.abc import Iterable

from ...._base.errors import Problem, Refusal, name_some, refuse_if_any
from ...._base.references import Reference
from ...._base.yaml_text import dig, merged
from ...._cluster import objects
from ...._cluster.objects import Drift
from ...._cluster.releases import commit_reminder
from ...._cluster.session import Session
from ...._config.kubernetes.export import secret_problems
from ...._contracts.gitops import Delivery, Ensured
from ...._contracts.release import HelmRelease, Release
from . import field_owners
from .export import export
from .state import CniState, Outcome, Ownership, crashes, lack_of_kinds, wait_for_rollout, wanted_objects


def delivery_changes(session: Session, state: CniState, delivery: Delivery) -> list[str]:
    changes = delivery.differences()
    # This renders, so values that helm rejects, or that render a Secret, do not reach the controller either.
    if changes and (lack := lack_of_kinds(session, state.basis)):
        raise Refusal(Problem(session.network.name, lack, f"Install that first, or {session.gitops.name} cannot sync."))
    return changes


def change_through_gitops(session: Session, state: CniState, owner: Ownership, left: str) -> Outcome:
    delivery, changes = owner.delivery, tuple(delivery_changes(session, state, owner.delivery))
    released = bool(changes) and state.record.handover != "done" and field_owners.release(session, delivery.objects)
    if delivery.is_foreign:
        swept = _rescue(session, state, owner) or _sweep(session, delivery)
        if not changes and delivery.end_stale_work():
            if not session.check_mode:
                wait_for_delivery(session, delivery, left)
                wait_for_rollout(session, left)
            return Outcome(changed=True)
        if not changes:
            return Outcome(swept, stuck(delivery))
        exported = bool(export(session, state.basis, owner).changed)
        return Outcome(
            released or swept or exported, (str(commit_reminder(session, owner.release, delivery)),), changes
        )
    ensured = ensure_delivery(owner.release, delivery)
    if ensured is Ensured.NO_CONTROLLER:
        return Outcome(put_off=(f"{session.gitops.name} owns {session.network.name}, and is not installed",))
    changed = any([_rescue(session, state, owner), delivery.retry(), delivery.end_stale_work(), ensured.changed])
    if not session.check_mode and (changed or delivery.is_catching_up):
        wait_for_delivery(session, delivery, left)
        wait_for_rollout(session, left)
    elif delivery.exists and not changed:
        return Outcome(_sweep(session, delivery), stuck(delivery))
    return Outcome(changed, differences=changes)


def ensure_delivery(release: Release, delivery: Delivery) -> Ensured:
    require_no_secrets(release, delivery)
    return delivery.ensure()


def require_no_secrets(release: Release, delivery: Delivery) -> None:
    refuse_if_any(problem for each in delivery.documents() for problem in secret_problems(release.name, each))


def warn_of_hazards(session: Session, delivery: Delivery) -> None:
    for hazard in delivery.hazards():
        session.warn(Problem(delivery.title, hazard))


def wait_for_delivery(session: Session, delivery: Delivery, left: str) -> None:
    """Not for its health, which a Service without an address spoils. The workloads are waited for by themselves."""

    def blockers() -> Iterable[str]:
        delivery.refresh()
        delivery.end_stale_work()
        _sweep(session, delivery)
        return delivery.blockers(need_health=False)

    session.wait(delivery.title, blockers, left=left)
    if names := [str(each) for each in delivery.leftovers if not session.network.is_spent(each)]:
        cause = f"it never prunes, and its values no longer render {name_some(names)}"
        session.warn(Problem(delivery.title, cause, session.gitops.how_to_prune))


def stuck(delivery: Delivery) -> tuple[str, ...]:
    return tuple(f"{delivery.title}: {reason}" for reason in delivery.stuck_reasons())


def excluded_drifts(session: Session, state: CniState, delivery: Delivery) -> list[Drift]:
    if not delivery.excluded or delivery.differences():
        return []
    wanted = wanted_objects(session, state.basis)
    return objects.drifted(
        session.kubernetes, [each for each in wanted if (each["kind"], each["metadata"]["name"]) in delivery.excluded]
    )


def supply_excluded(session: Session, state: CniState, delivery: Delivery) -> bool:
    """Such as the placeholder endpoint without which Cilium's ingress gets no traffic."""
    drifts = excluded_drifts(session, state, delivery)
    for drift in drifts:
        cause = f"{session.gitops.name} excludes its kind, so the collection keeps it as the chart has it"
        session.warn(Problem(str(Reference.of(drift.wanted)), cause))
    objects.align(session.kubernetes, () if session.check_mode else drifts)
    return bool(drifts)


def _rescue(session: Session, state: CniState, owner: Ownership) -> bool:
    """The way back from a failed upgrade cannot wait for a controller that needs the pod network to render."""
    version, running = (
        owner.release.chart.version if isinstance(owner.release, HelmRelease) else None,
        state.basis.running_cni,
    )
    if session.check_mode or not (version and running and version < running and any(crashes(session))):
        return False
    # One that works would heal the cluster back to what Git has.
    if owner.delivery.is_foreign and not any(session.gitops.readiness_blockers()):
        return False
    for each in (each for each in wanted_objects(session, state.basis) if each["kind"] != "Job"):
        live = objects.live_object(session.kubernetes, each)
        marks = {
            part: {
                key: value
                for key, value in dig(live, "metadata", part, default={}).items()
                if key in session.gitops.marks
            }
            for part in ("labels", "annotations")
        }
        session.kubernetes.apply(merged(each, {"metadata": marks}), manager=session.gitops.field_manager)
    return True


def _sweep(session: Session, delivery: Delivery) -> bool:
    spent = list(filter(session.network.is_spent, delivery.leftovers))
    return bool(spent) if session.check_mode else objects.delete(session.kubernetes, spent)
