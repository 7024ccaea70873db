"""The user's own conditions, from `talos_gates`."""

import json
from collections.abc import Iterator
from functools import partial
from http import HTTPStatus

from .._base.errors import Problem, certain
from .._base.expressions import failure_of
from .._base.references import Reference
from .._base.waiting import blocker_of
from .._base.yaml_text import dig
from .._clients.kubernetes import ApiError, Kubernetes
from .._cluster.disruption.drain import CORDON
from .._cluster.disruption.judging import wait_at_gate
from .._cluster.record.service import is_dead, saved
from .._cluster.session import Session
from .._contracts.finding import Finding, Layer
from .._contracts.guard import Disruption, Guard
from .._inventory.variables.guards import Gate


class GatesGuard(Guard):
    system = "talos_gates"

    def __init__(self, session: Session) -> None:
        self._session, self._gates = session, session.settings.gates

    @property
    def _timeout(self) -> float:
        return max(gate.timeout or self._session.settings.wait_timeout for gate in self._gates)

    def findings(self) -> Iterator[Finding]:
        """These are warnings, since a gate may also be closed in normal work, as during a backup."""
        for gate in self._gates:
            try:
                blockers = tuple(_blockers(self._session.kubernetes, gate))
            except ApiError as error:
                if error.status == HTTPStatus.FORBIDDEN:
                    raise
                blockers = (str(error),)
            if blockers:
                cause = f"gate {gate.name} is closed, so no node's maintenance can begin"
                remedy = "Repair what it watches, or correct it in talos_gates."
                yield Finding(
                    "gate-closed", Layer.WORKLOADS, (), cause, blockers, remedy, is_warning=True, timeout=self._timeout
                )

    def problems_with(self, disruption: Disruption) -> Iterator[Problem]:
        if not disruption.nodes:
            return
        for gate in self._gates:
            if gate.path:
                yield from _path_problems(self._session.kubernetes, gate)
            elif not self._session.kubernetes.serves(certain(gate.api_version), certain(gate.kind)):
                cause = f"the API does not serve {gate.kind} as {gate.api_version}"
                yield Problem(f"gate {gate.name}", cause, "Correct it in talos_gates.")

    def admit(self, disruption: Disruption) -> None:
        session, node = self._session, disruption.node
        if not self._gates or not disruption.name:
            return
        # What a drained or dead node lacks, such as its OSDs, may be just what a gate asks for.
        if saved(session.records, node.name, CORDON) is None and not is_dead(session.kubernetes, disruption.name):
            wait_at_gate(session, node, f"the gates before {node.name}", self._closed, self._timeout)

    clear = admit

    def _closed(self) -> Iterator[str]:
        for gate in self._gates:
            if blocker := blocker_of(partial(_blockers, self._session.kubernetes, gate)):
                yield f"gate {gate.name}: {blocker}"


def _path_problems(kubernetes: Kubernetes, gate: Gate) -> Iterator[Problem]:
    """Any other error may pass, as when the Service's pod is moving, so the gate waits for that."""
    try:
        kubernetes.text(certain(gate.path))
    except ApiError as error:
        if error.status == HTTPStatus.NOT_FOUND:
            yield Problem(f"gate {gate.name}", str(error), "Correct its path in talos_gates.")


def _blockers(kubernetes: Kubernetes, gate: Gate) -> Iterator[str]:
    return _path_blockers(kubernetes, gate) if gate.path else _object_blockers(kubernetes, gate)


def _path_blockers(kubernetes: Kubernetes, gate: Gate) -> Iterator[str]:
    """Each item of a list is a match. Any other answer is one match."""
    try:
        answer = json.loads(kubernetes.text(certain(gate.path)))
    except ValueError:
        yield "its path does not return JSON"
        return
    if not isinstance(answer, list):
        if failure := failure_of(gate.that, answer):
            yield failure
        return
    if not answer and not gate.may_be_empty:
        yield "its path returns an empty list"
    for number, item in enumerate(answer, 1):
        if failure := failure_of(gate.that, item):
            yield f"for {dig(item, 'name') or f'item {number}'}, {failure}"


def _object_blockers(kubernetes: Kubernetes, gate: Gate) -> Iterator[str]:
    reference = Reference(certain(gate.api_version), certain(gate.kind), "", "")
    kind, _, is_namespaced = kubernetes.locate(reference.stub)
    found = kubernetes.find(kind, gate.namespace if is_namespaced else None, labels=gate.selector or "")
    if not found and not gate.may_be_empty:
        yield f"no {gate.kind} matches"
    for each in found:
        # The items of a list of a built-in kind lack these.
        if failure := failure_of(gate.that, {"apiVersion": gate.api_version, "kind": gate.kind, **each}):
            place = "/".join(filter(None, map(each["metadata"].get, ("namespace", "name"))))
            yield f"for {gate.kind} {place}, {failure}"
