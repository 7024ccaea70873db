"""The user's own conditions, from `talos_gates`."""

from collections.abc import Iterator
from functools import partial

from .._base.errors import Problem
from .._base.expressions import failure_of
from .._base.references import Reference
from .._base.waiting import blocker_of
from .._clients.kubernetes import Kubernetes
from .._cluster.outage.drain import CORDON
from .._cluster.outage.judging import wait_at_gate
from .._cluster.record.service import is_dead, saved
from .._cluster.session import Session
from .._contracts.guard import Guard, Outage
from .._inventory.variables.guards import Gate


class GatesGuard(Guard):
    def __init__(self, session: Session) -> None:
        self._session, self._gates = session, session.settings.gates

    def objections(self, outage: Outage) -> Iterator[Problem]:
        for gate in self._gates if outage.nodes else ():
            if not self._session.kubernetes.serves(gate.api_version, gate.kind):
                cause = f"the API does not serve {gate.kind} as {gate.api_version}"
                yield Problem(f"gate {gate.name}", cause, "Correct it in talos_gates.")

    def admit(self, outage: Outage) -> None:
        session, node = self._session, outage.node
        if not self._gates or not outage.name:
            return
        # What a drained or dead node lacks, such as its OSDs, may be just what a gate asks for.
        if saved(session.records, node.name, CORDON) is None and not is_dead(session.kubernetes, outage.name):
            timeout = max(gate.timeout or session.settings.wait_timeout for gate in self._gates)
            wait_at_gate(session, node, f"the gates before {node.name}", self._closed, timeout)

    clear = admit

    def _closed(self) -> Iterator[str]:
        for gate in self._gates:
            if blocker := blocker_of(partial(_blockers, self._session.kubernetes, gate)):
                yield f"gate {gate.name}: {blocker}"


def _blockers(kubernetes: Kubernetes, gate: Gate) -> Iterator[str]:
    kind, _, is_namespaced = kubernetes.locate(Reference(gate.api_version, gate.kind, "", "").stub)
    found = kubernetes.find(kind, gate.namespace if is_namespaced else None, labels=gate.selector or "")
    if not found and not gate.may_be_empty:
        yield f"no {gate.kind} matches"
    for each in found:
        # The items of a list of a built-in kind lack these.
        if failure := failure_of(gate.that, {"apiVersion": gate.api_version, "kind": gate.kind, **each}):
            place = "/".join(filter(None, map(each["metadata"].get, ("namespace", "name"))))
            yield f"for {gate.kind} {place}, {failure}"
