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
STORAGES = {"longhorn-v1": {"talos_storage_disk_selector": "!system_disk"}, "longhorn-client": {}}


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


# By class: a host that it has a say about, and what makes it hold that back. The lab has a volume on w1 and w2.
GUARDS = {
    "EtcdGuard": ("cp2", [_sick_member]),
    "LonghornGuard": ("w1", [_degraded_volume, _silent_longhorn]),
}
