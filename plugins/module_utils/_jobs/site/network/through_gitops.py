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
from ...._contracts.gitops import Ensured, GitOpsRelease
from ...._contracts.release import HelmRelease, Release
from . import talos_manifests
from .export import export
from .state import CniState, Outcome, Ownership, crashes, missing_kinds_blocker, wait_for_rollout, wanted_objects


def release_changes(session: Session, state: CniState, gitops_release: GitOpsRelease) -> list[str]:
    changes = gitops_release.differences()
    # This renders, so values that helm rejects, or that render a Secret, do not reach the controller either.
    if changes and (lack := missing_kinds_blocker(session, state.inputs)):
        raise Refusal(Problem(session.network.name, lack, f"Install that first, or {session.gitops.name} cannot sync."))
    return changes


def change_through_gitops(session: Session, state: CniState, owner: Ownership, left: str, may_rescue: bool) -> Outcome:
    gitops_release = owner.gitops_release
    left_to_git = gitops_release.release_fields()
    changes = tuple(release_changes(session, state, gitops_release))
    is_shared = bool(changes) and state.record.handover != "done"
    released = is_shared and talos_manifests.release_fields(session, gitops_release.objects)
    if gitops_release.is_external:
        swept = (may_rescue and _rescue(session, state, owner)) or _sweep(session, gitops_release)
        if not changes and (gitops_release.end_stale_work() or left_to_git):
            if not session.check_mode:
                wait_for_release(session, gitops_release, left)
                wait_for_rollout(session, left)
            return Outcome(changed=True)
        if not changes:
            return Outcome(swept, stuck(gitops_release))
        exported = bool(export(session, state.inputs, owner).changed)
        reminder = commit_reminder(session, owner.release, gitops_release)
        return Outcome(left_to_git or released or swept or exported, (str(reminder),), changes)
    ensured = ensure_release(owner.release, gitops_release)
    if ensured is Ensured.NO_CONTROLLER:
        return Outcome(deferred=(f"{session.gitops.name} owns {session.network.name}, and is not installed",))
    rescued = may_rescue and _rescue(session, state, owner)
    changed = any([rescued, gitops_release.retry(), gitops_release.end_stale_work(), ensured.changed])
    if not session.check_mode and (changed or gitops_release.is_catching_up):
        wait_for_release(session, gitops_release, left)
        wait_for_rollout(session, left)
    elif gitops_release.exists and not changed:
        return Outcome(_sweep(session, gitops_release), stuck(gitops_release))
    return Outcome(changed, differences=changes)


def ensure_release(release: Release, gitops_release: GitOpsRelease) -> Ensured:
    require_no_secrets(release, gitops_release)
    return gitops_release.ensure()


def require_no_secrets(release: Release, gitops_release: GitOpsRelease) -> None:
    refuse_if_any(problem for each in gitops_release.documents() for problem in secret_problems(release.name, each))


def warn_of_uninstall_risks(session: Session, gitops_release: GitOpsRelease) -> None:
    session.warn_all(Problem(gitops_release.title, warning) for warning in gitops_release.warnings())


def wait_for_release(session: Session, gitops_release: GitOpsRelease, left: str) -> None:
    """Do not wait for its health, which a Service without an address spoils. The workloads have their own wait."""

    def blockers() -> Iterable[str]:
        gitops_release.refresh()
        gitops_release.end_stale_work()
        _sweep(session, gitops_release)
        return gitops_release.blockers(need_health=False)

    session.wait(gitops_release.title, blockers, left=left)
    if names := [str(each) for each in gitops_release.leftovers if not session.network.is_spent(each)]:
        cause = f"it never prunes, and its values no longer render {name_some(names)}"
        session.warn(Problem(gitops_release.title, cause, session.gitops.how_to_prune))


def stuck(gitops_release: GitOpsRelease) -> tuple[str, ...]:
    return tuple(f"{gitops_release.title}: {reason}" for reason in gitops_release.stuck_reasons())


def excluded_drifts(session: Session, state: CniState, gitops_release: GitOpsRelease) -> list[Drift]:
    if not gitops_release.excluded or gitops_release.differences():
        return []
    wanted = wanted_objects(session, state.inputs)
    excluded = [each for each in wanted if (each["kind"], each["metadata"]["name"]) in gitops_release.excluded]
    return objects.drifted(session.kubernetes, excluded)


def supply_excluded(session: Session, state: CniState, gitops_release: GitOpsRelease) -> bool:
    """Apply what the controller excludes, such as the endpoint without which Cilium's ingress gets no traffic."""
    drifts = excluded_drifts(session, state, gitops_release)
    for drift in drifts:
        cause = f"{session.gitops.name} excludes its kind, so the collection keeps it as the chart has it"
        session.warn(Problem(str(Reference.of(drift.wanted)), cause))
    if not session.check_mode:
        objects.align(session.kubernetes, drifts)
    return bool(drifts)


def _rescue(session: Session, state: CniState, owner: Ownership) -> bool:
    """The way back from a failed upgrade cannot wait for a controller that needs the pod network to render."""
    version = owner.release.chart.version if isinstance(owner.release, HelmRelease) else None
    running = state.inputs.running_cni
    if session.check_mode or not (version and running and version < running and any(crashes(session))):
        return False
    # One that works would heal the cluster back to what Git has.
    if owner.gitops_release.is_external and not any(session.gitops.readiness_blockers()):
        return False
    for each in (each for each in wanted_objects(session, state.inputs) if each["kind"] != "Job"):
        live = objects.live_object(session.kubernetes, each)
        tracking = {}
        for part in ("labels", "annotations"):
            present = dig(live, "metadata", part, default={})
            tracking[part] = {key: value for key, value in present.items() if key in session.gitops.tracking_keys}
        session.kubernetes.apply(merged(each, {"metadata": tracking}), manager=session.gitops.field_manager)
    return True


def _sweep(session: Session, gitops_release: GitOpsRelease) -> bool:
    spent = list(filter(session.network.is_spent, gitops_release.leftovers))
    return bool(spent) if session.check_mode else objects.delete(session.kubernetes, spent)
