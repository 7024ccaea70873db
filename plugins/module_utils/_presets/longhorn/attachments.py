"""Volumes that a drained node has not let go of yet."""

from collections.abc import Iterator, Sequence

from ..._base.yaml_text import Document, dig
from ..._clients.kubernetes import POD, Kind
from ..._cluster.outage.drain_rules import claims_of, full_name, is_finished
from ..._cluster.session import Session
from .api import read_longhorn
from .observed import Volume

ATTACHMENT = Kind("storage.k8s.io/v1", "volumeattachments")
CLAIM = Kind("v1", "persistentvolumeclaims")


def attachment_blockers(
    session: Session, name: str, pods: Sequence[Document], kept_volumes: Sequence[str]
) -> Iterator[str]:
    """`pods` are those that stay on the node. A kept volume goes down with the node, so it may be attached nowhere."""
    longhorn = read_longhorn(session)
    volumes = longhorn.volumes if longhorn else ()
    for volume in volumes:
        if volume.attached_to == name:
            yield f"{volume} is still attached"
        elif volume.name in kept_volumes:
            yield from _users_elsewhere(session, volume)

    claims = {claim for pod in pods if not is_finished(pod) for claim in claims_of(pod)}
    accounted_for = {dig(session.kubernetes.get(CLAIM, claim, space), "spec", "volumeName") for space, claim in claims}
    accounted_for |= {volume.name for volume in volumes if volume.attached_to == name}
    for attachment in session.kubernetes.find(ATTACHMENT):
        source = dig(attachment, "spec", "source", "persistentVolumeName", default=attachment["metadata"]["name"])
        if attachment["spec"]["nodeName"] == name and source not in accounted_for:
            yield f"volume {source} is still attached"


def _users_elsewhere(session: Session, volume: Volume) -> Iterator[str]:
    """A pod that found another node is about to attach the volume again."""
    pods = session.kubernetes.find(POD, volume.claim[0]) if all(volume.claim) else []
    placed = (pod for pod in pods if dig(pod, "spec", "nodeName") and not is_finished(pod))
    if users := [full_name(pod) for pod in placed if volume.claim in claims_of(pod)]:
        yield f"{volume} has its last replica here, and pod {users[0]} uses it (stop that workload)"
    elif not volume.is_detached:
        yield f"{volume} has its last replica here, and is still attached"
