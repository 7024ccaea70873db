"""Cordoning a node and evicting its pods, within their budgets."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from ..._base.errors import DeadlineExpired, Problem, Refusal, TalosError, refuse_if_any
from ..._base.parallel import in_parallel
from ..._base.yaml_text import Document, dig
from ..._clients.kubernetes import POD, ApiError, Kind
from ..._contracts.guard import Disruption, DrainTerms, Limit, PodPlace
from ..._inventory.cluster import Node
from ..record import maintenance as turns
from ..record.service import DISK, GATE_LOCK, POWER, claim, is_cordoned, is_dead, node_name, release, saved, set_cordon
from ..session import Session
from . import drain_rules as rules
from .coming_back import await_return
from .drain_rules import full_name

BUDGET = Kind("policy/v1", "poddisruptionbudgets")
ATTACHMENT = Kind("storage.k8s.io/v1", "volumeattachments")

CLAIM = Kind("v1", "persistentvolumeclaims")
CORDON = "cordon"


@dataclass
class Drain:
    changed: bool = False
    evicted: list[str] = field(default_factory=list)
    # In check mode, what the drain would wait for.
    blockers: list[str] = field(default_factory=list)


def read_budgets(session: Session) -> list[Limit]:
    budgets = session.kubernetes.find(BUDGET)
    pods = session.kubernetes.find(POD) if budgets else []
    return rules.count_budgets((pod for pod in pods if _place_of(session, pod) != "last"), budgets)


def pod_problems(session: Session, names: Mapping[Node, str]) -> Iterator[Problem]:
    """What `drain` would refuse at once for the pods of these nodes."""
    for node, name in names.items():
        eviction = _Eviction(session, name, session.kubernetes.now(), [])
        if not is_dead(session.kubernetes, name):
            yield from (problem.on(node.name) for problem in eviction.problems(eviction.leaving(eviction.pods())))


def drain(session: Session, node: Node, reason: str, allow_dead: bool = False, label: str = "") -> Drain:
    name = node_name(session.records, node)
    with session.exclusive(GATE_LOCK):
        terms = [guard.drain_terms(Disruption({node: name}, reason)) for guard in session.guards]
        earlier = saved(session.records, node.name, CORDON)
        since = datetime.fromisoformat(earlier["since"]) if earlier else session.kubernetes.now().replace(microsecond=0)
        eviction = _Eviction(session, name, since, terms)
        pods = eviction.leaving(eviction.pods())
        is_abandoned = is_dead(session.kubernetes, name)
        if is_abandoned and pods and not (allow_dead or session.cluster.allows("downtime")):
            remedy = "Bring it back, or add downtime to talos_allow to cordon it and leave its pods."
            raise Refusal(
                Problem(f"Node {name}", "it is not Ready, so its pods cannot be stopped", remedy).on(node.name)
            )
        pods = [] if is_abandoned else pods
        refuse_if_any(problem.on(node.name) for problem in eviction.problems(pods))
        if session.check_mode:
            blockers = [] if is_abandoned else list(eviction.forecast(pods))
            return Drain(earlier is None or bool(pods), list(map(full_name, pods)), blockers)
        cordon = {"unschedulable": is_cordoned(session.kubernetes, name), "since": since.isoformat()}
        changes = [claim(session, node, reason, CORDON, cordon, label), set_cordon(session.kubernetes, name, True)]
    if not is_abandoned:
        _await_drain(session, node, eviction, undo=earlier is None)
    return Drain(any(changes) or bool(eviction.evicted), eviction.evicted)


def uncordon(session: Session, node: Node, wait: bool = True) -> bool:
    """A cordon that was there before ours stays."""
    name, earlier = node_name(session.records, node), saved(session.records, node.name, CORDON)
    if earlier is None or session.check_mode:
        return earlier is not None or (wait and _give_up_errands(session, node))
    if wait and (saved(session.records, node.name, turns.KEY) or {}).get("renames"):
        raise Refusal(
            Problem(f"Node {name}", "a run stopped while it was being renamed", "Run upgrade.yml.", (node.name,))
        )
    if wait:
        await_return(session, node, name)
    if not earlier["unschedulable"]:
        set_cordon(session.kubernetes, name, False)
    if wait:
        _give_up_errands(session, node)
    return release(session.records, node.name, CORDON)


def _give_up_errands(session: Session, node: Node) -> bool:
    """Whoever puts a node back by hand has no more use for startup.yml, or for a new disk."""
    keys = [key for key in (POWER, DISK) if saved(session.records, node.name, key) is not None]
    for key in () if session.check_mode else keys:
        release(session.records, node.name, key)
    return bool(keys)


def _place_of(session: Session, pod: Document) -> PodPlace:
    return next((place for guard in session.guards if (place := guard.place_of(pod))), None)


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
    def __init__(self, session: Session, name: str, since: datetime, terms: Sequence[DrainTerms]) -> None:
        self._session = session
        self._name = name
        self._since = since
        self._terms = terms
        self.evicted: list[str] = []

    def pods(self) -> list[Document]:
        return self._session.kubernetes.find(POD, fields=f"spec.nodeName={self._name}")

    def leaving(self, pods: Sequence[Document]) -> list[Document]:
        movable = (pod for pod in pods if rules.must_leave(pod, self._since, _place_of(self._session, pod)))
        return [pod for pod in movable if not any(terms.spares(pod) for terms in self._terms)]

    def problems(self, pods: Sequence[Document]) -> list[Problem]:
        allows_ownerless = self._session.cluster.allows("ownerless_pods")
        return list(rules.eviction_problems(pods, self._session.kubernetes.find(BUDGET), allows_ownerless))

    def forecast(self, pods: Sequence[Document]) -> Iterator[str]:
        budgets = self._session.kubernetes.find(BUDGET)
        free = (pod for pod in self._workloads(pods) if not self._hold_on(pod))
        yield from filter(None, (rules.budget_blocker(pod, budgets) for pod in free))
        yield from (blocker for terms in self._terms for blocker in terms.forecast)

    def advance(self) -> list[str]:
        pods = self.pods()
        leaving = self.leaving(pods)
        if workloads := self._workloads(leaving):
            holds = [self._hold_on(pod) for pod in workloads]
            free = [pod for pod, hold in zip(workloads, holds, strict=True) if not hold]
            return [*filter(None, holds), *self._evict_all(free)]
        held = [blocker for terms in self._terms for blocker in terms.blockers(leaving)]
        return held or list(self._attachments(pods)) or self._evict_all(leaving)

    def _workloads(self, pods: Sequence[Document]) -> list[Document]:
        return [pod for pod in pods if _place_of(self._session, pod) != "last"]

    def _hold_on(self, pod: Document) -> str | None:
        return next(filter(None, (terms.holds(pod) for terms in self._terms)), None)

    def _attachments(self, staying: Sequence[Document]) -> Iterator[str]:
        """The volumes that the node has not let go of, although no pod there needs them."""
        kubernetes = self._session.kubernetes
        claims = {claim for pod in staying if not rules.is_finished(pod) for claim in rules.claims_of(pod)}
        needed = {dig(kubernetes.get(CLAIM, claim, namespace), "spec", "volumeName") for namespace, claim in claims}
        for attachment in kubernetes.find(ATTACHMENT):
            source = dig(attachment, "spec", "source", "persistentVolumeName", default=attachment["metadata"]["name"])
            if attachment["spec"]["nodeName"] == self._name and source not in needed:
                yield f"volume {source} is still attached"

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
