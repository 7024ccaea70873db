"""The end of a rename: the old Node, which was emptied and drained, leaves as that of a removed machine does."""

from ..._clients.kubernetes import NODE
from ..._model.cluster import Node
from ..._model.errors import Problem
from ..._model.machine import Machine
from ..identity import record_identities
from ..session import Session
from ..storage.forget import forget_node
from ..storage.service import node_name


def retire_old_name(session: Session, node: Node, machine: Machine) -> bool:
    """The record goes last, so that a rerun still knows the old name."""
    old = node_name(session, node)
    if machine.node_name in (None, old):
        return False
    session.before_write()
    session.kubernetes.delete(NODE, old)
    forget_node(session, old)
    record_identities(session, {node: machine})
    if node.settings.storage_preset:
        cause = f"it is {machine.node_name} now, and its disk is not registered under that name"
        session.warn(Problem(f"Node {old}", cause, "Run site.yml.", (node.name,)))
    return True
