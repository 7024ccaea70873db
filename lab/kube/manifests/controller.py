"""Talos's manifest controller. It only ever creates; from 1.13 on, not even that for what its inventory lists."""

from lab.kube.api import CONFIG_MAPS, ApiError
from lab.kube.manifests import render as manifests
from lab.kube.objects import Object, annotated, dig, digest, group_of, name_of, namespace_of, new, prerequisites_first
from lab.kube.runtime import Runtime
from lab.seam import Host, KubeError

INVENTORY = "talos-bootstrap-manifests-inventory"
MANAGER = "talos"


class ManifestController:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._api = runtime.api
        self._applied: dict[str, str] = {}
        # One worker, as the real controllers share a lock in etcd.
        self._queue = runtime.queue(self._reconcile)

    def host_changed(self, host: Host) -> None:
        if host.role == "controlplane":
            self._queue.add(host.name)

    async def _reconcile(self, name: str) -> None:
        host = next((each for each in self._runtime.hosts if each.name == name and each.up), None)
        if not host or self._applied.get(name) == (state := digest([host.boot_id, list(host.documents)])):
            return
        objects = [obj for manifest in manifests.render(host).values() for obj in manifest]
        if not all(obj.get("apiVersion") and obj.get("kind") and dig(obj, "metadata", "name") for obj in objects):
            raise KubeError("a manifest holds an object without an apiVersion, a kind or a name")
        inventory = await self._read_inventory() if _keeps_inventory(host) else None
        listed = set(inventory or ())
        problems = []
        for obj in prerequisites_first(objects):
            try:
                await self._create_if_missing(obj, inventory)
            except ApiError as error:
                problems.append(f"{obj['kind']} {name_of(obj)}: {error}")
        if inventory is not None and inventory != listed:
            await self._write_inventory(inventory - listed)
        if problems:
            raise KubeError("; ".join(problems))
        self._applied[name] = state

    async def _create_if_missing(self, obj: Object, inventory: set[str] | None) -> None:
        namespaced = (await self._api.resource_of(obj)).namespaced
        key = inventory_key(obj, (namespace_of(obj) or "default") if namespaced else "")
        if inventory is not None and key in inventory:
            return
        exists = await self._api.get(await self._api.path_of(obj))
        if not exists and inventory is None:
            await self._api.create(obj, MANAGER)
        elif not exists:
            await self._api.apply(annotated(obj, "config.k8s.io/owning-inventory", INVENTORY), MANAGER)
        if inventory is not None:
            inventory.add(key)

    async def _read_inventory(self) -> set[str]:
        path = CONFIG_MAPS.path(manifests.SYSTEM, INVENTORY)
        empty = new("v1", "ConfigMap", INVENTORY, manifests.SYSTEM)
        return set((await self._api.get(path) or await self._api.create(empty, MANAGER)).get("data", {}))

    async def _write_inventory(self, added: set[str]) -> None:
        path = CONFIG_MAPS.path(manifests.SYSTEM, INVENTORY)
        await self._api.patch(path, {"data": dict.fromkeys(added, "")}, fieldManager=MANAGER)


def inventory_key(obj: Object, namespace: str) -> str:
    """A ConfigMap key cannot hold the colons that RBAC names may have."""
    return "_".join((namespace, name_of(obj).replace(":", "__"), group_of(obj), obj["kind"]))


def _keeps_inventory(host: Host) -> bool:
    major, minor = host.talos_version.removeprefix("v").split(".")[:2]
    return (int(major), int(minor)) >= (1, 13)
