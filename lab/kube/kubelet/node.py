"""What a machine's kubelet, Talos and the node lifecycle controller make of its Node."""

import ipaddress
import json
from collections.abc import Mapping

from lab.kube.config import Config, as_text
from lab.kube.objects import (
    CONTROL_PLANE,
    UNSCHEDULABLE,
    Object,
    annotations_of,
    condition,
    condition_of,
    dig,
    labels_of,
    new,
)
from lab.kube.runtime import node_name
from lab.seam import Host

CORDONED_BY_TALOS = "talos.dev/cordoned"
NOT_READY = "node.kubernetes.io/not-ready"
UNREACHABLE = "node.kubernetes.io/unreachable"
DISK_PRESSURE = "node.kubernetes.io/disk-pressure"
_EXTENSION_VERSIONS = {"iscsi-tools": "v0.2.0", "util-linux-tools": "2.41.2"}
_KUBELET_MAY_SET = ("kubernetes.io/hostname", "kubernetes.io/arch", "kubernetes.io/os")
_KUBELET_DOMAINS = ("kubelet", "node", "topology", "beta", "failure-domain.beta")


def extension_names(host: Host) -> set[str]:
    return {name.rpartition("/")[2] for name in host.extensions}


def node_ips(host: Host) -> list[str]:
    return Config(host.documents).node_ips(host.addresses) or [host.address]


def registration(host: Host) -> Object:
    name = node_name(host)
    labels = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
    config = Config(host.documents)
    taints = list(config.machine("kubelet", "extraConfig", "registerWithTaints", default=[]))
    node = new("v1", "Node", name, metadata={"labels": labels}, spec={"taints": taints})
    wanted, pod_cidrs = talos_changes(node, host), [_pod_cidr(host, subnet) for subnet in config.pod_subnets]
    labels |= wanted["metadata"]["labels"]
    annotations = {key: value for key, value in wanted["metadata"]["annotations"].items() if value is not None}
    return node | {
        "metadata": {"name": name, "labels": labels, "annotations": annotations},
        "spec": wanted["spec"] | {"podCIDR": pod_cidrs[0], "podCIDRs": pod_cidrs},
        "status": status(node, host, has_network=False),
    }


def _pod_cidr(host: Host, pod_subnet: str) -> str:
    """The controller manager gives a Node one range of each pod subnet, once. Nothing in the lab needs it unique."""
    subnet = ipaddress.ip_network(pod_subnet, strict=False)
    length = max(subnet.prefixlen, 24 if subnet.version == 4 else 64)
    index = int(ipaddress.ip_address(host.address)) % 2 ** (length - subnet.prefixlen)
    return f"{subnet[index << (subnet.max_prefixlen - length)]}/{length}"


def status(node: Object, host: Host | None, has_network: bool) -> Object:
    previous = node.get("status", {})
    heartbeat = {"lastHeartbeatTime": condition_of(previous, "Ready").get("lastHeartbeatTime")}
    if not host:
        silent = ("NodeStatusUnknown", "Kubelet stopped posting node status.")
        return {**previous, "conditions": [condition(previous, "Ready", "Unknown", *silent) | heartbeat]}
    ready = ("KubeletReady", "kubelet is posting ready status")
    waiting = ("KubeletNotReady", "container runtime network not ready: cni plugin not initialized")
    conditions = [condition(previous, "Ready", has_network, *(ready if has_network else waiting)) | heartbeat]
    if "full-disk" in host.faults:
        pressure = ("KubeletHasDiskPressure", "kubelet has disk pressure")
        conditions.append(condition(previous, "DiskPressure", True, *pressure))
    capacity = {"cpu": "16", "memory": "64Gi", "pods": "110", "ephemeral-storage": "100Gi"}
    return {
        **previous,
        "capacity": capacity,
        "allocatable": capacity,
        "addresses": [
            *({"type": "InternalIP", "address": address} for address in node_ips(host)),
            {"type": "Hostname", "address": node_name(host)},
        ],
        "conditions": conditions,
        "nodeInfo": {
            **previous.get("nodeInfo", {}),
            "bootID": host.boot_id,
            "kubeletVersion": Config(host.documents).kubelet_version,
            "osImage": f"Talos ({host.talos_version})",
            "operatingSystem": "linux",
            "architecture": "amd64",
        },
    }


