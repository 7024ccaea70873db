"""Cordoning a node, evicting its pods within their PodDisruptionBudgets, and uncordoning it once it is back."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import cached_property, partial

from ..._base.commands import command
from ..._base.errors import DeadlineExpired, Problem, Refusal, TalosError, refuse_if_any
from ..._base.parallel import in_parallel
from ..._base.workloads import node_blocker
from ..._base.yaml_text import Document, dig
from ..._clients.kubernetes import NODE, POD, ApiError, Kind
from ..._contracts.guard import Disruption, DrainTerms, Limit
from ..._contracts.plan import Plan, Step
from ..._inventory.cluster import Node
from ..._talos.machine import Access
from ..etcd.reading import member_of, read_etcd
from ..machines.boot_state import unready_blocker
from ..machines.observe import probe
from ..record.maintenance import read_maintenance
from ..record.service import (
    DISK,
    GATE_LOCK,
    POWER,
    claim,
    dead_nodes,
    is_cordoned,
    is_dead,
    node_name,
    read_record,
    release,
    saved,
    set_cordon,
)
from ..session import Session
from ..stale_status import stale_node_blocker, stale_pod_blocker
from . import drain_rules as rules
from .drain_rules import full_name, is_finished, is_terminating
from .stop_order import Stage, StopOrder, detach_blockers, place_of

BUDGET = Kind("policy/v1", "poddisruptionbudgets")
CORDON = "cordon"


def read_budgets(session: Session) -> list[Limit]:
    budgets = session.kubernetes.find(BUDGET)
    pods = session.kubernetes.find(POD) if budgets else []
    return rules.count_budgets((pod for pod in pods if place_of(session, pod) != "last"), budgets)


def pod_problems(session: Session, names: Mapping[Node, str]) -> Iterator[Problem]:
    """Yield what a drain would refuse at once for the pods of these nodes."""
    for node, name in names.items():
        eviction = _Eviction(session, name, session.kubernetes.now(), [])
        if not is_dead(session.kubernetes, name):
            yield from (problem.on(node.name) for problem in eviction.problems(eviction.leaving(eviction.pods())))


class Drain:
    """One node's drain. The gate and the cordon share a lock, so that two forks cannot both pass the gate."""

    def __init__(self, session: Session, disruption: Disruption, *, allow_dead: bool = False) -> None:
        self._session, self._disruption, self._allow_dead = session, disruption, allow_dead
        # The pods that are to be evicted, and after the drain those that were.
        self.evicted: list[str] = []

    @property
    def steps(self) -> list[Step]:
        return [Step.check(self.pass_gate, lock=GATE_LOCK), Step("", self.evict, expects_change=False)]

    def pass_gate(self) -> Plan:
        """Refuse if the node cannot be drained, or else plan its cordon."""
        session, node, name = self._session, self._disruption.node, self._disruption.name
        terms = [guard.drain_terms(Disruption({node: name}, self._disruption.reason)) for guard in session.guards]
        self._earlier = earlier = saved(session.records, node.name, CORDON)
        since = datetime.fromisoformat(earlier["since"]) if earlier else session.kubernetes.now().replace(microsecond=0)
        self._eviction = eviction = _Eviction(session, name, since, terms)
        pods = eviction.leaving(eviction.pods())
        self._is_dead = is_dead(session.kubernetes, name)
        if self._is_dead and pods and not (self._allow_dead or session.cluster.allows("downtime")):
            remedy = "Bring it back, or add -e talos_allow=downtime to cordon it and leave its pods."
            cause = "it is not Ready, so its pods cannot be stopped"
            raise Refusal(Problem(f"Node {name}", cause, remedy, (node.name,)))
        pods = [] if self._is_dead else pods
        refuse_if_any(problem.on(node.name) for problem in eviction.problems(pods))
        self.evicted = list(map(full_name, pods))
        self._stages = sorted({*eviction.order.groups(pods), Stage.LAST})

        def forecast() -> list[Problem]:
            blockers = [] if self._is_dead else eviction.forecast(pods)
            return [Problem("the drain would wait", blocker, hosts=(node.name,)) for blocker in blockers]

        expects_change = earlier is None or bool(pods)
        close = partial(cordon, session, self._disruption, since)
        return Plan([Step("", close, expects_change=expects_change, forecast=forecast)])

    def evict(self) -> bool:
        session, node = self._session, self._disruption.node
        if self._is_dead:
            return False
        try:
            for stage in self._stages:
                advance = partial(self._eviction.advance, stage)
                session.wait(f"the drain of {node.name}", advance, timeout=session.settings.drain_timeout)
        except DeadlineExpired as expired:
            if self._earlier is not None:
                left = f"The node stays cordoned, as it was; {command('resume', node.name)} puts it back."
                raise DeadlineExpired(f"{expired} {left}") from None
            try:
                uncordon(session, node, wait=False)
            except TalosError as error:
                left = f"Undoing the cordon failed too: {error}. Run {command('resume', node.name)}."
                raise DeadlineExpired(f"{expired} {left}") from None
            raise DeadlineExpired(f"{expired} The drain's cordon is undone.") from None
        self.evicted = self._eviction.evicted
        return bool(self.evicted)


