"""Keeping the live CNI in step with the inventory: by ourselves until GitOps has applied it, then through that."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from http import HTTPStatus

from ...._base.errors import Problem
from ...._base.references import Reference
from ...._base.workloads import WORKLOAD_KINDS
from ...._base.yaml_text import Document
from ...._clients.kubernetes import ApiError, Kubernetes
from ...._cluster import objects
from ...._cluster.objects import Drift
from ...._cluster.session import Session
from ...._contracts.plan import Step
from ...._engine.runner import run_steps
from . import talos_manifests
from .state import (
    CniState,
    Outcome,
    Ownership,
    missing_kinds_blocker,
    note_rollout,
    ownership,
    wait_for_rollout,
    wanted_objects,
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
LEFT = "See: kubectl --namespace kube-system get pods. Correct the cause, or take the change back, and run site.yml."


def hands_off(session: Session, owner: Ownership) -> str:
    return f"{owner.by_other} owns {session.network.name}, so the inventory's version and values do not reach it"


def pending_changes(session: Session, state: CniState) -> list[str]:
    """It only reads, and it refuses what keep_in_step would."""
    owner = ownership(session, state)
    if owner.by_other:
        session.warn(Problem(f"cluster {session.cluster.name}", hands_off(session, owner)))
        return []
    if owner.by_gitops and (owner.gitops_release.exists or session.gitops.is_enabled):
        changes = release_changes(session, state, owner.gitops_release) or list(stuck(owner.gitops_release))
        return changes or _lines(excluded_drifts(session, state, owner.gitops_release), ())
    return _lines(*_object_changes(session.kubernetes, state, wanted_objects(session, state.inputs)))


def restarting(session: Session, state: CniState) -> list[str]:
    """The workloads whose pods the inventory's version and values would replace, by a dry run."""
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


def keep_in_step(session: Session, state: CniState, left: str = LEFT) -> Outcome:
    owner = ownership(session, state)
    if owner.by_other:
        return Outcome(deferred=(hands_off(session, owner),))
    note_rollout(session)
    if not owner.by_gitops:
        outcome = _directly(session, state, owner, left)
    elif owner.gitops_release.exists or session.gitops.is_enabled:
        outcome = change_through_gitops(session, state, owner, left)
        outcome = replace(outcome, changed=supply_excluded(session, state, owner.gitops_release) or outcome.changed)
    else:
        changes = tuple(pending_changes(session, state))
        reason = f"{session.gitops.name} owns {session.network.name}, and {session.gitops.if_orphaned}"
        return Outcome(deferred=(reason,) if changes else (), differences=changes)
    if outcome.changed:
        note_rollout(session)
    return outcome


def known_objects(state: CniState) -> list[Reference]:
    return [Reference(*each) for each in json.loads(state.notes.get(OBJECTS, "[]"))]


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
        session.warn(Problem(session.network.name, lack, "They are left out until site.yml runs after that is there."))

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
