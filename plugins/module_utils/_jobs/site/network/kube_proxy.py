"""Switching between kube-proxy and the CNI's replacement: the new side up on every node, then the old side down.

The consent stands on the record from the first write to the last, and every step can be repeated. So a later run
finishes an interrupted switch, or takes it back, by doing all steps for the mode that the inventory then has.
"""

from collections.abc import Iterator
from functools import partial

from ...._base.commands import again
from ...._base.errors import Problem, Refusal, certain
from ...._base.references import Reference
from ...._base.workloads import rollout_blocker
from ...._base.yaml_text import dig
from ...._clients.kubernetes import CONFIG_MAP, DAEMON_SET, NODE
from ...._cluster import objects
from ...._cluster.configure.plan import ConfigPlan
from ...._cluster.readiness import agent_blockers
from ...._cluster.record.service import dead_nodes
from ...._cluster.record.unfinished import SWITCH_CONSENT
from ...._cluster.session import Session
from ...._contracts.plan import Deferred, Plan, Step
from ...._engine.operation import Operation
from ...._inventory.variables.cni import KubeProxyMode
from . import sync, talos_manifests
from .state import CniState, Outcome, live_network, ownership, read_state, rollout_blockers, wanted_objects
from .through_gitops import wait_for_release

NAME, NAMESPACE = "kube-proxy", "kube-system"
MANIFEST = "10-kube-proxy"
OBJECTS = (
    Reference("apps/v1", "DaemonSet", NAMESPACE, NAME),
    Reference("v1", "ServiceAccount", NAMESPACE, NAME),
    Reference("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "", NAME),
)
RESUME = f"Correct the cause and run {again('site')}, or set talos_kube_proxy back to undo the switch."


class SwitchKubeProxy(Operation):
    name = "kube_proxy_switch"

    def plan(self) -> Plan:
        session, state = self.session, read_state(self.session)
        mode = session.settings.kube_proxy_mode
        # Why the rest of the switch is left for a later run.
        self.deferred: tuple[str, ...] = ()
        if not _is_due(session, state):
            return Plan()
        self.deferred = tuple(talos_manifests.left_out(session, self.nodes))
        if self.deferred:
            return Plan()
        configs = talos_manifests.plan_with(session, session.cluster.nodes, kube_proxy=mode)
        if (owner := ownership(session, state)).by_other:
            cause = sync.hands_off(session, owner)
            raise Refusal(Problem("the kube-proxy switch", cause, "Set talos_kube_proxy back."))
        configure = [
            Step("", partial(talos_manifests.configure_controlplanes, session, configs)),
            talos_manifests.report_controlplanes(self, configs),
        ]
        record_mode = Step("", lambda: session.records.set(kube_proxy=mode))
        if mode == "replaced":
            steps = [
                Step("", partial(self._set_cni, mode, f"kube-proxy still serves every node. {RESUME}")),
                record_mode,
                *configure,
                Step.wait(partial(talos_manifests.wait_until_dropped, session, MANIFEST)),
                Step("", partial(_delete_kube_proxy, session)),
            ]
        else:
            left = f"kube-proxy serves every node. Correct the cause and run {again('site')}."
            steps = [
                *configure,
                Step("", partial(_create_kube_proxy, session)),
                record_mode,
                Step("", partial(self._set_cni, mode, left)),
            ]
        begin, end = (Step("", partial(session.records.annotate, SWITCH_CONSENT, value)) for value in (mode, None))
        return Plan([begin, *steps, end], list(_problems(session, configs, mode)))

    def _set_cni(self, mode: KubeProxyMode, left: str) -> bool:
        outcome = _set_cni(self.session, mode, left)
        self.deferred = outcome.deferred
        if self.deferred:
            raise Deferred
        return outcome.changed


def _is_due(session: Session, state: CniState) -> bool:
    mode = session.settings.kube_proxy_mode
    if not session.network.agent:
        return False
    if mode != state.record.kube_proxy or state.is_switching:
        return True
    # Consent also repairs a kube-proxy that was deleted, or brought back, by hand.
    is_confirmed = session.settings.confirm_kube_proxy == mode
    return is_confirmed and (NAME in live_network(session).daemon_sets) != (mode == "enabled")


def _problems(session: Session, plan: ConfigPlan, mode: KubeProxyMode) -> Iterator[Problem]:
    subject = "the kube-proxy switch"
    yield from (Problem(subject, reason, "Nothing was switched.") for reason in talos_manifests.held_back(plan))
    # Going back to kube-proxy must stay possible when it was the replacement that made a node unready.
    if mode == "replaced":
        for name in dead_nodes(session.kubernetes):
            cause = f"{name} is not Ready, so {session.network.name} cannot be verified on it"
            yield Problem(subject, cause, "Repair or remove it.")
        for node, each in plan.nodes.items():
            config = each.machine.config
            if config and (blocker := session.network.replacement_blocker(session.cluster, config)):
                yield Problem(subject, blocker, "Let it take its new config first.", (node.name,))


def _set_cni(session: Session, mode: KubeProxyMode, left: str) -> Outcome:
    state = read_state(session).with_mode(mode)
    outcome = sync.keep_in_step(session, state, left=left)
    # Git may differ from the inventory in other ways, once it has the mode.
    if outcome.deferred and any(session.network.mode_blockers(live_network(session), mode)):
        return outcome
    owner = ownership(session, state)
    if owner.by_gitops and owner.gitops_release.exists and not outcome.deferred:
        wait_for_release(session, owner.gitops_release, left)
        # Until the hand-over is done, Talos still owns the fields that GitOps no longer renders, so they would stay.
        if not owner.gitops_release.is_external and state.record.handover != "done":
            wanted = wanted_objects(session, state.inputs)
            objects.align(session.kubernetes, objects.drifted(session.kubernetes, wanted, sync.known_objects(state)))

    def blockers() -> Iterator[str]:
        yield from session.network.mode_blockers(live_network(session), mode)
        yield from rollout_blockers(session)
        names = [node["metadata"]["name"] for node in session.kubernetes.find(NODE)]
        yield from agent_blockers(session.kubernetes, certain(session.network.agent), names)

    session.wait(f"every {session.network.name} agent to run with kube-proxy {mode}", blockers, left=left)
    return Outcome(outcome.changed)


def _create_kube_proxy(session: Session) -> None:
    """Talos skips for ever what its inventory lists."""
    address, left = session.cluster.bootstrap_node.address, f"{session.network.name} still serves every node. {RESUME}"

    rendered = partial(talos_manifests.rendered_objects, session.talos, address, MANIFEST)

    def unready() -> str | None:
        live = session.kubernetes.get(DAEMON_SET, NAME, NAMESPACE)
        if not dig(live, "status", "desiredNumberScheduled"):
            return "it is scheduled on no node"
        return rollout_blocker(live or {})

    session.wait("Talos to render kube-proxy", lambda: None if rendered() else "it has not yet", left=left)
    for drift in objects.drifted(session.kubernetes, rendered()):
        session.kubernetes.apply(drift.wanted, manager="talos")
    session.wait("kube-proxy on every node", unready, left=left)


def _delete_kube_proxy(session: Session) -> None:
    """Talos never deletes these objects itself."""
    settings = session.kubernetes.find(CONFIG_MAP, NAMESPACE, labels=f"k8s-app={NAME}")
    references = [*OBJECTS, *(Reference("v1", "ConfigMap", NAMESPACE, each["metadata"]["name"]) for each in settings)]
    talos_manifests.forget(session.kubernetes, references)
    objects.delete(session.kubernetes, references)
    session.wait(
        "kube-proxy to go",
        lambda: (f"{each} still exists" for each in references if objects.live_object(session.kubernetes, each.stub)),
        left=f"{session.network.name} serves every node.",
    )
