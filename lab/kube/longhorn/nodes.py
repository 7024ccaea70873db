"""Longhorn's Nodes, their instance managers, and the budgets that hold a drain back."""

from lab.kube.kubelet.node import extension_names
from lab.kube.longhorn import disks
from lab.kube.longhorn.store import (
    NAMESPACE,
    Store,
    custom,
    holds,
    instance_manager_name,
    is_failed,
    is_healthy,
    node_of,
    update_spec,
    update_status,
    verdict,
)
from lab.kube.objects import Object, condition_of, dig, is_ready, labels_of, name_of, new, owner_of, reference_to

MANAGER = "longhorn-manager"
_EXTENSIONS = {"iscsi-tools", "util-linux-tools"}


async def reconcile_node(store: Store, name: str) -> None:
    kube_node = store.runtime.nodes.get(name)
    problem = _why_not_ready(store, name)
    host = None if problem else store.machines.get(name)
    labelled_only = store.settings["create-default-disk-labeled-nodes"] == "true"
    node = store.nodes.get(name, NAMESPACE)
    if not node:
        if name not in store.machines or not is_ready(_manager_pod(store, name)):
            return
        first = {} if labelled_only else disks.default_disk(store.machines[name], store.settings)
        spec = {"name": name, "allowScheduling": True, "evictionRequested": False, "disks": first, "tags": []}
        node = await store.nodes.create(custom("Node", name, spec=spec))
    replicas = store.replicas_on(name)
    node = await _report(store, node, problem, replicas)
    if kube_node and host:
        if not node["spec"].get("tags"):
            node = await update_spec(store.nodes, node, tags=disks.annotated_tags(kube_node))
        if labelled_only and not node["spec"].get("disks"):
            node = await update_spec(store.nodes, node, disks=disks.labelled_disks(kube_node, host, store.settings))
    for replica in replicas:
        await update_spec(store.replicas, replica, evictionRequested=_should_evict(store, node, replica))
    await _run_instance_manager(store, node, replicas)
    if not kube_node and not why_not_deletable(store, node):
        await store.nodes.delete(node)


def why_not_deletable(store: Store, node: Object) -> str:
    name = name_of(node)
    ready = condition_of(node.get("status"), "Ready")
    replicas, engines = len(store.replicas_on(name)), sum(node_of(engine) == name for engine in store.engines)
    gone = ready.get("reason") in ("KubernetesNodeGone", "ManagerPodMissing")
    if gone and not node["spec"].get("allowScheduling") and not replicas and not engines:
        return ""
    return (
        f"could not delete node {name} with node ready condition is {ready.get('status')}, reason is "
        f"{ready.get('reason')}, node schedulable {node['spec'].get('allowScheduling')}, "
        f"and {replicas} replica, {engines} engine running on it"
    )


def _manager_pod(store: Store, node: str) -> Object | None:
    return next((pod for pod in store.runtime.pods.under(node) if owner_of(pod) == ("DaemonSet", MANAGER)), None)


def _why_not_ready(store: Store, name: str) -> tuple[str, str] | None:
    kube_node, host, pod = store.runtime.nodes.get(name), store.machines.get(name), _manager_pod(store, name)
    if not kube_node:
        return "KubernetesNodeGone", f"Kubernetes node missing: node {name} has been removed from the cluster"
    if not host or not is_ready(kube_node):
        return "KubernetesNodeNotReady", f"Kubernetes node {name} not ready"
    if not pod:
        return "ManagerPodMissing", f"manager pod missing: node {name} has no manager pod running on it"
    if missing := _EXTENSIONS - extension_names(host):
        return "ManagerPodDown", f"Node {name} is down: the manager pod crashes without {', '.join(sorted(missing))}"
    return None if is_ready(pod) else ("ManagerPodDown", f"Node {name} is down: the manager pod is not running")


