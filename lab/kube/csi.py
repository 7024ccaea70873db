"""Volumes of any CSI driver whose storage runs in pods, such as Ceph's RBD, Mayastor or an NFS server.

A kubelet ends a pod only once it has unmounted the pod's volumes, which needs their server. Kubernetes then deletes the
VolumeAttachment, and that stays until the driver's attacher has detached the volume.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from lab import clock
from lab.kube.api import Resource
from lab.kube.objects import Object, claim_names, dig, digest, is_finished, namespace_of, new
from lab.kube.runtime import Cache, Runtime
from lab.seam import KubeError

USAGE = "NAME DRIVER [server=APP,...] [attacher=APP,...]"
ATTACHMENTS = Resource("storage.k8s.io/v1", "volumeattachments", namespaced=False)
_UNMOUNT_SECONDS = 0.5


@dataclass(frozen=True)
class _Volume:
    driver: str
    # The `app` labels of which a pod must run: for an unmount, and for an attach or a detach.
    servers: list[str]
    attachers: list[str]


class CsiVolumes:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._volumes: dict[str, _Volume] = {}
        self._attachments: Cache | None = None
        self._queue = runtime.queue(self._reconcile)
        self._unmounted_at: dict[str, float] = {}

    async def add(self, arguments: Sequence[str]) -> None:
        """Make the volume and a claim of the same name. Without an attacher, the driver needs no attachment."""
        options = {key: value.split(",") for key, _, value in (each.partition("=") for each in arguments[2:])}
        if len(arguments) < 2 or options.keys() - {"server", "attacher"}:
            raise KubeError(f"it takes {USAGE}")
        name, driver = arguments[:2]
        self._volumes[name] = _Volume(driver, options.get("server", []), options.get("attacher", []))
        if not self._attachments:
            self._attachments = self._runtime.cache(ATTACHMENTS)
            self._runtime.pods.listeners.append(lambda _old, _new: self._queue.add())
        for each in bound_volume(name, {"csi": {"driver": driver, "volumeHandle": name}}, "1Gi"):
            await self._runtime.api.apply(each)
        self._queue.add()

    def unmount_delay(self, pod: Object) -> float:
        """Return after how long the kubelet should look at a terminating pod again, or 0 if it has unmounted all."""
        volumes = [volume for name, volume in self._volumes.items() if _uses(pod, name)]
        if not volumes or dig(pod, "status", "phase") != "Running":
            return 0
        due = self._unmounted_at.setdefault(pod["metadata"]["uid"], clock.monotonic() + _UNMOUNT_SECONDS)
        is_served = all(self._runtime.runs_app(app) for volume in volumes for app in volume.servers)
        return 0 if is_served and clock.monotonic() >= due else _UNMOUNT_SECONDS

    async def _reconcile(self, _key: str) -> None:
        assert self._attachments
        await self._attachments.filled.wait()
        for name, volume in self._volumes.items():
            if not volume.attachers or not all(map(self._runtime.runs_app, volume.attachers)):
                continue
            users = (pod for pod in self._runtime.pods if _uses(pod, name) and not is_finished(pod))
            wanted = {node for pod in users if (node := pod["spec"].get("nodeName"))}
            for each in self._attachments:
                if dig(each, "spec", "source", "persistentVolumeName") != name:
                    continue
                if each["spec"]["nodeName"] in wanted:
                    wanted.remove(each["spec"]["nodeName"])
                else:
                    await self._attachments.delete(each)
            for node in wanted:
                await self._attachments.create(attachment(name, volume.driver, node))


def attachment(volume: str, driver: str, node: str) -> Object:
    spec = {"attacher": driver, "nodeName": node, "source": {"persistentVolumeName": volume}}
    return new(ATTACHMENTS.api_version, "VolumeAttachment", f"csi-{digest([volume, node])}", spec=spec)


def bound_volume(name: str, source: Object, size: str, storage_class: str = "") -> list[Object]:
    """Return a PersistentVolume, and its claim of the same name in the default namespace."""
    common = {"accessModes": ["ReadWriteOnce"], "storageClassName": storage_class}
    volume = {"capacity": {"storage": size}, "claimRef": {"namespace": "default", "name": name}, **source}
    claim = {"volumeName": name, "resources": {"requests": {"storage": size}}}
    return [
        new("v1", "PersistentVolume", name, spec=common | volume),
        new("v1", "PersistentVolumeClaim", name, "default", spec=common | claim),
    ]


def _uses(pod: Object, claim: str) -> bool:
    return namespace_of(pod) == "default" and claim in claim_names(pod)
