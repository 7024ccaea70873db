"""What is wrong with Longhorn's nodes, disks and volumes."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

from ..._base.commands import HOST, command
from ..._base.errors import name_some
from ..._contracts.finding import Finding, Layer
from .observed import Longhorn, StorageNode, Volume
from .verdicts import degradation

State = Literal["faulted", "unavailable", "degraded", "unattached"]
ITS_VOLUMES = frozenset({Layer.WORKLOADS})
# For each state: how a finding words it, and its remedy.
WORDING: dict[State, tuple[str, str]] = {
    "faulted": (
        "faulted",
        "Wipe no node or disk that holds a replica. Longhorn salvages a volume once one is back, unless its setting "
        "auto-salvage is off. If none comes back, restore the volume from its backup.",
    ),
    "unavailable": (
        "without a replica that could serve",
        "Bring back the node or the disk that holds the data, and do not wipe it.",
    ),
    "degraded": (
        "degraded",
        "Longhorn rebuilds a replica by itself if a node has room. Watch `kubectl get volumes.longhorn.io -A`.",
    ),
    "unattached": ("not attached for a pod that waits", "Read the events of that pod, with `kubectl describe pod`."),
}


class Trouble(NamedTuple):
    state: State
    text: str


def unrecovered(longhorn: Longhorn) -> Iterator[str]:
    for node in longhorn.nodes.values():
        yield from (f"disk {disk.path} of {node.name} is not Ready ({disk.fault})" for disk in node.disks if disk.fault)
    troubles = (_trouble_with(longhorn, volume) for volume in longhorn.volumes)
    # A volume that nothing uses holds up no startup.
    yield from (trouble.text for trouble in troubles if trouble and trouble.state != "unavailable")


def findings(longhorn: Longhorn) -> Iterator[Finding]:
    for node in longhorn.nodes.values():
        yield from _node_findings(node)
    # A node that is off may hold a replica of hundreds of volumes.
    alike: dict[tuple[State, tuple[str, ...]], dict[str, str]] = defaultdict(dict)
    for volume in longhorn.volumes:
        if trouble := _trouble_with(longhorn, volume):
            at_fault = sorted({replica.node for replica in volume.replicas if not longhorn.is_usable(replica)})
            alike[trouble.state, tuple(at_fault)][str(volume)] = trouble.text
    for state, (words, remedy) in WORDING.items():
        for (_, nodes), volumes in ((key, each) for key, each in alike.items() if key[0] == state):
            cause = f"{name_some(list(volumes))} {'is' if len(volumes) == 1 else 'are'} {words}"
            evidence = tuple(volumes.values()) if state == "degraded" else ()
            is_at_stake = state in ("faulted", "unavailable")
            if is_at_stake and nodes:
                evidence = (f"the replicas are on {name_some(nodes)}",)
            yield Finding(
                f"longhorn-volume-{state}", Layer.WORKLOADS, nodes, cause, evidence, remedy, stands_alone=is_at_stake
            )


def _node_findings(node: StorageNode) -> Iterator[Finding]:
    # On a node without storage, Longhorn's manager may never be Ready.
    if not node.disks:
        return
    hosts = (node.name,)
    if node.fault:
        remedy = f"Look at its pods: `kubectl -n {node.namespace} get pods --field-selector spec.nodeName={node.name}`."
        cause = "Longhorn's node is not Ready"
        yield Finding("longhorn-node-not-ready", Layer.STORAGE, hosts, cause, (node.fault,), remedy, breaks=ITS_VOLUMES)
        return
    for disk in (disk for disk in node.disks if disk.fault):
        replace_disk = command("replace_disk", HOST, confirm=HOST)
        remedy = f"Check that the disk is there and mounted. If it has died, run {replace_disk}."
        cause = f"Longhorn's disk {disk.path} is not Ready"
        yield Finding("longhorn-disk-not-ready", Layer.STORAGE, hosts, cause, (disk.fault,), remedy, breaks=ITS_VOLUMES)


def _trouble_with(longhorn: Longhorn, volume: Volume) -> Trouble | None:
    if volume.status.get("robustness") == "faulted":
        return Trouble("faulted", f"{volume} is faulted")
    if blocker := degradation(longhorn, volume):
        return Trouble("degraded", f"{volume}: {blocker}")
    if volume.has_pod and not volume.attached_to:
        return Trouble("unattached", f"{volume} is not attached for its pod")
    # Longhorn does not notice this in a volume that is detached.
    if any(replica.has_data for replica in volume.replicas) and not longhorn.usable(volume):
        return Trouble("unavailable", f"{volume} has no replica that could serve it")
    return None
