"""Keeping live Cilium in step with the inventory: by ourselves until Argo CD has applied it, then through Argo CD."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...._base.errors import Problem, name_some, refuse_if_any
from ...._base.yaml_text import Document, dig
from ...._cluster import objects
from ...._cluster.objects import Drift
from ...._cluster.session import Session
from ...._config.kubernetes.export import secret_problems
from ...._config.kubernetes.objects import Reference, difference_lines
from ...._presets.argocd import delivery as applications
from ...._presets.argocd import status
from ...._presets.argocd.delivery import APPLICATION, Ensured, title
from ...._presets.cilium import preset as cilium
from . import field_owners, talos_manifests
from .export import export
from .state import CniState, Outcome, annotate_record, live_agent, rollout_blockers, wanted_application, wanted_objects

# On the record: what the values rendered last time, so that what they no longer render can go.
OBJECTS = "bronze.talos/cni-objects"
LEFT = "See: kubectl --namespace kube-system get pods. Correct the cause, or take the change back, and run site.yml."


@dataclass(frozen=True)
class Ownership:
    wanted: Document
    # Whatever its name and whoever made it.
    application: Document | None
    by_argocd: bool


def ownership(session: Session, state: CniState) -> Ownership:
    wanted, agent = wanted_application(session, state.basis), live_agent(session)
    assert wanted is not None
    live = applications.live_application(session, wanted)
    if live is None and applications.serves_applications(session):
        # A second Application for the same objects would fight the first.
        tracker = dig(agent, "metadata", "annotations", status.TRACKING, default="").partition(":")[0]
        others = (
            each
            for each in session.kubernetes.find(APPLICATION)
            if status.installs_chart(each, "cilium") or each["metadata"]["name"] == tracker.rpartition("_")[2]
        )
        live = next(others, None)
    return Ownership(wanted, live, status.is_tracked(agent))


def known_objects(state: CniState) -> list[Reference]:
    return [Reference(*each) for each in json.loads(state.notes.get(OBJECTS, "[]"))]


def managed_objects(application: Document | None) -> list[Reference]:
    return list(map(Reference.of_resource, dig(application, "status", "resources", default=[])))


def pending_changes(session: Session, state: CniState) -> list[str]:
    """It only reads, and it refuses what keep_in_step would."""
    owner = ownership(session, state)
    if owner.by_argocd and owner.application:
        return _application_changes(session, state, owner) or list(_stuck(owner.application))
    if owner.by_argocd and session.settings.argocd_enabled:
        return [f"{title(owner.wanted)}: it is missing"]
    return _lines(*_object_changes(session, state, wanted_objects(session, state.basis)))


def keep_in_step(session: Session, state: CniState, left: str = LEFT) -> Outcome:
    owner = ownership(session, state)
    if not owner.by_argocd:
        return _directly(session, state, owner, left)
    if owner.application or session.settings.argocd_enabled:
        return _through_application(session, state, owner, left)
    changes = tuple(pending_changes(session, state))
    reason = "Argo CD owns Cilium, and its Application is not in this cluster. Set talos_argocd_enabled to recreate it"
    return Outcome(put_off=(reason,) if changes else (), differences=changes)


def _object_changes(session: Session, state: CniState, wanted: list[Document]) -> tuple[list[Drift], list[Reference]]:
    known, current = known_objects(state), {Reference.of(each).identity for each in wanted}
    return objects.drifted(session, wanted, known), [each for each in known if each.identity not in current]


def _lines(drifts: Sequence[Drift], dropped: Sequence[Reference]) -> list[str]:
    return [
        *(line for each in drifts for line in each.lines),
        *(f"{each}: it is no longer rendered" for each in dropped),
    ]


def _directly(session: Session, state: CniState, owner: Ownership, left: str) -> Outcome:
    wanted = wanted_objects(session, state.basis)
    drifts, dropped = _object_changes(session, state, wanted)
    changes = tuple(_lines(drifts, dropped))
    if session.check_mode:
        return Outcome(bool(changes), differences=changes)
    # Its first sync may come at any moment, and must not bring the old values back.
    edited = bool(owner.application) and status.is_ours(owner.application or {}) and _ensure(session, owner).changed
    objects.align(session, drifts)
    # A namespace may hold more than the chart put there.
    objects.delete(session, (each for each in dropped if each.kind != "Namespace"))
    talos_manifests.forget(session, dropped)
    annotate_record(session, OBJECTS, json.dumps(sorted(map(Reference.of, wanted))))
    if changes:
        session.wait("Cilium to roll out", lambda: rollout_blockers(session, excuse_nodes_down=True), left=left)
    return Outcome(edited or bool(changes), differences=changes)


def _application_changes(session: Session, state: CniState, owner: Ownership) -> list[str]:
    live, wanted = owner.application, owner.wanted
    if applications.verdict_on(live, wanted) is Ensured.UNCHANGED:
        return []
    # Values that helm rejects, or that render a Secret, must not reach Argo CD.
    wanted_objects(session, state.basis)
    if live is None:
        return [f"{title(wanted)}: it is missing"]
    part = ("spec",) if status.is_ours(live) else ("spec", "source")
    return difference_lines(f"{title(live)}: {'.'.join(part)}", dig(live, *part, default={}), dig(wanted, *part))


def _through_application(session: Session, state: CniState, owner: Ownership, left: str) -> Outcome:
    live, changes = owner.application, tuple(_application_changes(session, state, owner))
    released = (
        bool(changes) and state.record.handover != "done" and field_owners.release(session, managed_objects(live))
    )
    if live and not status.is_ours(live):
        swept = _sweep(session, live)
        if not changes:
            return Outcome(swept, _stuck(live))
        exported = bool(export(session, state.basis, live).changed)
        reminder = str(applications.commit_reminder(session, owner.wanted, live))
        return Outcome(released or swept or exported, (reminder,), changes)
    ensured = _ensure(session, owner)
    if ensured is Ensured.NO_ARGOCD:
        return Outcome(put_off=("Argo CD owns Cilium, and is not installed",))
    retried = applications.retry_failed_sync(session, live) if live else False
    if session.check_mode or not (ensured.changed or retried or (live and status.is_catching_up(live))):
        if ensured.changed or retried or live is None:
            return Outcome(ensured.changed or retried, differences=changes)
        return Outcome(_sweep(session, live), _stuck(live))
    wait_for_application(session, owner.wanted, need_health=False, left=left)
    session.wait("Cilium to roll out", lambda: rollout_blockers(session, excuse_nodes_down=True), left=left)
    return Outcome(ensured.changed or retried, differences=changes)


def _stuck(live: Document) -> tuple[str, ...]:
    return tuple(f"{title(live)}: {reason}" for reason in status.stuck_reasons(live))


def _ensure(session: Session, owner: Ownership) -> Ensured:
    refuse_if_any(secret_problems(owner.wanted))
    return applications.ensure_application(session, owner.wanted)


def wait_for_application(session: Session, application: Document, *, need_health: bool, left: str) -> None:
    def blockers() -> Iterator[str]:
        live = applications.live_application(session, application)
        if live:
            _sweep(session, live)
        return status.sync_blockers(live, need_health=need_health)

    session.wait(title(application), blockers, left=left)
    live = applications.live_application(session, application) or {}
    if names := [str(each) for each in map(Reference.of_resource, status.leftovers(live)) if not _is_old_job(each)]:
        cause = f"it never prunes, and its values no longer render {name_some(names)}"
        session.warn(Problem(title(application), cause, "Sync it once with pruning."))


def _sweep(session: Session, live: Document) -> bool:
    """The certificate Job is named after its content, so a change of values leaves the old one behind."""
    leftovers = map(Reference.of_resource, status.leftovers(live) if status.is_compared(live) else ())
    jobs = [each for each in leftovers if _is_old_job(each)]
    return bool(jobs) if session.check_mode else objects.delete(session, jobs)


def _is_old_job(leftover: Reference) -> bool:
    return leftover.kind == "Job" and leftover.name.startswith(cilium.CERTIFICATE_JOB)
