"""Longhorn as the whole cluster goes off and comes on. A volume that is detached meanwhile is never rebuilt."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from ..._base.errors import Problem
from ..._base.workloads import is_ready
from ..._base.yaml_text import Document, dig
from .observed import Longhorn
from .verdicts import lasting_hold

SERVERS = ("app=longhorn-manager", "longhorn.io/component=instance-manager")


def quiesce_problems(longhorn: Longhorn) -> Iterator[Problem]:
    for volume in longhorn.volumes:
        if volume.attached_to and (hold := lasting_hold(longhorn, volume, volume.attached_to)):
            yield hold


def quiesce_blockers(longhorn: Longhorn) -> Iterator[str]:
    """A volume that nothing will detach is not waited for. The plan has refused it, or the user has accepted it."""
    for volume in longhorn.volumes:
        node = longhorn.nodes.get(volume.attached_to)
        is_stuck = node is not None and bool(node.fault or lasting_hold(longhorn, volume, node.name))
        if not volume.is_detached and not is_stuck:
            yield f"{volume} is still {volume.status.get('state')}"


def resume_blockers(
    longhorn: Longhorn, names: Mapping[str, datetime | None], pods: Sequence[Document]
) -> Iterator[str]:
    """A volume that attaches before these are up fails its replica there. A disk that has died is not waited for."""
    for node in (node for name, node in longhorn.nodes.items() if name in names and node.disks):
        if node.fault or any(disk.awaits_node for disk in node.disks):
            yield f"Longhorn's node {node.name} is not Ready"
        elif not node.runs_instance_manager:
            yield f"Longhorn has not started its instance manager on {node.name}"
        # Only Longhorn's managers write that status, so it may date from before they went off.
        elif (since := names[node.name]) and not _have_started(pods, node.name, since):
            yield f"Longhorn's pods on {node.name} have not started since it was off"


def _have_started(pods: Sequence[Document], node: str, since: datetime) -> bool:
    own = [pod for pod in pods if dig(pod, "spec", "nodeName") == node and is_ready(pod)]
    containers = (each for pod in own for each in dig(pod, "status", "containerStatuses", default=[]))
    starts = [dig(each, "state", "running", "startedAt") for each in containers]
    return len(own) >= len(SERVERS) and all(each and datetime.fromisoformat(each) >= since for each in starts)
