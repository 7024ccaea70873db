"""Longhorn's say in stopping a node."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import TypeVar

from ..._base.commands import again, command
from ..._base.errors import Problem, refuse_if_any
from ..._base.yaml_text import Document, dig
from ..._clients.kubernetes import NODE, POD, Kubernetes
from ..._cluster.disruption.drain_rules import claims_of, full_name, has_nowhere_to_go, is_finished, is_terminating
from ..._cluster.record.maintenance import in_maintenance
from ..._cluster.record.service import GATE_LOCK, is_dead, read_record, saved_by_any
from ..._cluster.session import Session
from ..._contracts.finding import Finding
from ..._contracts.guard import Corrections, Disruption, DrainTerms, Guard, Limit, PendingRestore, PodPlace
from ..._contracts.plan import Step
from ..._inventory.cluster import Node
from . import health
from . import quiesce as power
from .api import read_longhorn
from .daemon_sets import daemon_set_users, is_shared, undetachable_problems
from .evacuate import FLAGS, LAST_REPLICAS, Evacuation, evacuation_problems, restore, stop_moving_last_replicas
from .gates import forget_node, last_replicas, moving_step, pass_gate, problems_now
from .observed import DRAIN_POLICY, Longhorn, Volume
from .restoring.corrections import correct_snapshot
from .restoring.release import after_restore
from .verdicts import Situation, Verdict, judge_disruption, stop_problems, unmoved_problems, wipe_problems

Answer = TypeVar("Answer")
PLACES: dict[str, PodPlace] = {
    # They serve the volumes of the other pods, and may have no budget.
    "instance-manager": "last",
    "backing-image-manager": "bound",
}
SIDECARS = ("csi-attacher", "csi-provisioner")


class LonghornGuard(Guard):
    key, system = FLAGS, "Longhorn"

    def __init__(self, session: Session) -> None:
        self._session = session

    def findings(self) -> list[Finding]:
        return self._ask(health.findings)

    def leftovers(self) -> Iterator[Problem]:
        if saved_by_any(self._session.records, LAST_REPLICAS):
            cause = f"a run has borrowed its setting {DRAIN_POLICY}, so last replicas leave every cordoned node"
            yield Problem("Longhorn", cause, f"If that run has ended, run {command('site')} to give it back.")

    def tidy(self) -> None:
        # A move that is under way holds this lock.
        with self._session.exclusive(GATE_LOCK):
            for host, entry in self._session.records.entries().items():
                if LAST_REPLICAS in entry.journal:
                    stop_moving_last_replicas(self._session, host, entry.node_name)

    def limits(self) -> Iterator[Limit]:
        longhorn = read_longhorn(self._session.kubernetes)
        for name, holders in (longhorn.holders() if longhorn else {}).items():
            yield Limit.of_volume(name, holders)

    def problems_with(self, disruption: Disruption) -> list[Problem]:
        # While a node is out, the volumes cannot be judged for the others. Each is judged again as it begins.
        if not disruption.nodes or (disruption.is_rolling and in_maintenance(read_record(self._session))):
            return []
        return evacuation_problems(self._session, disruption)

    def prepare(self, disruption: Disruption) -> list[Step]:
        return Evacuation(self._session, disruption).steps

    def place_of(self, pod: Document) -> PodPlace:
        return PLACES.get(dig(pod, "metadata", "labels", "longhorn.io/component"))

    def drain_terms(self, disruption: Disruption) -> DrainTerms:
        session, node, name = self._session, disruption.node, disruption.name
        is_assumed_empty = session.assumes_done(moving_step(node))
        longhorn, verdict = pass_gate(session, node, name, (lambda _: Verdict()) if is_assumed_empty else _judge)
        if longhorn is None:
            return DrainTerms()
        volumes, nodes = longhorn.volumes, session.kubernetes.find(NODE)
        users = daemon_set_users(session.kubernetes, name)
        refuse_if_any(problem.on(node.name) for problem in undetachable_problems(verdict.kept, users))
        kept = [volume.name for volume in verdict.kept]
        left = [volume.name for volume in verdict.left_attached]
        left += [volume.name for volume in volumes if volume.claim in users and not is_shared(volume)]

        def spares(pod: Document) -> bool:
            # Longhorn never lifts the budget of an instance manager that holds a last replica or serves a volume.
            if self.place_of(pod) == "last":
                return bool(kept or left)
            # Nor those of its CSI sidecars, while any volume is attached.
            return dig(pod, "metadata", "labels", "app") in SIDECARS and has_nowhere_to_go(pod, nodes)

        return DrainTerms(
            spares=spares,
            blockers=partial(drain_blockers, session, name, kept, left),
            forecast=[
                f"{each} is attached without a pod"
                for each in volumes
                if each.attached_to == name and not each.has_pod and each.name not in left
            ],
        )

    def clear(self, disruption: Disruption) -> None:
        def blockers() -> list[str]:
            return [str(each).rstrip(".") for each in problems_now(self._session, disruption.nodes, stop_problems)]

        host = disruption.node.name
        self._session.wait(f"the volumes to do without {host}", blockers, left=f"{host} stays up.")

    def restore(self, node: Node, wait: bool) -> bool:
        return restore(self._session, node, wait)

    def removal_steps(self, name: str) -> Iterator[str]:
        longhorn = read_longhorn(self._session.kubernetes)
        if longhorn and (volumes := ", ".join(map(str, longhorn.volumes_on(name)))):
            yield f"its replicas of {volumes} {'are given up' if is_dead(self._session.kubernetes, name) else 'move'}"

    def losses(self, disruption: Disruption) -> list[Problem]:
        return problems_now(self._session, disruption.nodes, wipe_problems)

    def forget(self, name: str) -> None:
        self.tidy()
        forget_node(self._session, name)

    def quiesce_problems(self) -> list[Problem]:
        return [] if self._session.cluster.allows("downtime") else self._ask(power.quiesce_problems)

    def quiesce(self) -> None:
        left = f"Run {again('shutdown')}, or {command('startup')} to undo it."
        self._session.wait("Longhorn's volumes to detach", partial(self._ask, power.quiesce_blockers), left=left)

    def resume_blockers(self, names: Mapping[str, datetime | None]) -> list[str]:
        pods = [pod for labels in power.SERVERS for pod in self._session.kubernetes.find(POD, labels=labels)]
        return self._ask(partial(power.resume_blockers, names=names, pods=pods))

    def unrecovered(self) -> list[str]:
        return self._ask(health.unrecovered)

    def correct_snapshot(self, pending: PendingRestore) -> Corrections:
        return correct_snapshot(self._session, pending)

    def after_restore(self) -> list[Problem]:
        return after_restore(self._session)

    def _ask(self, question: Callable[[Longhorn], Iterator[Answer]]) -> list[Answer]:
        longhorn = read_longhorn(self._session.kubernetes)
        return list(question(longhorn)) if longhorn else []


def drain_blockers(
    session: Session, name: str, kept: Collection[str], left: Collection[str], managers: Sequence[Document]
) -> list[str]:
    """Another node may have failed since the gate, and Longhorn does not put back a budget that it has lifted."""
    if attached := list(attachment_blockers(session.kubernetes, name, kept, left)):
        return attached
    volumes = [] if all(map(is_terminating, managers)) else last_replicas(session, name)
    return [f"{volume} now has its last healthy replica here" for volume in volumes]


def _judge(situation: Situation) -> Verdict:
    """A drain ends the node's replicas just as a reboot does, but moves none."""
    verdict = judge_disruption(situation)
    verdict.refusals += unmoved_problems(verdict)
    return verdict


def attachment_blockers(
    kubernetes: Kubernetes, name: str, kept_volumes: Collection[str], left: Collection[str]
) -> Iterator[str]:
    """A kept volume goes down with the node, so it may be attached nowhere."""
    if (longhorn := read_longhorn(kubernetes)) is None:
        return
    for volume in longhorn.volumes:
        if volume.attached_to == name and volume.name not in left:
            yield f"{volume} is still attached"
        elif volume.name in kept_volumes:
            yield from _users_elsewhere(kubernetes, volume)


def _users_elsewhere(kubernetes: Kubernetes, volume: Volume) -> Iterator[str]:
    """A pod that found another node is about to attach the volume again."""
    pods = kubernetes.find(POD, volume.claim[0]) if all(volume.claim) else []
    placed = (pod for pod in pods if dig(pod, "spec", "nodeName") and not is_finished(pod))
    if users := [full_name(pod) for pod in placed if volume.claim in claims_of(pod)]:
        yield f"{volume} has its last replica here, and pod {users[0]} uses it (stop that workload)"
    elif not volume.is_detached:
        yield f"{volume} has its last replica here, and is still attached"
