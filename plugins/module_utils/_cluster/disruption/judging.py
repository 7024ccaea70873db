"""The base of a guard that changes nothing: it answers every question from one judgement of what it reads."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace

from ..._base.commands import command
from ..._base.errors import DeadlineExpired, Problem, Unreadable, refuse_if_any
from ..._base.waiting import Blockers, blocker_of
from ..._clients.kubernetes import CRD
from ..._contracts.guard import Disruption, DrainTerms, Guard
from ..._inventory.cluster import Node
from ..record.maintenance import MAINTENANCE, maintenance_of
from ..record.service import cordoned_nodes, is_cordoned, names_out_of_service, node_name
from ..session import Session


@dataclass(frozen=True)
class Question:
    """May this Node stop?"""

    name: str
    for_good: bool = False
    allows_downtime: bool = False
    # Other Nodes that are out of service or go with it, and those of them that no rollout will bring back.
    away: Collection[str] = ()
    staying_away: Collection[str] = ()
    # All Nodes that are cordoned, and those of them that the collection will not uncordon.
    cordoned: Collection[str] = ()
    cordoned_by_hand: Collection[str] = ()
    # Whether the collection will bring the Node back into service.
    returns: bool = False

    def out_of_service_finding(self, subject: str, what: str, node: str) -> "Finding":
        problem = Problem(subject, f"{what} is on {node}, which is out of service")
        if node not in self.staying_away:
            return Finding(problem)
        remedy = f"Take one out at a time; {command('resume', node)} brings it back."
        return Finding(replace(problem, remedy=remedy), True)


@dataclass(frozen=True)
class Finding:
    problem: Problem
    # Waiting would not fix it.
    is_lasting: bool = False


def wait_at_gate(session: Session, node: Node, what: str, look: Callable[[], Blockers], timeout: float = 0) -> None:
    """A gate only reads, so it also runs in check mode. There it warns instead of waiting."""
    if not session.check_mode:
        session.wait(what, look, timeout=timeout, left=f"{node.name} stays up.")
    elif blocker := blocker_of(look):
        session.warn(Problem("the run would wait", blocker, hosts=(node.name,)))


class JudgingGuard(Guard, ABC):
    system: str
    # The CRD by which it is found.
    definition: str

    def __init__(self, session: Session) -> None:
        self._session = session

    @abstractmethod
    def judge(self, question: Question) -> Iterable[Finding]: ...

    def recovery_blockers(self, name: str) -> Iterable[str]:
        """Say what the system still lacks on a Node that is back and takes pods."""
        return ()

    def is_present(self) -> bool:
        return self._session.kubernetes.get(CRD, self.definition) is not None

    def problems_with(self, disruption: Disruption) -> list[Problem]:
        try:
            return [
                finding.problem.on(node.name)
                for node, question in self._questions(disruption)
                for finding in self.judge(question)
                if finding.is_lasting
            ]
        except Unreadable as error:
            return [Problem(self.system, f"it cannot be read: {error}", "Run again when it answers.")]

    def admit(self, disruption: Disruption) -> None:
        # A kubelet's restart stops no pod, and a drain for it passes the gate by itself.
        if disruption.reason != "kubelet":
            self.clear(disruption)

    def drain_terms(self, disruption: Disruption) -> DrainTerms:
        self.clear(disruption)
        return DrainTerms()

    def clear(self, disruption: Disruption) -> None:
        def blockers() -> list[str]:
            found = [each for _, question in self._questions(disruption) for each in self.judge(question)]
            refuse_if_any(each.problem.on(disruption.node.name) for each in found if each.is_lasting)
            return [str(each.problem).rstrip(".") for each in found]

        wait_at_gate(self._session, disruption.node, f"{self.system} to do without {disruption.node.name}", blockers)

    def health_blockers(self, disruption: Disruption) -> Iterable[str]:
        is_moot = disruption.reason == "kubelet" or is_cordoned(self._session.kubernetes, disruption.name)
        return () if is_moot else self.recovery_blockers(disruption.name)

    def restore(self, node: Node, wait: bool) -> bool:
        session = self._session
        if wait:
            disruption = Disruption({node: node_name(session.records, node)}, "resume")
            try:
                session.wait(f"{self.system} on {node.name}", lambda: self.health_blockers(disruption))
            except DeadlineExpired as error:
                # There is nothing to undo, and the next node's gate holds it back.
                session.warn(Problem(self.system, str(error), hosts=(node.name,)))
        return False

    def losses(self, disruption: Disruption) -> list[Problem]:
        return self.problems_with(disruption)

    def _questions(self, disruption: Disruption) -> Iterator[tuple[Node, Question]]:
        if not self.is_present():
            return
        session, entries = self._session, self._session.records.entries().values()
        returning = {entry.node_name for entry in entries if maintenance_of(entry)}
        together = set(disruption.nodes.values()) if disruption.is_together else set()
        out, downtime = names_out_of_service(session.records) | together, session.cluster.allows("downtime")
        cordoned = cordoned_nodes(session.kubernetes)
        by_hand = cordoned - {entry.node_name for entry in entries if entry.journal.keys() - {MAINTENANCE}}
        for node, name in disruption.nodes.items():
            if name:
                away = out - {name}
                others = away, away - returning, cordoned, by_hand
                yield node, Question(name, node in disruption.for_good, downtime, *others, disruption.is_rolling)
