"""What each preset brings to its contract's suite. The suites fail for a preset that has no entry here."""

from contextlib import contextmanager

from support.lab import wait_until

MANIFEST = {"cluster": {"inlineManifests": [{"name": "net", "contents": "{apiVersion: v1, kind: List, items: []}"}]}}
SOURCE = {"repoURL": "https://charts.example", "chart": "net", "targetRevision": "1.0.0"}

# The variables that choose and complete each.
NETWORKS = {
    "cilium": {},
    "flannel": {},
    "custom": {"talos_cni_custom": {"documents": [MANIFEST], "source": SOURCE}},
    "unmanaged": {},
}
DISK = {"talos_storage_disk_selector": "!system_disk"}
STORAGES = {"longhorn-v1": DISK, "longhorn-client": {}, "rook-ceph": DISK, "filesystem": DISK}
GATE = {"name": "open", "api_version": "v1", "kind": "Node", "that": "'closed' not in object.metadata.labels"}


@contextmanager
def _sick_member(cluster):
    with cluster.fault("etcd-unhealthy", "cp3"):
        yield


@contextmanager
def _degraded_volume(cluster):
    with cluster.fault("disk-not-ready", "w2"):
        wait_until(lambda: cluster.robustness()["pair"] == "degraded", "the volume to degrade")
        yield
    cluster.wait_for_volumes()


@contextmanager
def _silent_longhorn(cluster):
    cluster.lab.kube("longhorn-api", "down")
    try:
        yield
    finally:
        cluster.lab.kube("longhorn-api", "up")


@contextmanager
def _closed_gate(cluster):
    cluster.lab.kubectl("label", "node", "w3", "closed=yes")
    yield
    cluster.lab.kubectl("label", "node", "w3", "closed-")


@contextmanager
def _recovering_osds(cluster):
    with cluster.fault("slow-rebuild", "cp1"):
        wait_until(lambda: cluster.ceph_health() == "HEALTH_WARN", "Ceph to degrade")
        yield
    wait_until(lambda: cluster.ceph_health() == "HEALTH_OK", "Ceph to recover")


@contextmanager
def _missing_replica(cluster):
    with cluster.fault("kubelet-down", "cp3"):
        wait_until(lambda: cluster.database("db")["readyInstances"] == 1, "the replica to be missed")
        yield
    wait_until(lambda: cluster.database("db")["readyInstances"] == 2, "the replica to return")


def install_guarded_systems(cluster):
    cluster.lab.kube("longhorn-install")
    cluster.add_volume("pair", "w1", "w2")
    cluster.lab.kube("rook-install", "cp1", "cp2", "cp3")
    cluster.lab.kube("cnpg-database", "db", "cp2", "cp3", "local")
    cluster.project.set(talos_gates=[GATE])


# By class: a host that it has a say about, and what makes it hold that back.
GUARDS = {
    "EtcdGuard": ("cp2", [_sick_member]),
    "VipGuard": ("cp2", []),
    "TupprGuard": ("w1", []),
    "GatesGuard": ("w1", [_closed_gate]),
    "CsiDriverGuard": ("w1", []),
    "KubeVirtGuard": ("w1", []),
    "FilesystemGuard": ("w1", []),
    "RookGuard": ("cp2", [_recovering_osds]),
    "CloudNativePgGuard": ("cp2", [_missing_replica]),
    "LonghornGuard": ("w1", [_degraded_volume, _silent_longhorn]),
}
