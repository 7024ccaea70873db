"""Telling a current status of a Node or pod from one that is left over from an earlier boot or from a snapshot.

A status stays in etcd until someone replaces it. Kubernetes marks a Node unreachable only after most of a minute, and
that time begins anew when the control plane starts. The checks here ask the machine, so they need no clocks that agree.
"""

from collections.abc import Iterator, Mapping
from functools import partial

from .._base.errors import name_some
from .._base.parallel import in_parallel
from .._base.waiting import blocker_of
from .._base.workloads import condition, is_ready
from .._base.yaml_text import Document, dig
from .._clients.kubernetes import NODE, POD, Kubernetes
from .._clients.talos_api import SHORT_CONTAINER_ID, RpcError
from .._inventory.cluster import Node
from .disruption.drain_rules import full_name, is_finished
from .session import Session


def stale_node_blocker(session: Session, node: Node, registered: Document | None) -> str | None:
    """Block until the Node's status is from the machine's present boot."""
    try:
        boot = session.talos.boot_id(node.address)
    except RpcError as error:
        # Only os:admin may read the boot ID. Credentials with a lesser role have to go by the status alone.
        if error.code == "PermissionDenied":
            return None
        raise
    if dig(registered, "status", "nodeInfo", "bootID") == boot:
        return None
    return f"the kubelet of {node.name} has not reported since the machine booted"


def stale_node_blockers(session: Session, names: Mapping[Node, str]) -> list[str]:
    """`names` has the Node name of each host."""
    registered = {each["metadata"]["name"]: each for each in session.kubernetes.find(NODE)}
    blockers = in_parallel(lambda node: stale_node_blocker(session, node, registered.get(names[node])), names)
    return list(filter(None, blockers.values()))


def heartbeats(kubernetes: Kubernetes) -> dict[str, str | None]:
    """Return when each Node's kubelet last posted its status. A kubelet posts it whenever it starts."""
    nodes = kubernetes.find(NODE)
    return {node["metadata"]["name"]: condition(node, "Ready").get("lastHeartbeatTime") for node in nodes}


def stale_pod_blocker(session: Session, node: Node, name: str) -> str | None:
    """Block while a pod on this Node is shown as Ready with a container that the machine does not run.

    A kubelet reports its pods one by one, and later than its Node.
    """
    pods = session.kubernetes.find(POD, fields=f"spec.nodeName={name}")
    running = session.talos.running_containers(node.address)
    ready = [pod for pod in pods if is_ready(pod) and not is_finished(pod)]
    if stale := [full_name(pod) for pod in ready if not running.issuperset(_running_containers(pod))]:
        return f"the kubelet of {node.name} has not reported on {name_some(stale)}"
    return None


class StalePods:
    """The check of `stale_pod_blocker` for a wait on many nodes.

    A node that has passed is not asked again. Containers end all the time in a large cluster, so there may be no
    moment at which all nodes pass.
    """

    def __init__(self, session: Session, names: Mapping[Node, str]) -> None:
        self._session = session
        self._unverified = dict(names)

    def blockers(self) -> list[str]:
        blockers = in_parallel(self._blocker, self._unverified)
        self._unverified = {node: name for node, name in self._unverified.items() if blockers[node]}
        return list(filter(None, blockers.values()))

    def _blocker(self, node: Node) -> str:
        return blocker_of(partial(stale_pod_blocker, self._session, node, self._unverified[node]))


def _running_containers(pod: Document) -> Iterator[str]:
    for status in dig(pod, "status", "containerStatuses", default=[]):
        if "running" in status.get("state", {}):
            yield status.get("containerID", "").rpartition("/")[2][:SHORT_CONTAINER_ID]