def cordon(session: Session, disruption: Disruption, since: datetime | None = None) -> bool:
    """Cordon the Node without asking any guard, and save in the record whether it was cordoned before."""
    since = since or session.kubernetes.now().replace(microsecond=0)
    earlier = {"unschedulable": is_cordoned(session.kubernetes, disruption.name), "since": since.isoformat()}
    is_claimed = claim(session, disruption.node, disruption.reason, CORDON, earlier, disruption.label)
    return set_cordon(session.kubernetes, disruption.name, True) or is_claimed


def uncordon_step(session: Session, node: Node, *, wait: bool) -> Step:
    keys = {CORDON, POWER, DISK} if wait else {CORDON}
    is_out = not keys.isdisjoint(read_record(session).entry(node.name).journal)
    return Step("", partial(uncordon, session, node, wait), expects_change=is_out)


def uncordon(session: Session, node: Node, wait: bool = True) -> bool:
    """Undo the collection's cordon. A cordon that was there before it stays.

    With `wait`, the user is putting the node back by hand. That also ends its shutdown or its disk replacement.
    """
    name, earlier = node_name(session.records, node), saved(session.records, node.name, CORDON)
    maintenance = read_maintenance(session.records, node) if wait else None
    if maintenance and maintenance.is_reinstalling:
        remedy = f"Finish it with {maintenance.finishing_command(node.name)}."
        raise Refusal(Problem(f"Node {name}", "its reinstall has gone too far to be undone", remedy, (node.name,)))
    if earlier is None:
        return wait and release(session.records, node.name, POWER, DISK)
    if wait:
        if maintenance and maintenance.renames:
            cause = "a run stopped while it was being renamed"
            raise Refusal(Problem(f"Node {name}", cause, f"Run {command('upgrade', node.name)}.", (node.name,)))
        await_return(session, node, name)
    if not earlier["unschedulable"]:
        set_cordon(session.kubernetes, name, False)
    return release(session.records, node.name, *((CORDON, POWER, DISK) if wait else (CORDON,)))


