"""The order in which pods stop, so that whatever serves a volume is still there to unmount and detach it.

The order is read from the pods that are left, so a run that was killed finds its place again.
"""

from collections.abc import Collection, Iterator, Sequence
from enum import IntEnum, auto
from functools import cached_property

from ..._base.yaml_text import Document, dig
from ..._clients.kubernetes import Kind, Kubernetes
from ..._contracts.guard import PodPlace
from ..machines.local_data import PERSISTENT_VOLUME
from ..session import Session
from .drain_rules import claims_of, controller_of, is_finished, mounts_without_claim

ATTACHMENT = Kind("storage.k8s.io/v1", "volumeattachments")
CLAIM = Kind("v1", "persistentvolumeclaims")


class Stage(IntEnum):
    # Pods with a volume that another pod may serve.
    CLIENTS = auto()
    # Storage servers that have such a volume themselves, such as an NFS server on Longhorn.
    SERVERS = auto()
    # Pods whose volumes are all local. They may be part of a storage system, as Mayastor's etcd is.
    LOCAL = auto()
    # Pods without claims. Among them are CSI attachers, Ceph's daemons, operators and CoreDNS.
    OTHERS = auto()
    # The pods that a guard places last.
    LAST = auto()


class StopOrder:
    def __init__(self, session: Session) -> None:
        self._session = session

    def groups(self, pods: Sequence[Document]) -> dict[Stage, list[Document]]:
        """Return the stages that have pods, in their order."""
        stages = {pod["metadata"]["uid"]: self.stage_of(pod) for pod in pods}
        # KubeVirt keeps the pod of a hot-plugged volume until the pod that owns it has left.
        for pod in pods:
            if (owner := controller_of(pod).get("uid")) in stages:
                stages[owner] = min(stages[owner], stages[pod["metadata"]["uid"]])
        return {
            stage: [pod for pod in pods if stages[pod["metadata"]["uid"]] is stage]
            for stage in sorted(set(stages.values()))
        }

    def stage_of(self, pod: Document) -> Stage:
        if place_of(self._session, pod) == "last":
            return Stage.LAST
        claims = claims_of(pod)
        if mounts_without_claim(pod) or any(claim not in self._local_claims for claim in claims):
            is_server = self.is_named_server(pod) or has_server_label(self._session, pod)
            return Stage.SERVERS if is_server else Stage.CLIENTS
        return Stage.LOCAL if claims else Stage.OTHERS

    def is_named_server(self, pod: Document) -> bool:
        return any(server.selects(pod) for server in self._session.settings.storage_servers)

    @cached_property
    def _local_claims(self) -> set[tuple[str, str]]:
        kubernetes = self._session.kubernetes
        attached = {_volume_of(each) for each in kubernetes.find(ATTACHMENT)}
        volumes = (volume for page in kubernetes.pages(PERSISTENT_VOLUME) for volume in page)
        bound = (volume for volume in volumes if dig(volume, "status", "phase") == "Bound")
        references = (volume["spec"]["claimRef"] for volume in bound if is_local(volume, attached))
        return {(each["namespace"], each["name"]) for each in references}


def is_local(volume: Document, attached: Collection[str]) -> bool:
    """A CSI driver for a node's own disks ties its volumes to that node, and attaches none."""
    spec = volume["spec"]
    if "local" in spec or "hostPath" in spec:
        return True
    return "csi" in spec and "nodeAffinity" in spec and volume["metadata"]["name"] not in attached


def place_of(session: Session, pod: Document) -> PodPlace:
    return next((place for guard in session.guards if (place := guard.place_of(pod))), None)


def server_labels(session: Session) -> list[str]:
    return [guard.server_label for guard in session.guards if guard.server_label]


def has_server_label(session: Session, pod: Document) -> bool:
    return any(label in dig(pod, "metadata", "labels", default={}) for label in server_labels(session))


def detach_blockers(kubernetes: Kubernetes, nodes: Collection[str], pods: Sequence[Document]) -> Iterator[str]:
    """Yield the volumes that are still attached to one of the nodes, although none of the pods uses them there."""
    attachments = [each for each in kubernetes.find(ATTACHMENT) if each["spec"]["nodeName"] in nodes]
    holders = {each["spec"]["nodeName"] for each in attachments}
    needed = set()
    for pod in pods:
        if (node := dig(pod, "spec", "nodeName")) in holders and not is_finished(pod):
            claims = (kubernetes.get(CLAIM, name, namespace) for namespace, name in claims_of(pod))
            needed |= {(node, dig(claim, "spec", "volumeName")) for claim in claims}
    for each in attachments:
        if (each["spec"]["nodeName"], _volume_of(each)) not in needed:
            yield f"volume {_volume_of(each)} is still attached"


def _volume_of(attachment: Document) -> str:
    return str(dig(attachment, "spec", "source", "persistentVolumeName", default=attachment["metadata"]["name"]))