async def _report(store: Store, node: Object, problem: tuple[str, str] | None, replicas: list[Object]) -> Object:
    name, previous = name_of(node), node.get("status")
    host = None if problem else store.machines.get(name)
    closed = store.is_cordoned(name) and store.settings["disable-scheduling-on-cordoned-node"] == "true"
    cordon = ("KubernetesNodeCordoned", f"Node {name} is cordoned") if closed else None
    status = {
        "conditions": [verdict(previous, "Ready", problem), verdict(previous, "Schedulable", cordon)],
        "diskStatus": {
            disk: disks.disk_status(store, node, disk, host, replicas) for disk in node["spec"].get("disks") or {}
        },
        "zone": dig(store.runtime.nodes.get(name), "metadata", "labels", "topology.kubernetes.io/zone", default=""),
        "autoEvicting": not problem and any(_policy_evicts(store, replica) for replica in replicas),
    }
    return await update_status(store.nodes, node, status)


def _should_evict(store: Store, node: Object, replica: Object) -> bool:
    statuses = dig(node, "status", "diskStatus", default={})
    # The request is passed on through this list, which a disk that is not Ready has empty.
    if not any(name_of(replica) in dig(each, "scheduledReplica", default={}) for each in statuses.values()):
        return False
    on_evicting_disk = any(
        dig(node, "spec", "disks", name, "evictionRequested") and status["diskUUID"] == replica["spec"].get("diskID")
        for name, status in statuses.items()
    )
    return bool(node["spec"].get("evictionRequested")) or on_evicting_disk or _policy_evicts(store, replica)


def _policy_evicts(store: Store, replica: Object) -> bool:
    policy = store.settings["node-drain-policy"]
    if not policy.startswith("block-for-eviction") or not store.is_cordoned(node_of(replica)):
        return False
    return policy == "block-for-eviction" or not _is_protected_elsewhere(store, replica)


def _is_protected_elsewhere(store: Store, replica: Object) -> bool:
    return any(
        is_healthy(other)
        and node_of(other) != node_of(replica)
        and not store.is_cordoned(node_of(other))
        and store.instance_manager(node_of(other))
        and store.budgets.get(instance_manager_name(node_of(other)), NAMESPACE)
        for other in store.replicas.under(replica["spec"]["volumeName"])
    )


def _may_be_drained(store: Store, node: str, replicas: list[Object]) -> bool:
    policy = store.settings["node-drain-policy"]
    if any(dig(volume, "status", "currentNodeID") == node for volume in store.volumes):
        return False
    if policy in ("always-allow", "block-for-eviction"):
        return policy == "always-allow" or not replicas
    if policy == "allow-if-replica-is-stopped":
        replicas = [replica for replica in replicas if dig(replica, "status", "currentState") != "stopped"]
    with_data = (replica for replica in replicas if is_healthy(replica) or is_failed(replica))
    return all(_is_protected_elsewhere(store, replica) for replica in with_data)


async def _run_instance_manager(store: Store, node: Object, replicas: list[Object]) -> None:
    host = name_of(node)
    name = instance_manager_name(host)
    manager = store.instance_managers.get(name, NAMESPACE)
    if not manager:
        labels = {"longhorn.io/component": "instance-manager", "longhorn.io/instance-manager-type": "aio"}
        metadata = {"labels": labels | {"longhorn.io/node": host}, "ownerReferences": [reference_to(node)]}
        spec = {"nodeID": host, "type": "aio", "dataEngine": "v1"}
        manager = await store.instance_managers.create(custom("InstanceManager", name, metadata=metadata, spec=spec))
    ready, cordoned, running = holds(node["status"], "Ready"), store.is_cordoned(host), store.instance_manager(host)
    state = "running" if running else "stopped" if ready else "unknown"
    await update_status(store.instance_managers, manager, {"currentState": state})
    if ready and not cordoned and not store.runtime.pods.get(name, NAMESPACE):
        metadata = {"labels": labels_of(manager), "ownerReferences": [reference_to(manager)]}
        containers = [{"name": "instance-manager", "image": "longhornio/longhorn-instance-manager:v1.12.1"}]
        pod = {"nodeName": host, "containers": containers}
        await store.runtime.pods.create(new("v1", "Pod", name, NAMESPACE, metadata=metadata, spec=pod))
    budget = store.budgets.get(name, NAMESPACE)
    if budget and (not running or (cordoned and _may_be_drained(store, host, replicas))):
        await store.budgets.delete(budget)
    elif not budget and running and not cordoned:
        rule = {"minAvailable": 1, "selector": {"matchLabels": labels_of(manager)}}
        await store.budgets.create(new("policy/v1", "PodDisruptionBudget", name, NAMESPACE, spec=rule))
