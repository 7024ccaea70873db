"""Longhorn's v1 data engine, on a Talos user volume."""

import json
from collections.abc import Collection, Iterator, Mapping

from ..._base.charts import Chart
from ..._base.errors import Problem, Refusal
from ..._base.versions import RELATIVE_SIZES, Minor
from ..._base.workloads import untolerated_taints
from ..._base.yaml_text import Document, dig, merged
from ..._clients.kubernetes import DAEMON_SET, NODE, POD, Kubernetes
from ..._cluster.chart_versions import running_version
from ..._contracts.release import HelmRelease, InstalledChart
from ..._contracts.storage import Storage
from ..._inventory.cluster import Cluster, Node
from ..._inventory.variables.storage import StorageVariables
from ..._talos import forms
from ..._talos.machine_config import Role
from . import versions
from .variables import LonghornNodeVariables, LonghornVariables

PRESET = "longhorn-v1"
NAMESPACE = "longhorn-system"
VOLUME = "longhorn"
MOUNT_POINT = f"/var/mnt/{VOLUME}"
DISK_LABEL = "node.longhorn.io/create-default-disk"
DISKS_ANNOTATION = "node.longhorn.io/default-disks-config"
TAGS_ANNOTATION = "node.longhorn.io/default-node-tags"

DELETION_FLAG = "defaultSettings.deletingConfirmationFlag"
VALUES = {
    # Without the first, every node gets a disk on its system partition, and the annotation is ignored for good.
    "defaultSettings": {"createDefaultDiskLabeledNodes": True, "defaultDataPath": MOUNT_POINT},
    # Argo CD runs this upgrade hook before the first install too, when its service account does not exist.
    "preUpgradeChecker": {"jobEnabled": False},
}
MANAGER = "metadata.name=longhorn-manager"


class LonghornClient(Storage):
    """For a node that mounts volumes and has no disk."""

    needs_disk = False
    extensions = ("siderolabs/iscsi-tools", "siderolabs/util-linux-tools")

    def talos_patches(self, contract: Minor, role: Role, settings: StorageVariables, talos: Minor) -> list[Document]:
        return []


