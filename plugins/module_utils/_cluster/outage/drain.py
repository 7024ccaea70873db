"""Cordoning a node and evicting its pods, within their budgets."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from ..._base.errors import DeadlineExpired, Problem, Refusal, TalosError, refuse_if_any
from ..._base.parallel import in_parallel
from ..._base.workloads import node_blocker
from ..._base.yaml_text import Document
from ..._clients.kubernetes import NODE, POD, ApiError, Kind
from ..._inventory.cluster import Node
from ..._presets.longhorn.attachments import attachment_blockers
from ..._presets.longhorn.gates import last_replicas, pass_gate, rehearsed_evacuation
from ..._presets.longhorn.observed import Longhorn
from ..._presets.longhorn.verdicts import Situation, Verdict, judge_outage, unmoved_problems
from ..record import turns
from ..record.service import GATE_LOCK, claim, is_cordoned, is_dead, node_name, release, saved, set_cordon
from ..session import Session
from . import drain_rules as rules
from .drain_rules import Budget, full_name

BUDGET = Kind("policy/v1", "poddisruptionbudgets")
CORDON = "cordon"


@dataclass
class Drain:
    changed: bool = False
    evicted: list[str] = field(default_factory=list)
    # In check mode, what the drain would wait for.
    blockers: list[str] = field(default_factory=list)


def read_budgets(session: Session) -> list[Budget]:
    budgets = session.kubernetes.find(BUDGET)
    return rules.count_budgets(session.kubernetes.find(POD), budgets) if budgets else []


def pod_problems(session: Session, names: Mapping[Node, str]) -> Iterator[Problem]:
    """What `drain` would refuse at once for the pods of these nodes."""
    for node, name in names.items():
        eviction = _Eviction(session, name, session.kubernetes.now(), [])
        if not is_dead(session, name):
            yield from (problem.on(node.name) for problem in eviction.problems(eviction.leaving(eviction.pods())))


def drain(session: Session, node: Node, reason: str, allow_dead: bool = False) -> Drain:
    name = node_name(session, node)
    with session.exclusive(GATE_LOCK):
        is_rehearsed = session.check_mode and rehearsed_evacuation(session, node).exists()
        longhorn, verdict = pass_gate(session, node, name, (lambda _: Verdict()) if is_rehearsed else _judge)
        earlier = saved(session, node, CORDON)
        since = datetime.fromisoformat(earlier["since"]) if earlier else session.kubernetes.now().replace(microsecond=0)
        eviction = _Eviction(session, name, since, [volume.name for volume in verdict.kept])
        pods = eviction.leaving(eviction.pods())
        is_abandoned = is_dead(session, name)
        if is_abandoned and pods and not (allow_dead or session.cluster.allows("downtime")):
            remedy = "Bring it back, or add downtime to talos_allow to cordon it and leave its pods."
            raise Refusal(
                Problem(f"Node {name}", "it is not Ready, so its pods cannot be stopped", remedy).on(node.name)
            )
        pods = [] if is_abandoned else pods
        refuse_if_any(problem.on(node.name) for problem in eviction.problems(pods))
        if session.check_mode:
            blockers = [] if is_abandoned else list(eviction.forecast(pods, longhorn))
            return Drain(earlier is None or bool(pods), list(map(full_name, pods)), blockers)
        cordon = {"unschedulable": is_cordoned(session, name), "since": since.isoformat()}
        changes = [claim(session, node, reason, CORDON, cordon), set_cordon(session, name, True)]
    if not is_abandoned:
        _await_drain(session, node, eviction, undo=earlier is None)
    return Drain(any(changes) or bool(eviction.evicted), eviction.evicted)


def uncordon(session: Session, node: Node, wait: bool = True) -> bool:
    """A cordon that was there before ours stays."""
    name, earlier = node_name(session, node), saved(session, node, CORDON)
    if earlier is None or session.check_mode:
        return earlier is not None
    if wait and (saved(session, node, turns.KEY) or {}).get("renames"):
        raise Refusal(
            Problem(f"Node {name}", "a run stopped while it was being renamed", "Run upgrade.yml.", (node.name,))
        )
    if wait:
        session.wait(
            f"{node.name} to be Ready",
            lambda: node_blocker(name, session.kubernetes.get(NODE, name)),
            left="The node stays cordoned and out of service. Run resume.yml again.",
        )
    if not earlier["unschedulable"]:
        set_cordon(session, name, False)
    return release(session, node, CORDON)


def _judge(situation: Situation) -> Verdict:
    """A drain ends the node's replicas just as a reboot does, but moves none."""
    verdict = judge_outage(situation)
    verdict.refusals += unmoved_problems(verdict)
    return verdict


