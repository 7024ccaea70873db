"""Volumes that a drained node has not let go of yet."""

from collections.abc import Collection, Iterator

from ..._base.yaml_text import dig
from ..._clients.kubernetes import POD, Kubernetes
from ..._cluster.outage.drain_rules import claims_of, full_name, is_finished
from .api import read_longhorn
from .observed import Volume


def attachment_blockers(kubernetes: Kubernetes, name: str, kept_volumes: Collection[str]) -> Iterator[str]:
    """A kept volume goes down with the node, so it may be attached nowhere."""
    longhorn = read_longhorn(kubernetes)
    for volume in longhorn.volumes if longhorn else ():
        if volume.attached_to == name:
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
