"""helm-controller with its sources. It adopts what exists, and uninstalls whatever it is not told to keep."""

import asyncio

from lab import clock
from lab.kube.api import ApiError
from lab.kube.flux.kinds import HELM_REPOSITORIES, RELEASES, runs
from lab.kube.objects import (
    Object,
    annotations_of,
    condition,
    dig,
    group_of,
    is_terminating,
    labels_of,
    name_of,
    namespace_of,
    new,
    prerequisites_first,
)
from lab.kube.render import Sources, render
from lab.kube.runtime import Cache, Runtime
from lab.seam import KubeError

MANAGER, FINALIZER = "helm-controller", "finalizers.fluxcd.io"
# Seconds for which the old status stands after a change, and between two attempts.
_STALE, _RETRY = 0.7, 3.0


def _identity(release: Object) -> tuple[str, str]:
    target = release["spec"].get("targetNamespace")
    default = f"{target}-{name_of(release)}" if target else name_of(release)
    return release["spec"].get("releaseName") or default, target or namespace_of(release)


class Flux:
    def __init__(self, runtime: Runtime, sources: Sources) -> None:
        self._runtime, self._sources = runtime, sources
        self._paused = False
        self._cache: Cache | None = None
        # By release: the generation that it last worked on, and when that is due again.
        self._attempts: dict[str, tuple[int, float]] = {}
        self._queue = runtime.queue(self._reconcile)
        runtime.pods.listeners.append(self._pod_changed)

    def pause(self, paused: bool) -> None:
        self._paused = paused
        self._queue.add()

    def _pod_changed(self, _old: Object | None, pod: Object | None) -> None:
        if runs(pod, MANAGER):
            if not self._cache:
                self._cache = self._runtime.cache(RELEASES)
                self._cache.listeners.append(lambda _old, _new: self._queue.add())
            self._queue.add()

    async def _reconcile(self, _key: str) -> None:
        if not self._cache or self._paused or not any(runs(pod, MANAGER) for pod in self._runtime.pods):
            return
        for release in self._cache:
            uid, generation = release["metadata"]["uid"], release["metadata"]["generation"]
            seen, due = self._attempts.get(uid, (0, 0.0))
            if is_terminating(release):
                if not release["spec"].get("suspend"):
                    await self._drop(dig(release, "status", "inventory", "entries", default=[]))
                await self._cache.patch(release, {"metadata": {"finalizers": None}})
            elif FINALIZER not in release["metadata"].get("finalizers", []):
                await self._cache.patch(release, {"metadata": {"finalizers": [FINALIZER]}})
            elif not release["spec"].get("suspend") and (seen != generation or clock.monotonic() >= due):
                await asyncio.sleep(_STALE)
                status, tries_again = await self._release(release)
                await self._runtime.api.patch(f"{RELEASES.path_of(release)}/status", {"status": status})
                self._attempts[uid] = generation, clock.monotonic() + (_RETRY if tries_again else float("inf"))
                self._queue.add_later("", _RETRY)

    async def _release(self, release: Object) -> tuple[Object, bool]:
        """Its new status, and whether it will try again."""
        spec, generation = release["spec"], release["metadata"]["generation"]

        def conditions(is_good: bool, reason: str, message: str, *kinds: str) -> list[Object]:
            listed = (condition(release.get("status"), kind, is_good, reason, message) for kind in kinds)
            return [each | {"observedGeneration": generation} for each in listed]

        try:
            wanted = await self._render(release)
        except KubeError as error:
            return {"conditions": conditions(False, "SourceNotReady", str(error), "Ready")}, True
        earlier = dig(release, "status", "inventory", "entries", default=[])
        action, entries = "upgrade" if dig(release, "status", "history") else "install", list(map(_entry, wanted))
        failures = await self._apply(release, wanted)
        remediation = dig(spec, action, "remediation", default={})
        tries_again = bool(failures) and dig(spec, action, "strategy", "name") == "RetryOnFailure"
        uninstalls = remediation.get("retries") or remediation.get("remediateLastFailure")
        if (
            failures
            and not tries_again
            and uninstalls
            and (action == "install" or remediation.get("strategy") == "uninstall")
        ):
            await self._drop(entries)
        elif not failures:
            await self._drop([each for each in earlier if each not in entries])
        outcome = "Failed" if failures else "Succeeded"
        message = f"Helm {action} {outcome.lower()}: {'; '.join(failures)}".removesuffix(": ")
        version = spec["chart"]["spec"]["version"]
        return {
            **({} if tries_again else {"observedGeneration": generation}),
            "conditions": conditions(not failures, f"{action.title()}{outcome}", message, "Ready", "Released"),
            "history": [{"status": "failed" if failures else "deployed", "chartVersion": version}],
            "inventory": {"entries": earlier if failures and earlier else entries},
        }, tries_again

    async def _render(self, release: Object) -> list[Object]:
        api, chart = self._runtime.api, dig(release, "spec", "chart", "spec")
        if not chart:
            raise KubeError("the lab's Flux has no OCI sources")
        repository = await api.request("GET", HELM_REPOSITORIES.path(namespace_of(release), chart["sourceRef"]["name"]))
        name, namespace = _identity(release)
        helm = {"releaseName": name, "valuesObject": release["spec"].get("values", {})}
        source = {
            "repoURL": repository["spec"]["url"],
            "chart": chart["chart"],
            "targetRevision": chart["version"],
            "helm": helm,
        }
        rendered = await render(api, {"spec": {"destination": {"namespace": namespace}}}, source, self._sources)
        labels = {"app.kubernetes.io/managed-by": "Helm", "helm.toolkit.fluxcd.io/name": name_of(release)}
        labels["helm.toolkit.fluxcd.io/namespace"] = namespace_of(release)
        notes = {"meta.helm.sh/release-name": name, "meta.helm.sh/release-namespace": namespace}
        notes |= dig(release, "spec", "commonMetadata", "annotations", default={})
        objects = [obj for obj in (*rendered.objects, *rendered.excluded) if "helm.sh/hook" not in annotations_of(obj)]
        for obj in objects:
            place = namespace_of(obj) or namespace if (await api.resource_of(obj)).namespaced else None
            obj["metadata"] |= {
                "labels": labels_of(obj) | labels,
                "annotations": annotations_of(obj) | notes,
                "namespace": place,
            }
        return objects

    async def _apply(self, release: Object, wanted: list[Object]) -> list[str]:
        api, failures = self._runtime.api, []
        if dig(release, "spec", "install", "createNamespace") and not await api.get(
            f"/api/v1/namespaces/{_identity(release)[1]}"
        ):
            await api.create(new("v1", "Namespace", _identity(release)[1]))
        for obj in prerequisites_first(wanted):
            try:
                await api.apply(obj, MANAGER)
            except ApiError as error:
                failures.append(str(error))
        return failures

    async def _drop(self, entries: list[Object]) -> None:
        for entry in entries:
            namespace, rest = entry["id"].split("_", 1)
            name, group, kind = rest.rsplit("_", 2)
            path = await self._runtime.api.path_of(
                new(f"{group}/{entry['v']}".lstrip("/"), kind, name.replace("__", ":"), namespace)
            )
            if (live := await self._runtime.api.get(path)) and annotations_of(live).get(
                "helm.sh/resource-policy"
            ) != "keep":
                await self._runtime.api.delete(path)


def _entry(obj: Object) -> Object:
    identity = "_".join((namespace_of(obj), name_of(obj).replace(":", "__"), group_of(obj), obj["kind"]))
    return {"id": identity, "v": obj["apiVersion"].rpartition("/")[2]}
