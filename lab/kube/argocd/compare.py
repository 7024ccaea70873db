"""Comparing an Application's rendered objects with the cluster."""

import json
from collections.abc import Callable, Collection
from dataclasses import dataclass

from lab.kube.api import ApiError
from lab.kube.objects import (
    Object,
    annotated,
    annotations_of,
    dig,
    digest,
    group_of,
    name_of,
    namespace_of,
    with_deletions,
)
from lab.kube.runtime import Cache, Runtime

MANAGER = "argocd-controller"
TRACKING = "argocd.argoproj.io/tracking-id"
SERVER_SIDE = "ServerSideApply=true"
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_HELM_HOOKS = {
    "pre-install": "PreSync",
    "pre-upgrade": "PreSync",
    "post-install": "PostSync",
    "post-upgrade": "PostSync",
    "pre-delete": "PreDelete",
}


@dataclass
class Item:
    """One object of an Application. With no wanted form, it awaits pruning."""

    wanted: Object | None
    live: Object | None
    synced: bool = False

    @property
    def either(self) -> Object:
        return self.wanted or self.live or {}

    def identity(self) -> Object:
        obj = self.either
        fields = {
            "group": group_of(obj),
            "version": obj["apiVersion"].rpartition("/")[2],
            "kind": obj["kind"],
            "namespace": namespace_of(obj),
            "name": name_of(obj),
        }
        return {key: value for key, value in fields.items() if value}

    def status(self) -> Object:
        pruning = {} if self.wanted else {"requiresPruning": True}
        return self.identity() | {"status": "Synced" if self.synced else "OutOfSync", **pruning}


def hook_phases(obj: Object) -> set[str]:
    """Empty for an ordinary object."""
    annotations = annotations_of(obj)
    names = annotations.get("argocd.argoproj.io/hook") or annotations.get("helm.sh/hook") or ""
    return {_HELM_HOOKS.get(name.strip(), name.strip()) for name in names.split(",") if name}


def has_option(obj: Object, option: str) -> bool:
    return option in annotations_of(obj).get("argocd.argoproj.io/sync-options", "").split(",")


def _tracking_id(application: Object, obj: Object) -> str:
    namespace = namespace_of(obj) or dig(application, "spec", "destination", "namespace", default="")
    return f"{name_of(application)}:{group_of(obj)}/{obj['kind']}:{namespace}/{name_of(obj)}"


class LiveState:
    """Watches every kind that an Application has used, and calls back when one of their objects changes."""

    def __init__(self, runtime: Runtime, changed: Callable[[], None]) -> None:
        self._runtime = runtime
        self._changed = changed
        self._caches: dict[tuple[str, str], Cache] = {}
        self._verdicts: dict[str, tuple[str, bool]] = {}

    async def prepare(self, application: Object, obj: Object) -> Object:
        """The object as it is applied: in its namespace, and marked as the Application's."""
        cache = await self._cache(obj)
        metadata = {key: value for key, value in obj["metadata"].items() if key != "namespace"}
        if not cache or cache.resource.namespaced:
            metadata["namespace"] = namespace_of(obj) or dig(application, "spec", "destination", "namespace")
        obj = obj | {"metadata": metadata}
        return (
            obj
            if obj["kind"] == "CustomResourceDefinition"
            else annotated(obj, TRACKING, _tracking_id(application, obj))
        )

    async def get(self, obj: Object) -> Object | None:
        cache = await self._cache(obj)
        return cache.get(name_of(obj), namespace_of(obj)) if cache else None

    async def apply(self, obj: Object, options: Collection[str] = (SERVER_SIDE,)) -> None:
        applied = await self._write(obj, options)
        if cache := await self._cache(obj):
            cache.remember(applied)

    async def delete(self, obj: Object) -> None:
        if (cache := await self._cache(obj)) and (live := await self.get(obj)):
            await cache.delete(live)

    async def compare(self, application: Object, wanted: list[Object]) -> list[Item]:
        items, options = [], dig(application, "spec", "syncPolicy", "syncOptions", default=[])
        for obj in wanted:
            if not hook_phases(obj):
                live = await self.get(obj)
                items.append(Item(obj, live, live is not None and await self._matches(obj, live, options)))
        claimed = {item.live["metadata"]["uid"] for item in items if item.live}
        tracked = await self.tracked(application)
        return items + [
            Item(None, live) for live in tracked if live["metadata"]["uid"] not in claimed and not hook_phases(live)
        ]

    async def tracked(self, application: Object) -> list[Object]:
        for each in dig(application, "status", "resources", default=[]):
            await self._cache(
                {"apiVersion": f"{each.get('group', '')}/{each['version']}".lstrip("/"), "kind": each["kind"]}
            )
        return [
            live
            for cache in self._caches.values()
            for live in cache
            if annotations_of(live).get(TRACKING) == _tracking_id(application, live)
        ]

    async def _write(self, obj: Object, options: Collection[str], **query: str) -> Object:
        """Only for a custom kind is a client-side apply a plain merge patch, in which a null deletes."""
        api, live = self._runtime.api, await self.get(obj)
        if SERVER_SIDE in options or has_option(obj, SERVER_SIDE) or group_of(obj) != "argoproj.io":
            return await api.apply(obj, MANAGER, **query)
        marked = annotated(obj, _LAST_APPLIED, json.dumps(obj, sort_keys=True))
        if not live:
            return await api.create(marked, MANAGER)
        patch = with_deletions(json.loads(annotations_of(live).get(_LAST_APPLIED, "{}")), marked)
        return await api.patch(await api.path_of(obj), patch, fieldManager=MANAGER, **query)

    async def _matches(self, wanted: Object, live: Object, options: Collection[str]) -> bool:
        uid, inputs = live["metadata"]["uid"], digest([wanted, _content(live)])
        if self._verdicts.get(uid, ("", False))[0] != inputs:
            try:
                predicted = await self._write(wanted, options, dryRun="All")
            except ApiError as error:
                if not error.status:
                    raise
                return False
            self._verdicts[uid] = inputs, _content(predicted) == _content(live)
        return self._verdicts[uid][1]

    async def _cache(self, obj: Object) -> Cache | None:
        key = obj["apiVersion"], obj["kind"]
        if key not in self._caches:
            try:
                resource = await self._runtime.api.resource_of(obj)
            except ApiError as error:
                if error.status != 404:
                    raise
                return None
            self._caches[key] = self._runtime.cache(resource)
            self._caches[key].listeners.append(lambda _old, _new: self._changed())
        await self._caches[key].filled.wait()
        return self._caches[key]


def _content(obj: Object) -> Object:
    metadata = {key: obj["metadata"].get(key) for key in ("labels", "annotations")}
    return {key: value for key, value in obj.items() if key != "status"} | {"metadata": metadata}
