"""Whether a node that was taken out of service is fit to be put back."""

from ..._base.errors import Problem, Refusal
from ..._base.workloads import node_blocker
from ..._clients.kubernetes import NODE
from ..._inventory.cluster import Node
from ..._talos.machine import Access
from ..etcd.reading import member_of, read_etcd
from ..machines.boot_state import unready_blocker
from ..machines.observe import probe
from ..session import Session
from ..stale_status import stale_node_blocker, stale_pod_blocker

FINISH_REMOVAL = "Run remove.yml for it, then site.yml."


def await_return(session: Session, node: Node, name: str) -> None:
    def unready() -> str | None:
        # The machine may have been rebooted or switched off a moment ago, which Kubernetes has yet to notice.
        registered = session.kubernetes.get(NODE, name)
        return (
            node_blocker(name, registered)
            or stale_node_blocker(session, node, registered)
            or stale_pod_blocker(session, node, name)
        )

    def half_removed() -> str | None:
        if lost := _lost_to_removal(session, node, name):
            cause = f"{lost}, so its removal has gone too far to be undone"
            raise Refusal(Problem("the machine", cause, FINISH_REMOVAL, (node.name,)))
        # A Node stays Ready for up to a minute after its machine's wipe has begun.
        return unready() or unready_blocker(session.talos, node.address)

    if (entry := session.records.entry(node.name)) and entry.operation == "remove":
        look, left = half_removed, f"It stays out of service, and may have been wiped already. {FINISH_REMOVAL}"
    else:
        look, left = unready, "The node stays cordoned and out of service. Run resume.yml again."
    session.wait(f"{node.name} to be Ready", look, left=left)


def _lost_to_removal(session: Session, node: Node, name: str) -> str | None:
    if session.kubernetes.get(NODE, name) is None:
        return "its Node is deleted"
    if probe(session, node).access is Access.MAINTENANCE:
        return "it is wiped"
    if node.is_controlplane and not member_of(session.talos, read_etcd(session), node, name, (), answers=True):
        return "it has left etcd"
    return None
