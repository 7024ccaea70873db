"""kustomize-controller, for a folder of plain manifests. It never prunes."""

from lab.kube.flux.kinds import GIT_REPOSITORIES, KUSTOMIZATIONS, runs
from lab.kube.objects import Object, dig, labels_of, name_of, namespace_of, prerequisites_first
from lab.kube.render import Sources, render
from lab.kube.runtime import Cache, Runtime

_MANAGER = "kustomize-controller"


class Kustomizations:
    def __init__(self, runtime: Runtime, sources: Sources) -> None:
        self._runtime, self._sources = runtime, sources
        self._cache: Cache | None = None
        self._queue = runtime.queue(self._reconcile)
        runtime.pods.listeners.append(self._pod_changed)

    def announce_push(self) -> None:
        self._queue.add()

    def _pod_changed(self, _old: Object | None, pod: Object | None) -> None:
        if runs(pod, _MANAGER) and not self._cache:
            self._cache = self._runtime.cache(KUSTOMIZATIONS)
            self._cache.listeners.append(lambda old, _new: None if old else self._queue.add())

    async def _reconcile(self, _key: str) -> None:
        api = self._runtime.api
        for own in self._cache or ():
            path = GIT_REPOSITORIES.path(namespace_of(own), own["spec"]["sourceRef"]["name"])
            repository = (await api.request("GET", path))["spec"]
            revision = next(iter(dig(repository, "ref", default={}).values()), "master")
            source = {"repoURL": repository["url"], "path": own["spec"]["path"], "targetRevision": revision}
            marks = {
                "kustomize.toolkit.fluxcd.io/name": name_of(own),
                "kustomize.toolkit.fluxcd.io/namespace": namespace_of(own),
            }
            for obj in prerequisites_first((await render(api, own, source, self._sources)).objects):
                await api.apply(obj | {"metadata": obj["metadata"] | {"labels": labels_of(obj) | marks}}, _MANAGER)
