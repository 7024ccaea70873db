"""Removing a node from Longhorn, once its Kubernetes Node is gone."""

from ..._base.errors import refuse_if_any
from ..._cluster.session import Session
from .api import kind, read_longhorn, set_flags
from .gates import situation_in
from .verdicts import wipe_problems


def forget_node(session: Session, name: str) -> bool:
    """Longhorn keeps a node for as long as a replica names it, and a replacement could not use the old disk entry."""
    longhorn = read_longhorn(session.kubernetes)
    if longhorn is None or name not in longhorn.nodes:
        return False
    if session.check_mode:
        return True
    refuse_if_any(problem.on(name) for problem in wipe_problems(situation_in(session, longhorn, name)))
    set_flags(session, name, {"allowScheduling": False})

    def delete() -> str | None:
        current = read_longhorn(session.kubernetes)
        if current is None or name not in current.nodes:
            return None
        refuse_if_any(problem.on(name) for problem in wipe_problems(situation_in(session, current, name)))
        for volume in current.volumes_on(name):
            for replica in volume.replicas_on(name):
                session.kubernetes.delete(kind("replicas"), replica.name, replica.namespace)
        session.kubernetes.delete(kind("nodes"), name, current.nodes[name].namespace)
        return "it is being deleted"

    session.wait(f"Longhorn to let go of {name}", delete, left="Longhorn still lists the node. Run again.")
    return True