def talos_changes(node: Object, host: Host) -> Object:
    """A merge patch with the labels, annotations and taints of the config. It leaves other owners' alone."""
    config = Config(host.documents)
    labels = {key: as_text(value) for key, value in config.machine("nodeLabels", default={}).items()}
    labels |= {
        f"extensions.talos.dev/{name}": _EXTENSION_VERSIONS.get(name, "v1.0.0") for name in extension_names(host)
    }
    annotations = {key: as_text(value) for key, value in config.machine("nodeAnnotations", default={}).items()}
    taints = {key: as_text(value) for key, value in config.machine("nodeTaints", default={}).items()}
    if host.role == "controlplane":
        labels[CONTROL_PLANE] = ""
        if not config.schedules_on_control_planes:
            taints[CONTROL_PLANE] = "NoSchedule"
    elif taints or any(map(_is_restricted, labels)):
        # A worker writes as its kubelet, and NodeRestriction then refuses the whole update.
        return {
            "metadata": {"labels": {}, "annotations": {}},
            "spec": {"taints": dig(node, "spec", "taints", default=[])},
        }

    owned = {part: _owned(node, part) for part in ("labels", "annotations", "taints")}
    label_changes = _changes(labels_of(node), labels, owned["labels"])
    annotation_changes = _changes(annotations_of(node), annotations, owned["annotations"])
    kept = [
        each for each in dig(node, "spec", "taints", default=[]) if each["key"] not in owned["taints"] | set(taints)
    ]
    owned["taints"] = set(taints)
    for part, keys in owned.items():
        annotation_changes[f"talos.dev/owned-{part}"] = (
            json.dumps(sorted(keys), separators=(",", ":")) if keys else None
        )
    return {
        "metadata": {"labels": label_changes, "annotations": annotation_changes},
        "spec": {"taints": kept + [_taint(key, text) for key, text in taints.items()]},
    }


def with_lifecycle_taints(taints: list[Object], node: Object, cordoned: bool) -> list[Object]:
    wanted = [each for each in taints if each["key"] not in (NOT_READY, UNREACHABLE, UNSCHEDULABLE, DISK_PRESSURE)]
    ready = condition_of(node.get("status"), "Ready")
    if ready.get("status") != "True":
        key = NOT_READY if ready.get("status") == "False" else UNREACHABLE
        since = {"timeAdded": ready["lastTransitionTime"]} if ready.get("lastTransitionTime") else {}
        wanted += [{"key": key, "effect": "NoSchedule"}, {"key": key, "effect": "NoExecute", **since}]
    if condition_of(node.get("status"), "DiskPressure").get("status") == "True":
        wanted.append({"key": DISK_PRESSURE, "effect": "NoSchedule"})
    if cordoned:
        wanted.append({"key": UNSCHEDULABLE, "effect": "NoSchedule"})
    return sorted(wanted, key=lambda each: (each["key"], each["effect"]))


def _owned(node: Object, part: str) -> set[str]:
    return set(json.loads(annotations_of(node).get(f"talos.dev/owned-{part}", "[]")))


def _changes(live: Mapping[str, str], wanted: Mapping[str, str], owned: set[str]) -> dict[str, str | None]:
    changes: dict[str, str | None] = dict.fromkeys(owned - set(wanted))
    owned -= set(changes)
    for key, value in wanted.items():
        if key in owned or live.get(key, value) == value:
            changes[key] = value
            owned.add(key)
    return changes


def _taint(key: str, text: str) -> Object:
    value, _, effect = text.rpartition(":")
    return {"key": key, "effect": effect, **({"value": value} if value else {})}


def _is_restricted(label: str) -> bool:
    domain = "." + label.rpartition("/")[0]
    allowed = label in _KUBELET_MAY_SET or domain.endswith(tuple(f".{each}.kubernetes.io" for each in _KUBELET_DOMAINS))
    return domain.endswith((".kubernetes.io", ".k8s.io")) and not allowed