class _Eviction:
    def __init__(self, session: Session, name: str, since: datetime, terms: Sequence[DrainTerms]) -> None:
        self._session = session
        self._name = name
        self._since = since
        self._terms = terms
        self.order = StopOrder(session)
        self.evicted: list[str] = []

    def pods(self) -> list[Document]:
        return self._session.kubernetes.find(POD, fields=f"spec.nodeName={self._name}")

    def leaving(self, pods: Sequence[Document]) -> list[Document]:
        movable = (pod for pod in pods if rules.must_leave(pod, self._since, place_of(self._session, pod)))
        return [pod for pod in movable if not self._is_spared(pod)]

    def _is_spared(self, pod: Document) -> bool:
        if any(terms.spares(pod) for terms in self._terms):
            return True
        # Servers that are pinned to several nodes are still evicted, so that their budget has its say.
        if self.order.is_named_server(pod) and self.order.stage_of(pod) is not Stage.SERVERS:
            return not rules.other_nodes_for(pod, self._nodes)
        return False

    @cached_property
    def _nodes(self) -> list[Document]:
        return self._session.kubernetes.find(NODE)

    def problems(self, pods: Sequence[Document]) -> list[Problem]:
        allows_ownerless = self._session.cluster.allows("ownerless_pods")
        return list(rules.eviction_problems(pods, self._session.kubernetes.find(BUDGET), allows_ownerless))

    def forecast(self, pods: Sequence[Document]) -> Iterator[str]:
        budgets = self._session.kubernetes.find(BUDGET)
        free = (pod for pod in pods if place_of(self._session, pod) != "last" and not self._hold_on(pod))
        yield from filter(None, (rules.budget_blocker(pod, budgets) for pod in free))
        yield from (blocker for terms in self._terms for blocker in terms.forecast)

    def advance(self, until: Stage = Stage.LAST) -> list[str]:
        """Evict the first stage that still has pods. Return what has to happen before the stage `until` is over."""
        pods = self.pods()
        stage, due = next(iter(self.order.groups(self.leaving(pods)).items()), (Stage.LAST, []))
        if stage > until:
            return []
        if stage is Stage.LAST and (held := [blocker for terms in self._terms for blocker in terms.blockers(due)]):
            return held
        if stage > Stage.CLIENTS and (attached := list(detach_blockers(self._session.kubernetes, [self._name], pods))):
            return attached
        holds = [self._hold_on(pod) for pod in due]
        free = [pod for pod, hold in zip(due, holds, strict=True) if not hold]
        return [*filter(None, holds), *self._evict_all(free)]

    def _hold_on(self, pod: Document) -> str | None:
        return next(filter(None, (terms.holds(pod) for terms in self._terms)), None)

    def _evict_all(self, pods: Sequence[Document]) -> list[str]:
        if not pods:
            return []
        if problems := self.problems(pods):
            return [f"{problem.subject}: {problem.cause}" for problem in problems]
        running = {full_name(pod): pod for pod in pods if not rules.is_terminating(pod)}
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


def await_return(session: Session, node: Node, name: str) -> None:
    def unready() -> str | None:
        # The machine may have been rebooted or switched off a moment ago, which Kubernetes has yet to notice.
        registered = session.kubernetes.get(NODE, name)
        return (
            node_blocker(name, registered)
            or stale_node_blocker(session, node, registered)
            or stale_pod_blocker(session, node, name)
        )

    finish_removal = f"Run {command('remove', node.name)}, then {command('site')}."

    def half_removed() -> str | None:
        if lost := _lost_to_removal(session, node, name):
            cause = f"{lost}, so its removal has gone too far to be undone"
            raise Refusal(Problem("the machine", cause, finish_removal, (node.name,)))
        # A Node stays Ready for up to a minute after its machine's wipe has begun.
        return unready() or unready_blocker(session.talos, node.address)

    if (entry := session.records.entry(node.name)) and entry.operation == "remove":
        look, left = half_removed, f"It stays out of service, and may have been wiped already. {finish_removal}"
    else:
        look, left = unready, f"The node stays cordoned and out of service. Run {command('resume', node.name)}."
    session.wait(f"{node.name} to be Ready", look, left=left)


def _lost_to_removal(session: Session, node: Node, name: str) -> str | None:
    if session.kubernetes.get(NODE, name) is None:
        return "its Node is deleted"
    if probe(session, node).access is Access.MAINTENANCE:
        return "it is wiped"
    if node.is_controlplane and not member_of(session.talos, read_etcd(session), node, name, (), answers=True):
        return "it has left etcd"
    return None


def stop_pods(session: Session, find: Callable[[], list[Document]]) -> list[str]:
    """Delete the pods without eviction, and return those still stopping. A pod on a dead node would never stop."""
    kubernetes, dead = session.kubernetes, dead_nodes(session.kubernetes)
    pods = {full_name(pod): pod for pod in find() if not is_finished(pod) and dig(pod, "spec", "nodeName") not in dead}
    running = [
        (pod["metadata"]["name"], pod["metadata"]["namespace"]) for pod in pods.values() if not is_terminating(pod)
    ]
    in_parallel(lambda place: kubernetes.delete(POD, *place), running)
    return [f"pod {name} is stopping" for name in pods]
