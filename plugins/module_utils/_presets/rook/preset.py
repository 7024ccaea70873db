"""Ceph on a raw partition, and Rook's three charts."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial

from ..._base.charts import Chart
from ..._base.errors import Problem, Refusal, collecting
from ..._base.versions import RELATIVE_SIZES, Minor, Version
from ..._base.yaml_text import Document, dig, merged, nest
from ..._clients.kubernetes import DEPLOYMENT, Kind, Kubernetes
from ..._cluster.chart_versions import running_version
from ..._contracts.release import HelmRelease, InstalledChart
from ..._contracts.storage import Storage
from ..._inventory.cluster import Cluster
from ..._inventory.variables.storage import StorageVariables
from ..._talos import forms
from ..._talos.machine_config import Role
from . import versions
from .health_checks import KEY_TYPE_WARNINGS
from .observed import API_VERSION
from .variables import RookVariables

PRESET = NAMESPACE = OPERATOR = "rook-ceph"
# Ceph passes over a partition whose label has `ceph` in it.
VOLUME = "osd"
CLUSTER_CHART = "rook-ceph-cluster"
IP_FAMILY = ("cephClusterSpec", "network", "ipFamily")
FIRST_RAW_VOLUMES = Minor(1, 11)
# The chart would take every empty disk, also one that is meant for another preset.
STORAGE = {"useAllNodes": True, "useAllDevices": False, "devices": [{"name": f"/dev/disk/by-partlabel/r-{VOLUME}"}]}
# Rook's storage classes ask for the drivers by these names, and its operator chooses their images.
CSI_VALUES = {
    "operatorConfig": {
        "namespace": NAMESPACE,
        "driverSpecDefaults": {
            "imageSet": {"name": "rook-csi-operator-image-set-configmap"},
            # Under pressure and in a shutdown, the plugins must outlast the pods whose volumes they unmount.
            "nodePlugin": {"priorityClassName": "system-node-critical"},
            "controllerPlugin": {"priorityClassName": "system-cluster-critical"},
        },
    },
    "drivers": {
        **{name: {"enabled": True, "name": f"{NAMESPACE}.{name}.csi.ceph.com"} for name in ("rbd", "cephfs")},
        **{name: {"enabled": False} for name in ("nfs", "nvmeof")},
    },
}
SPLIT_CSI = Minor(1, 20)
# The chart asks for `aes` keys, with which Ceph would be HEALTH_WARN for good.
MUTES = {"muteHealthWarning": {code: {"policy": "mute"} for code in KEY_TYPE_WARNINGS}}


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

    def releases(self, cluster: Cluster, kubernetes: Kubernetes | None = None) -> Iterator[HelmRelease]:
        if not _is_exported(cluster):
            return
        settings, version = RookVariables.of(cluster.settings), versions.chart_version(cluster, kubernetes, NAMESPACE)
        operator = Chart(OPERATOR, version, settings.rook_repo, "talos_rook")
        labels = {"pod-security.kubernetes.io/enforce": "privileged"}
        yield HelmRelease(operator, OPERATOR, NAMESPACE, settings.rook_values, namespace_labels=labels)

        earlier = [OPERATOR]
        if version.series >= SPLIT_CSI:
            drivers = Chart("ceph-csi-drivers", settings.rook_csi_version, settings.rook_csi_repo, "talos_rook_csi")
            values = merged(CSI_VALUES, settings.rook_csi_values)
            yield HelmRelease(drivers, drivers.name, NAMESPACE, values, after=[OPERATOR])
            earlier.append(drivers.name)

        ceph = Chart(CLUSTER_CHART, version, settings.rook_repo, "talos_rook")
        spec: Document = {"storage": STORAGE}
        if _can_mute(version):
            spec["healthCheck"] = MUTES
        values = merged({"cephClusterSpec": spec}, versions.ceph_image_values(cluster, kubernetes, NAMESPACE, version))
        yield HelmRelease(ceph, ceph.name, NAMESPACE, merged(values, settings.rook_cluster_values), after=earlier)

    def for_family(
        self, release: HelmRelease, primary_family: Callable[[], int], kubernetes: Kubernetes | None
    ) -> HelmRelease:
        """Ceph binds only IPv4 unless it is told otherwise. A Ceph that runs keeps the family that it has."""
        if release.name != CLUSTER_CHART or dig(release.values, *IP_FAMILY):
            return release
        name = release.values.get("clusterName") or NAMESPACE
        live = kubernetes.get(Kind(API_VERSION, "cephclusters"), name, NAMESPACE) if kubernetes else None
        uses_ipv6 = dig(live, "spec", "network", "ipFamily") == "IPv6" if live else primary_family() == 6
        return replace(release, values=merged(release.values, nest(IP_FAMILY, "IPv6"))) if uses_ipv6 else release

    def upgrade_problems(self, old: Cluster, new: Cluster) -> Iterator[Problem]:
        before, after = (RookVariables.of(each.settings).rook_version for each in (old, new))
        if after and _is_exported(old) and _is_exported(new):
            yield from versions.step_problems(before, after, may_go_back=new.allows("downgrade"))

    def installed(self, cluster: Cluster, kubernetes: Kubernetes) -> InstalledChart | None:
        settings = RookVariables.of(cluster.settings)
        operator = next(iter(kubernetes.find(DEPLOYMENT, fields="metadata.name=rook-ceph-operator")), {})
        if not (running := running_version(operator)):
            return None
        has_own_image = dig(settings.rook_values, "image", "tag")
        wanted = settings.rook_version if _is_exported(cluster) and not has_own_image else None
        chart = Chart(OPERATOR, running, settings.rook_repo, "talos_rook")
        problems_with = cache(partial(_ceph_problems, cluster, kubernetes))
        daemons = versions.oldest_daemon(kubernetes, operator["metadata"]["namespace"])
        return InstalledChart("Rook", chart, operator, wanted, problems_with, upgraded_to=daemons)


def _ceph_problems(cluster: Cluster, kubernetes: Kubernetes, rook: Version) -> list[Problem]:
    """Return why the export of this release would be refused for its Ceph."""
    problems: list[Problem] = []
    with collecting(problems):
        versions.ceph_image_values(cluster, kubernetes, NAMESPACE, rook)
    return problems


def _is_exported(cluster: Cluster) -> bool:
    is_used = any(node.settings.storage_preset == PRESET for node in cluster.nodes)
    return is_used and RookVariables.of(cluster.settings).rook_export


def _can_mute(version: Version) -> bool:
    """An older CRD lacks the field, and a server-side apply would fail on it."""
    return version >= Version(1, 20, 2) or Version(1, 19, 10) <= version < Version(1, 20, 0)
