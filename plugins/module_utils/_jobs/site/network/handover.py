"""Handing the CNI over from Talos to GitOps. The record has the phase, and each phase can be repeated."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import get_args

from ...._base.commands import again
from ...._base.errors import certain, name_some
from ...._base.references import Reference
from ...._cluster.readiness import stranded_pods
from ...._cluster.record.format import Handover, Record
from ...._cluster.record.service import dead_nodes
from ...._cluster.record.store import Records
from ...._cluster.releases import commit_reminder, wording
from ...._cluster.session import Session
from ...._contracts.gitops import Ensured, GitOpsRelease
from ...._contracts.plan import Plan, Step
from ...._contracts.release import Release
from ...._engine.operation import Operation
from ...._talos.machine_config import CNI_MANIFEST_NAME
from . import sync, talos_manifests
from .gitops_install import INSTALL_CONTROLLER
from .state import (
    CniState,
    agent_daemon_set,
    missing_kinds_blocker,
    ownership,
    read_state,
    rollout_blockers,
    wanted_objects,
    wanted_release,
)
from .through_gitops import require_no_secrets, wait_for_release, warn_of_uninstall_risks

PHASES = get_args(Handover)
LEFT = f"The CNI runs as before, and Talos keeps its manifest. Run {again('site')}."


class HandOver(Operation):
    name = "handover"

    def plan(self) -> Plan:
        session = self.session
        state = self._state = read_state(session)
        # Why the hand-over is left for a later run.
        self.deferred: tuple[str, ...] = ()
        if not session.network.agent:
            return self._plan_custom_cni()
        if state.record.handover == "done" or state.record.cni != session.settings.cni:
            return Plan()
        # Once another owns the CNI, what is left only protects it, so that is finished whatever the inventory says.
        is_adopted = state.record.gitops_owns_cni or bool(ownership(session, state).by_other)
        if not (session.gitops.is_enabled or is_adopted):
            return Plan()
        self.deferred = tuple(talos_manifests.left_out(session, self.nodes))
        if not (self.deferred or is_adopted):
            self.deferred = tuple(_blockers(session, state))
        if self.deferred:
            return Plan()
        configs = talos_manifests.plan_with(session, session.cluster.controlplanes, inline_cni=False)
        self.deferred = tuple(talos_manifests.held_back(configs))
        if self.deferred:
            return Plan()
        release_from_talos = [
            Step("", partial(_advance, session.records, "adopted")),
            Step("", partial(talos_manifests.configure_controlplanes, session, configs)),
            talos_manifests.report_controlplanes(self, configs),
            Step.wait(partial(talos_manifests.wait_until_dropped, session, f"99-{CNI_MANIFEST_NAME}")),
            Step("", partial(_disown, session, state)),
            Step("", partial(_advance, session.records, "done")),
        ]
        if is_adopted:
            return Plan(release_from_talos)
        return Plan([Step.wait(self._await_health), Step.check(partial(self._plan_adoption, release_from_talos))])

    def _await_health(self) -> None:
        session = self.session
        what = f"{session.network.name} and {session.gitops.name}"
        session.wait(what, lambda: None if _stranded(session) else _unhealthy(session), left=LEFT)

    def _plan_adoption(self, then: Sequence[Step]) -> Plan:
        session, state = self.session, self._state
        self.deferred = _stranded(session)
        if self.deferred:
            return Plan()
        owner = ownership(session, state)
        release = owner.gitops_release
        require_no_secrets(owner.release, release)
        # If this run's changes to the CNI were not made, the pods that run are not the ones to compare with.
        if not session.assumes_done(sync.SYNC_CNI):
            release.require_seamless(wanted_objects(session, state.inputs), state.inputs.kubernetes)
        if release.is_external and (blocker := release.adoption_blocker(owner.by_gitops)):
            self.deferred = (blocker,)
            return Plan()
        warn_of_uninstall_risks(session, release)
        what = f"{session.network.name} under {session.gitops.name}"
        steps = [
            Step("", lambda: (release.ensure(), release.retry()), is_done=lambda: release.is_external),
            Step("", partial(_advance, session.records, "started")),
            Step.wait(partial(wait_for_release, session, release, LEFT)),
            Step.wait(partial(session.wait, what, partial(_unadopted, session), left=LEFT)),
        ]
        return Plan([*steps, *then])

    def _plan_custom_cni(self) -> Plan:
        """Nothing is known of a custom CNI that would prove a hand-over, so its documents stay."""
        session = self.session
        release = wanted_release(session, self._state.inputs)
        if release is None or not session.gitops.is_enabled:
            return Plan()
        gitops_release = session.gitops.gitops_release(release)
        require_no_secrets(release, gitops_release)
        if not (session.gitops.controllers() or session.assumes_done(INSTALL_CONTROLLER)):
            self.deferred = (wording(session.gitops, Ensured.NO_CONTROLLER),)
            return Plan()
        if gitops_release.is_external:
            release_fields = Step("", gitops_release.release_fields, expects_change=False)
            return Plan([release_fields, Step.check(partial(self._await_commit, release, gitops_release))])
        if gitops_release.exists and not gitops_release.differences():
            return Plan()
        return Plan([Step("", gitops_release.ensure)])

    def _await_commit(self, release: Release, gitops_release: GitOpsRelease) -> None:
        if gitops_release.differences():
            self.deferred = (str(commit_reminder(self.session, release, gitops_release)),)


def _blockers(session: Session, state: CniState) -> Iterator[str]:
    if state.is_switching:
        yield "a kube-proxy switch is unfinished"
    yield from filter(None, [missing_kinds_blocker(session, state.inputs)])
    if down := dead_nodes(session.kubernetes):
        yield f"{session.network.name} cannot be healthy while {name_some(down)} is not Ready"
    if not session.gitops.controllers():
        if reason := session.gitops.scheduling_blocker():
            yield reason
        elif not session.assumes_done(INSTALL_CONTROLLER):
            yield wording(session.gitops, Ensured.NO_CONTROLLER)


def _stranded(session: Session) -> tuple[str, ...]:
    agent = certain(session.network.agent)
    operators = stranded_pods(session.kubernetes, agent.namespace, agent.operator_pods)
    return *operators, *stranded_pods(session.kubernetes, *session.gitops.pods)


def _unhealthy(session: Session) -> Iterator[str]:
    yield from rollout_blockers(session, every_replica=True)
    yield from session.gitops.readiness_blockers()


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
    rendered = sync.known_objects(state) or map(Reference.of, wanted_objects(session, state.inputs))
    references = {*owner.gitops_release.objects, *rendered}
    talos_manifests.forget(session.kubernetes, references)
    if not owner.by_other:
        talos_manifests.release_fields(session, references)
