"""The gates that a node passes before it is drained, stopped, wiped or forgotten. What cannot be read blocks."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from ..._base.errors import Problem, Unreadable, refuse_if_any
from ..._base.workloads import is_ready
from ..._clients.kubernetes import NODE
from ..._cluster.record.service import cordoned_nodes, names_out_of_service
from ..._cluster.session import Session
from ..._inventory.cluster import Node
from .api import delete_replicas, kind, read_longhorn, set_flags, wait_for_longhorn
from .observed import Longhorn, Volume
from .verdicts import Situation, Verdict, wipe_problems


def situation_in(session: Session, longhorn: Longhorn, name: str) -> Situation:
    return next(_situations(session, longhorn, [name]))


def _situations(session: Session, longhorn: Longhorn, names: Sequence[str]) -> Iterator[Situation]:
    out, downtime = names_out_of_service(session.records), session.cluster.allows("downtime")
    registered = session.kubernetes.find(NODE, fields=f"metadata.name={names[0]}" if len(names) == 1 else "")
    ready = {node["metadata"]["name"] for node in registered if is_ready(node)}
    cordoned = cordoned_nodes(session.kubernetes)
    return (Situation(longhorn, name, out - {name}, name not in ready, downtime, cordoned) for name in names)


def problems_now(
    session: Session, nodes: Mapping[Node, str], judge: Callable[[Situation], Iterable[Problem]]
) -> list[Problem]:
    try:
        if (longhorn := read_longhorn(session.kubernetes)) is None:
            return []
        situations = zip(nodes, _situations(session, longhorn, list(nodes.values())), strict=True)
        return [problem.on(node.name) for node, situation in situations for problem in judge(situation)]
    except Unreadable as error:
        problem = Problem("Longhorn", f"its volumes cannot be read: {error}", "Run again when it answers.")
        return [problem.on(*(node.name for node in nodes))]


def last_replicas(session: Session, name: str) -> list[Volume]:
    """Return the volumes that only this node can serve at this moment."""
    if (longhorn := read_longhorn(session.kubernetes)) is None:
        return []
    situation = situation_in(session, longhorn, name)
    return list(filter(situation.holds_last_replica, situation.volumes))


def moving_step(node: Node) -> str:
    """Return the ID of the step that moves a node's replicas."""
    return f"move-replicas-{node.name}"


def pass_gate(
    session: Session, node: Node, name: str, judge: Callable[[Situation], Verdict]
) -> tuple[Longhorn | None, Verdict]:
    """Refuse what cannot be done, and wait for what Longhorn repairs. Hold GATE_LOCK until the node is claimed."""
    seen: Longhorn | None = None
    verdict = Verdict()

    def blockers_in(longhorn: Longhorn) -> list[str]:
        nonlocal seen, verdict
        seen, verdict = longhorn, judge(situation_in(session, longhorn, name))
        refuse_if_any(problem.on(node.name) for problem in verdict.refusals)
        return [f"{problem.subject}: {problem.cause}" for problem in verdict.waits]

    if not session.check_mode:
        wait_for_longhorn(session, f"the volumes of {node.name}", name, blockers_in, left="The node is left as it is.")
    elif longhorn := read_longhorn(session.kubernetes):
        for blocker in blockers_in(longhorn):
            session.warn(Problem("the run would wait", blocker, hosts=(node.name,)))
    return seen, verdict


def forget_node(session: Session, name: str) -> bool:
    """Longhorn keeps a node for as long as a replica names it, and a replacement could not use the old disk entry."""
    longhorn = read_longhorn(session.kubernetes)
    if longhorn is None or name not in longhorn.nodes:
        return False
    refuse_if_any(problem.on(name) for problem in wipe_problems(situation_in(session, longhorn, name)))
    set_flags(session, name, {"allowScheduling": False})

    def delete() -> str | None:
        current = read_longhorn(session.kubernetes)
        if current is None or name not in current.nodes:
            return None
        refuse_if_any(problem.on(name) for problem in wipe_problems(situation_in(session, current, name)))
        delete_replicas(session.kubernetes, (each for volume in current.volumes for each in volume.replicas_on(name)))
        session.kubernetes.delete(kind("nodes"), name, current.nodes[name].namespace)
        return "it is being deleted"

    session.wait(f"Longhorn to let go of {name}", delete, left="Longhorn still lists the node. Run again.")
    return True
