"""Ceph on a raw partition, and Rook's three charts."""

from collections.abc import Iterator

from ..._base.charts import Chart
from ..._base.errors import Problem, Refusal
from ..._base.versions import RELATIVE_SIZES, Minor
from ..._base.yaml_text import Document, merged
from ..._contracts.release import HelmRelease
from ..._contracts.storage import Storage
from ..._inventory.cluster import Cluster
from ..._inventory.variables.storage import StorageVariables
from ..._talos import forms
from ..._talos.machine_config import Role
from .variables import RookVariables

PRESET = NAMESPACE = OPERATOR = "rook-ceph"
# Ceph passes over a partition whose label has `ceph` in it.
VOLUME = "osd"
FIRST_RAW_VOLUMES = Minor(1, 11)
# The chart would take every empty disk, also one that is meant for another preset.
STORAGE = {"useAllNodes": True, "useAllDevices": False, "devices": [{"name": f"/dev/disk/by-partlabel/r-{VOLUME}"}]}
# Rook's storage classes ask for the drivers by these names, and its operator chooses their images.
CSI_VALUES = {
    "operatorConfig": {
        "namespace": NAMESPACE,
        "driverSpecDefaults": {"imageSet": {"name": "rook-csi-operator-image-set-configmap"}},
    },
    "drivers": {
        **{name: {"enabled": True, "name": f"{NAMESPACE}.{name}.csi.ceph.com"} for name in ("rbd", "cephfs")},
        **{name: {"enabled": False} for name in ("nfs", "nvmeof")},
    },
}
SPLIT_CSI = Minor(1, 20)


class RookCeph(Storage):
    # Where it keeps Ceph's monitors.
    folders = ("/var/lib/rook",)
    csi_driver_suffixes = (".csi.ceph.com",)

    def talos_patches(self, contract: Minor, role: Role, settings: StorageVariables, talos: Minor) -> list[Document]:
        if talos < FIRST_RAW_VOLUMES:
            cause = f"{PRESET} needs a raw volume, which Talos has from {FIRST_RAW_VOLUMES} on"
            raise Refusal(Problem("talos_storage_preset", cause, "Upgrade the node first."))
        size = {"maxSize": "100%"} if talos >= RELATIVE_SIZES else {"minSize": "5GiB"}
        provisioning = {"diskSelector": {"match": settings.storage_disk_selector}, **size}
        return [forms.document("RawVolumeConfig", name=VOLUME, provisioning=provisioning)]

    def releases(self, cluster: Cluster) -> Iterator[HelmRelease]:
        settings = RookVariables.of(cluster.settings)
        if not (settings.rook_export and any(node.settings.storage_preset == PRESET for node in cluster.nodes)):
            return
        operator = Chart(OPERATOR, settings.rook_version, settings.rook_repo, "talos_rook")
        ceph = Chart("rook-ceph-cluster", settings.rook_version, settings.rook_repo, "talos_rook")
        labels = {"pod-security.kubernetes.io/enforce": "privileged"}
        yield HelmRelease(operator, OPERATOR, NAMESPACE, settings.rook_values, namespace_labels=labels)
        values = merged({"cephClusterSpec": {"storage": STORAGE}}, settings.rook_cluster_values)
        yield HelmRelease(ceph, ceph.name, NAMESPACE, values, after=[OPERATOR])
        if settings.rook_version.series >= SPLIT_CSI:
            drivers = Chart("ceph-csi-drivers", settings.rook_csi_version, settings.rook_csi_repo, "talos_rook_csi")
            values = merged(CSI_VALUES, settings.rook_csi_values)
            yield HelmRelease(drivers, drivers.name, NAMESPACE, values, after=[OPERATOR])
