"""Keeping the live CNI in step with the inventory: by ourselves until GitOps has applied it, then through that."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from ...._base.errors import Problem, certain, name_some, refuse_if_any
from ...._base.references import Reference
from ...._base.yaml_text import Document
from ...._clients.kubernetes import Kubernetes
from ...._cluster import objects
from ...._cluster.deliveries import commit_reminder
from ...._cluster.objects import Drift
from ...._cluster.session import Session
from ...._config.kubernetes.export import secret_problems
from ...._contracts.gitops import Delivery, Ensured
from ...._contracts.release import Release
from . import field_owners, talos_manifests
from .export import export
from .state import CniState, Outcome, agent_daemon_set, rollout_blockers, wanted_objects, wanted_release

# On the record: what the values rendered last time, so that what they no longer render can go.
OBJECTS = "bronze.talos/cni-objects"
LEFT = "See: kubectl --namespace kube-system get pods. Correct the cause, or take the change back, and run site.yml."


@dataclass(frozen=True)
class Ownership:
    release: Release
    # Whatever its name and whoever made it.
    delivery: Delivery
    by_gitops: bool


def ownership(session: Session, state: CniState) -> Ownership:
    release, agent = certain(wanted_release(session, state.basis)), agent_daemon_set(session)
    return Ownership(release, session.gitops.delivery(release, agent or {}), session.gitops.owns(agent))


def pending_changes(session: Session, state: CniState) -> list[str]:
    """It only reads, and it refuses what keep_in_step would."""
    owner = ownership(session, state)
    if owner.by_gitops and (owner.delivery.exists or session.gitops.is_enabled):
        return _delivery_changes(session, state, owner.delivery) or list(_stuck(owner.delivery))
    return _lines(*_object_changes(session.kubernetes, state, wanted_objects(session, state.basis)))


def keep_in_step(session: Session, state: CniState, left: str = LEFT) -> Outcome:
    owner = ownership(session, state)
    if not owner.by_gitops:
        return _directly(session, state, owner, left)
    if owner.delivery.exists or session.gitops.is_enabled:
        return _through_gitops(session, state, owner, left)
    changes = tuple(pending_changes(session, state))
    reason = f"{session.gitops.name} owns {session.network.name}, and {session.gitops.if_orphaned}"
    return Outcome(put_off=(reason,) if changes else (), differences=changes)


def known_objects(state: CniState) -> list[Reference]:
    return [Reference(*each) for each in json.loads(state.notes.get(OBJECTS, "[]"))]


def _object_changes(
    kubernetes: Kubernetes, state: CniState, wanted: list[Document]
) -> tuple[list[Drift], list[Reference]]:
    known, current = known_objects(state), {Reference.of(each).identity for each in wanted}
    return objects.drifted(kubernetes, wanted, known), [each for each in known if each.identity not in current]


def _lines(drifts: Sequence[Drift], dropped: Sequence[Reference]) -> list[str]:
    return [
        *(line for each in drifts for line in each.lines),
        *(f"{each}: it is no longer rendered" for each in dropped),
    ]


def _directly(session: Session, state: CniState, owner: Ownership, left: str) -> Outcome:
    wanted, delivery = wanted_objects(session, state.basis), owner.delivery
    drifts, dropped = _object_changes(session.kubernetes, state, wanted)
    changes = tuple(_lines(drifts, dropped))
    if session.check_mode:
        return Outcome(bool(changes), differences=changes)
    # Its first sync may come at any moment, and must not bring the old values back.
    edited = delivery.exists and not delivery.is_foreign and ensure(owner.release, delivery).changed
    objects.align(session.kubernetes, drifts)
    # A namespace may hold more than the chart put there.
    objects.delete(session.kubernetes, (each for each in dropped if each.kind != "Namespace"))
    talos_manifests.forget(session.kubernetes, dropped)
    session.records.note(OBJECTS, json.dumps(sorted(map(Reference.of, wanted))))
    if changes:
        _wait_for_rollout(session, left)
    return Outcome(edited or bool(changes), differences=changes)


def _delivery_changes(session: Session, state: CniState, delivery: Delivery) -> list[str]:
    if changes := delivery.differences():
        # Values that helm rejects, or that render a Secret, must not reach the controller.
        wanted_objects(session, state.basis)
    return changes


def _through_gitops(session: Session, state: CniState, owner: Ownership, left: str) -> Outcome:
    delivery, changes = owner.delivery, tuple(_delivery_changes(session, state, owner.delivery))
    released = bool(changes) and state.record.handover != "done" and field_owners.release(session, delivery.objects)
    if delivery.is_foreign:
        swept = _sweep(session, delivery)
        if not changes:
            return Outcome(swept, _stuck(delivery))
        exported = bool(export(session, state.basis, delivery).changed)
        return Outcome(
            released or swept or exported, (str(commit_reminder(session, owner.release, delivery)),), changes
        )
    ensured = ensure(owner.release, delivery)
    if ensured is Ensured.NO_CONTROLLER:
        return Outcome(put_off=(f"{session.gitops.name} owns {session.network.name}, and is not installed",))
    changed = delivery.retry() or ensured.changed
    if not session.check_mode and (changed or delivery.is_catching_up):
        wait_for_delivery(session, delivery, need_health=False, left=left)
        _wait_for_rollout(session, left)
    elif delivery.exists and not changed:
        return Outcome(_sweep(session, delivery), _stuck(delivery))
    return Outcome(changed, differences=changes)


def _wait_for_rollout(session: Session, left: str) -> None:
    blockers = partial(rollout_blockers, session, excuse_nodes_down=True)
    session.wait(f"{session.network.name} to roll out", blockers, left=left)


def _stuck(delivery: Delivery) -> tuple[str, ...]:
    return tuple(f"{delivery.title}: {reason}" for reason in delivery.stuck_reasons())


def ensure(release: Release, delivery: Delivery) -> Ensured:
    refuse_if_any(secret_problems(release.name, delivery.document()))
    return delivery.ensure()


def wait_for_delivery(session: Session, delivery: Delivery, *, need_health: bool, left: str) -> None:
    def blockers() -> Iterable[str]:
        delivery.refresh()
        _sweep(session, delivery)
        return delivery.blockers(need_health=need_health)

    session.wait(delivery.title, blockers, left=left)
    if names := [str(each) for each in delivery.leftovers if not session.network.is_spent(each)]:
        cause = f"it never prunes, and its values no longer render {name_some(names)}"
        session.warn(Problem(delivery.title, cause, "Sync it once with pruning."))


def _sweep(session: Session, delivery: Delivery) -> bool:
    spent = list(filter(session.network.is_spent, delivery.leftovers))
    return bool(spent) if session.check_mode else objects.delete(session.kubernetes, spent)
