"""The drain that a node performs on itself, and the harm of going down without one."""

import asyncio
from contextlib import suppress

from lab.kube.api import NODES, PODS, ApiError, Resource
from lab.kube.kubelet.node import CORDONED_BY_TALOS
from lab.kube.longhorn.store import NAMESPACE as LONGHORN
from lab.kube.memory.objects.selectors import untolerated, wants_node
from lab.kube.objects import (
    UNSCHEDULABLE,
    Object,
    dig,
    has_claims,
    is_ready,
    is_terminating,
    is_workload,
    labels_of,
    name_of,
    namespace_of,
    new,
    owner_of,
)
from lab.kube.operators.rook import MON, OSD
from lab.kube.operators.rook import NAMESPACE as ROOK
from lab.kube.runtime import Runtime, node_name
from lab.seam import Host

# Talos gives a pod a minute and the drain five; the lab's clock runs faster.
_PATIENCE = 20.0
_BUDGETS = Resource("policy/v1", "poddisruptionbudgets")


async def drain(runtime: Runtime, host: Host) -> None:
    """Cordon and evict. Like Talos, carry on when a pod will not go."""
    path = NODES.path(name=node_name(host))
    node = await runtime.api.get(path)
    if not node:
        return
    if not node["spec"].get("unschedulable"):
        cordon = {"metadata": {"annotations": {CORDONED_BY_TALOS: "true"}}, "spec": {"unschedulable": True}}
        runtime.nodes.remember(await runtime.api.patch(path, cordon))
    with suppress(TimeoutError):
        async with asyncio.timeout(_PATIENCE):
            await asyncio.gather(*(_evict(runtime, pod) for pod in await _workloads(runtime, host)))


async def report_workloads_left(runtime: Runtime, host: Host, for_good: bool) -> None:
    """When the whole cluster goes off, pods have nowhere to go, and only those with volumes must stop first."""
    is_closing = for_good and all(node["spec"].get("unschedulable") or not is_ready(node) for node in runtime.nodes)
    cordoned = dig(runtime.nodes.get(node_name(host)), "spec", "unschedulable")
    left = []
    for pod in await _workloads(runtime, host):
        if is_terminating(pod) or (is_closing and not has_claims(pod)):
            continue
        if is_closing or not cordoned or not (_ignores_cordons(pod) or await _is_held_by_storage(runtime, pod)):
            left.append(f"{namespace_of(pod)}/{name_of(pod)}")
    if left:
        runtime.harm("reboot without a drain", host.name, f"it still ran {', '.join(left)}")


async def _workloads(runtime: Runtime, host: Host) -> list[Object]:
    listing = await runtime.api.request("GET", PODS.path(), fieldSelector=f"spec.nodeName={node_name(host)}")
    return list(filter(is_workload, listing["items"]))


async def _evict(runtime: Runtime, pod: Object) -> None:
    path = PODS.path_of(pod)
    while dig(await runtime.api.get(path), "metadata", "uid") == pod["metadata"]["uid"]:
        try:
            eviction = new("policy/v1", "Eviction", name_of(pod), namespace_of(pod))
            await runtime.api.request("POST", f"{path}/eviction", eviction)
        except ApiError as error:
            if error.status != 429:
                return
        await asyncio.sleep(0.25)


async def _is_held_by_storage(runtime: Runtime, pod: Object) -> bool:
    """Whether it is a storage daemon that no drain could move. What its end does to the data is a harm of its own."""
    node, namespace = pod["spec"]["nodeName"], namespace_of(pod)
    if namespace not in (LONGHORN, ROOK):
        return False
    if owner_of(pod)[0] == "InstanceManager":
        return await runtime.api.get(_BUDGETS.path(namespace=namespace, name=name_of(pod))) is not None
    if namespace == ROOK:
        osds, monitors = (_nodes_of(runtime, app) for app in (OSD, MON))
        if set(osds) == {node} or 0 < len(monitors) <= 2 * monitors.count(node):
            return True
        if labels_of(pod).get("app") in (OSD, MON):
            return False
    others = (each for each in runtime.nodes if name_of(each) != node and wants_node(pod["spec"], each))
    return all(untolerated(pod["spec"].get("tolerations", []), each, "NoSchedule") for each in others)


def _nodes_of(runtime: Runtime, app: str) -> list[str]:
    return [pod["spec"].get("nodeName", "") for pod in runtime.pods if labels_of(pod).get("app") == app]


def _ignores_cordons(pod: Object) -> bool:
    """No drain can keep such a pod away: its replacement may land on the same node."""
    return any(
        each.get("operator") == "Exists"
        and each.get("key", UNSCHEDULABLE) == UNSCHEDULABLE
        and each.get("effect", "NoSchedule") == "NoSchedule"
        for each in pod["spec"].get("tolerations", [])
    )
