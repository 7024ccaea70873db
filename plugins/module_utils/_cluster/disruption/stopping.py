"""Ending pods past their budgets, which none can keep when the whole cluster goes off."""

from collections.abc import Callable

from ..._base.parallel import in_parallel
from ..._base.yaml_text import Document, dig
from ..._clients.kubernetes import POD
from ..record.service import dead_nodes
from ..session import Session
from .drain_rules import full_name, is_finished, is_terminating


def stop_pods(session: Session, find: Callable[[], list[Document]]) -> list[str]:
    """One round of a wait. Each pod gets its own time to end, and one on a dead node never would."""
    kubernetes, dead = session.kubernetes, dead_nodes(session.kubernetes)
    pods = {full_name(pod): pod for pod in find() if not is_finished(pod) and dig(pod, "spec", "nodeName") not in dead}
    running = [
        (pod["metadata"]["name"], pod["metadata"]["namespace"]) for pod in pods.values() if not is_terminating(pod)
    ]
    in_parallel(lambda place: kubernetes.delete(POD, *place), running)
    return [f"pod {name} is stopping" for name in pods]
