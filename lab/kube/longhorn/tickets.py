"""Attachment tickets: who, besides a pod, asks for a volume on which node."""

from lab.kube.longhorn.store import NAMESPACE, Store, custom, holds, is_healthy, node_of
from lab.kube.objects import Object, dig, name_of, reference_to

BY_HAND, RESTORE, BACKUP, POD = "longhorn-api", "volume-restore-controller", "backup-controller", "csi-attacher"


def _ticket(kind: str, node: str) -> Object | None:
    return {"id": kind, "type": kind, "nodeID": node} if node else None


async def open_tickets(store: Store, volume: Object, kinds: list[str], node: str) -> None:
    spec = {"volume": name_of(volume), "attachmentTickets": {kind: _ticket(kind, node) for kind in kinds}}
    metadata = {"ownerReferences": [reference_to(volume)]}
    await store.tickets.create(custom("VolumeAttachment", name_of(volume), metadata=metadata, spec=spec))


async def wanted_node(store: Store, volume: Object, pod_node: str) -> str:
    """A cordon ends no ticket, but for one by hand where the setting says so."""
    if not (attachment := store.tickets.get(name_of(volume), NAMESPACE)):
        return pod_node
    before = {kind: each["nodeID"] for kind, each in dig(attachment, "spec", "attachmentTickets", default={}).items()}
    # Only the CSI attacher tells Longhorn that a pod has come or gone.
    if not store.has_attacher:
        pod_node = before.get(POD, "")
    nodes = before | {POD: pod_node}
    detaches = store.settings["detach-manually-attached-volumes-when-cordoned"] == "true"
    if detaches and store.is_cordoned(nodes.get(BY_HAND, "")):
        nodes[BY_HAND] = ""
    if RESTORE in nodes and not _is_up(store, nodes[RESTORE]):
        holders = (node_of(each) for each in store.replicas.under(name_of(volume)) if is_healthy(each))
        nodes[RESTORE] = next((node for node in holders if _is_up(store, node)), nodes[RESTORE])
    if changes := {kind: _ticket(kind, node) for kind, node in nodes.items() if node != before.get(kind, "")}:
        await store.tickets.patch(attachment, {"spec": {"attachmentTickets": changes}})
    return pod_node or next(filter(None, nodes.values()), "")


def _is_up(store: Store, node: str) -> bool:
    return holds(dig(store.nodes.get(node, NAMESPACE), "status"), "Ready")