class LonghornV1(LonghornClient):
    needs_disk = True
    # Where it keeps its data when it was given no disk.
    folders = ("/var/lib/longhorn/replicas", "/var/lib/longhorn/backing-images")
    manager_label = ("app", "longhorn-manager")
    disk_marker = "longhorn-disk.cfg"
    runtime_folders = (
        *(f"/var/lib/longhorn/{name}" for name in ("engine-binaries", "logs", "metadata", "unix-domain-socket")),
        f"/var/lib/longhorn/{disk_marker}",
        "/var/lib/iscsi",
        "/var/lib/nfs",
    )
    csi_driver_suffixes = ("driver.longhorn.io",)
    registers_disks = True

    def talos_patches(self, contract: Minor, role: Role, settings: StorageVariables, talos: Minor) -> list[Document]:
        # Without a maxSize the volume takes all free space too, but Talos wants one of the two.
        size = {"maxSize": "100%"} if talos >= RELATIVE_SIZES else {"minSize": "1GiB"}
        provisioning = {"diskSelector": {"match": settings.storage_disk_selector}, **size}
        options = ["bind", "rshared", "rw"]
        mount = {"destination": MOUNT_POINT, "type": "bind", "source": MOUNT_POINT, "options": options}
        patches = [
            forms.document("UserVolumeConfig", name=VOLUME, provisioning=provisioning),
            *forms.KUBELET_MOUNTS.patches(contract, role, [mount]),
        ]
        if LonghornNodeVariables.of(settings).storage_register == "config":
            patches += forms.NODE_LABELS.patches(contract, role, self.node_labels(settings))
            patches += forms.NODE_ANNOTATIONS.patches(contract, role, self.node_annotations(settings))
        return patches

    def node_labels(self, settings: StorageVariables) -> dict[str, str]:
        return {DISK_LABEL: "config"}

    def node_annotations(self, settings: StorageVariables) -> dict[str, str]:
        own = LonghornNodeVariables.of(settings)
        disk = {
            "path": MOUNT_POINT,
            "allowScheduling": True,
            "storageReserved": own.storage_reserved,
            "tags": own.storage_tags,
        }
        annotations = {
            DISKS_ANNOTATION: [{key: value for key, value in disk.items() if value}],
            TAGS_ANNOTATION: own.storage_node_tags,
        }
        return {key: json.dumps(value, separators=(",", ":")) for key, value in annotations.items() if value}

    def releases(self, cluster: Cluster, kubernetes: Kubernetes | None = None) -> Iterator[HelmRelease]:
        settings = LonghornVariables.of(cluster.settings)
        if _is_exported(cluster):
            if str(dig(settings.longhorn_values, *DELETION_FLAG.split("."))).lower() == "true":
                cause = "with it, deleting the exported release would delete every volume"
                raise Refusal(Problem(f"talos_longhorn_values.{DELETION_FLAG}", cause, "Remove it."))
            version = versions.chart_version(cluster, kubernetes, NAMESPACE)
            chart = Chart("longhorn", version, settings.longhorn_repo, "talos_longhorn")
            # Talos enforces the baseline profile outside kube-system.
            labels = {"pod-security.kubernetes.io/enforce": "privileged"}
            values = merged(VALUES, settings.longhorn_values)
            yield HelmRelease(chart, "longhorn", NAMESPACE, values, namespace_labels=labels, uninstalls_on_delete=True)

    def upgrade_problems(self, old: Cluster, new: Cluster) -> Iterator[Problem]:
        before, after = (LonghornVariables.of(each.settings).longhorn_version for each in (old, new))
        if after and _is_exported(old) and _is_exported(new):
            yield from versions.step_problems(before, after)

    def installed(self, cluster: Cluster, kubernetes: Kubernetes) -> InstalledChart | None:
        settings = LonghornVariables.of(cluster.settings)
        manager = next(iter(kubernetes.find(DAEMON_SET, fields=MANAGER)), {})
        if not (running := running_version(manager)):
            return None
        has_own_image = dig(settings.longhorn_values, "image", "longhorn", "manager", "tag")
        wanted = settings.longhorn_version if _is_exported(cluster) and not has_own_image else None
        chart = Chart("longhorn", running, settings.longhorn_repo, "talos_longhorn")
        data = versions.data_version(kubernetes, manager["metadata"]["namespace"])
        return InstalledChart("Longhorn", chart, manager, wanted, upgraded_to=data)

    def warnings(self, cluster: Cluster, extensions: Mapping[Node, Collection[str]]) -> Iterator[Problem]:
        settings = LonghornVariables.of(cluster.settings)
        is_confined = any(dig(settings.longhorn_values, part, "nodeSelector") for part in ("global", "longhornManager"))
        takers = (node for node in extensions if not node.is_controlplane or cluster.settings.schedule_on_controlplanes)
        lacking = tuple(node.name for node in takers if "iscsi-tools" not in extensions[node])
        if lacking and not is_confined and any(node.settings.storage_preset == PRESET for node in cluster.nodes):
            cause = (
                "unless they are tainted, its manager crashes there for lack of iscsi-tools, and its sync never ends"
            )
            yield Problem("Longhorn", cause, "Give them talos_storage_preset: longhorn-client.", lacking)

    def live_problems(self, kubernetes: Kubernetes, nodes: Mapping[str, Node]) -> Iterator[Problem]:
        return taint_problems(kubernetes, nodes)


def _is_exported(cluster: Cluster) -> bool:
    is_used = any(node.settings.storage_preset == PRESET for node in cluster.nodes)
    return is_used and LonghornVariables.of(cluster.settings).longhorn_export


def taint_problems(kubernetes: Kubernetes, names: Mapping[str, Node]) -> Iterator[Problem]:
    """Find the storage nodes on which Longhorn will never start."""
    if not names:
        return
    for manager in kubernetes.find(DAEMON_SET, fields=MANAGER):
        tolerations = dig(manager, "spec", "template", "spec", "tolerations", default=[])
        pods = kubernetes.find(POD, manager["metadata"]["namespace"], labels="app=longhorn-manager")
        # A pod that was there before the taint stays.
        served = {dig(pod, "spec", "nodeName") for pod in pods}
        for registered in kubernetes.find(NODE):
            name = registered["metadata"]["name"]
            if name in names and name not in served and (taints := untolerated_taints(registered, tolerations)):
                cause = f"it does not tolerate the node's taint {', '.join(taints)}, so it will never use its disk"
                remedy = "Add the toleration to Longhorn's global.tolerations and its setting taintToleration."
                yield Problem("Longhorn", cause, remedy, (names[name].name,))