def _await_drain(session: Session, node: Node, eviction: "_Eviction", undo: bool) -> None:
    try:
        session.wait(f"the drain of {node.name}", eviction.advance, timeout=session.settings.drain_timeout)
    except DeadlineExpired as expired:
        if not undo:
            raise DeadlineExpired(f"{expired} The node stays cordoned, as it was; resume.yml puts it back.") from None
        try:
            uncordon(session, node, wait=False)
        except TalosError as error:
            raise DeadlineExpired(f"{expired} Undoing the cordon failed too: {error}. Run resume.yml.") from None
        raise DeadlineExpired(f"{expired} The drain's cordon is undone.") from None


class _Eviction:
    def __init__(self, session: Session, name: str, since: datetime, kept_volumes: Sequence[str]) -> None:
        self._session = session
        self._name = name
        self._since = since
        self._kept_volumes = kept_volumes
        self.evicted: list[str] = []

    def pods(self) -> list[Document]:
        return self._session.kubernetes.find(POD, fields=f"spec.nodeName={self._name}")

    def leaving(self, pods: Sequence[Document]) -> list[Document]:
        """Longhorn never lifts the budget of an instance manager that holds a last replica. It is left alone."""
        return [
            pod
            for pod in pods
            if rules.must_leave(pod, self._since) and not (self._kept_volumes and rules.is_instance_manager(pod))
        ]

    def problems(self, pods: Sequence[Document]) -> list[Problem]:
        allows_ownerless = self._session.cluster.allows("ownerless_pods")
        return list(rules.eviction_problems(pods, self._session.kubernetes.find(BUDGET), allows_ownerless))

    def forecast(self, pods: Sequence[Document], longhorn: Longhorn | None) -> Iterator[str]:
        budgets = self._session.kubernetes.find(BUDGET)
        workloads = (pod for pod in pods if not rules.is_instance_manager(pod))
        yield from filter(None, (rules.budget_blocker(pod, budgets) for pod in workloads))
        for volume in longhorn.volumes if longhorn else ():
            if volume.attached_to == self._name and not volume.has_pod:
                yield f"{volume} is attached without a pod"

    def advance(self) -> list[str]:
        """Instance managers go last: they serve the volumes of the other pods, and may have no budget."""
        pods = self.pods()
        leaving = self.leaving(pods)
        if workloads := [pod for pod in leaving if not rules.is_instance_manager(pod)]:
            return self._evict_all(workloads)
        attached = list(attachment_blockers(self._session, self._name, pods, self._kept_volumes))
        return attached or self._stranded(leaving) or self._evict_all(leaving)

    def _stranded(self, managers: Sequence[Document]) -> list[str]:
        """Another node may have failed since the gate, and Longhorn does not put back a budget that it has lifted."""
        volumes = [] if all(map(rules.is_terminating, managers)) else last_replicas(self._session, self._name)
        return [f"{volume} now has its last healthy replica here" for volume in volumes]

    def _evict_all(self, pods: Sequence[Document]) -> list[str]:
        if not pods:
            return []
        if problems := self.problems(pods):
            return [f"{problem.subject}: {problem.cause}" for problem in problems]
        running = {full_name(pod): pod for pod in pods if not rules.is_terminating(pod)}
        if running:
            self._session.before_write()
        errors = in_parallel(lambda name: self._evict(running[name]), running)
        self.evicted += [name for name, error in errors.items() if not error and name not in self.evicted]
        refused = {name: error for name, error in errors.items() if error}
        budgets = self._session.kubernetes.find(BUDGET) if refused else []
        held = [rules.budget_blocker(running[name], budgets) or f"pod {name}: {why}" for name, why in refused.items()]
        return held + [f"pod {name} is stopping" for name in map(full_name, pods) if name not in refused]

    def _evict(self, pod: Document) -> ApiError | None:
        metadata = {key: pod["metadata"][key] for key in ("name", "namespace")}
        # A StatefulSet's replacement has the same name, and may be on another node already.
        options = {"preconditions": {"uid": pod["metadata"]["uid"]}}
        body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata, "deleteOptions": options}
        try:
            self._session.kubernetes.request("POST", f"{POD.path(**metadata)}/eviction", body)
        except ApiError as error:
            return None if error.status == 404 else error
        return None
