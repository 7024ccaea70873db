"""kustomize-controller for a folder of plain manifests, and source-controller for its Git source. It never prunes."""

from lab.kube import git_client
from lab.kube.api import ApiError, Resource
from lab.kube.flux.kinds import GIT_REPOSITORIES, KUSTOMIZATIONS, runs
from lab.kube.objects import (
    Object,
    annotations_of,
    condition,
    dig,
    labels_of,
    name_of,
    namespace_of,
    prerequisites_first,
)
from lab.kube.render import Sources
from lab.kube.runtime import Cache, Runtime
from lab.seam import KubeError

_MANAGER = "kustomize-controller"
_REQUESTED = "reconcile.fluxcd.io/requestedAt"
_SECRETS = Resource("v1", "secrets")
# Seconds until a failure is tried again. Neither controller watches the Secret.
_RETRY = 60


class _FetchFailed(Exception):
    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def _trigger(obj: Object | None) -> object:
    return obj and (obj["metadata"]["generation"], annotations_of(obj).get(_REQUESTED))


class Kustomizations:
    def __init__(self, runtime: Runtime, sources: Sources, has_real_source_controller: bool) -> None:
        self._runtime, self._sources = runtime, sources
        self._writes_source_status = not has_real_source_controller
        self._cache: Cache | None = None
        self._queue = runtime.queue(self._reconcile)
        runtime.pods.listeners.append(self._pod_changed)

    def announce_push(self) -> None:
        self._queue.add()

    def _pod_changed(self, _old: Object | None, pod: Object | None) -> None:
        if runs(pod, _MANAGER) and not self._cache:
            self._cache = self._runtime.cache(KUSTOMIZATIONS)
            for cache in (self._cache, self._runtime.cache(GIT_REPOSITORIES)):
                cache.listeners.append(self._object_changed)

    def _object_changed(self, old: Object | None, new: Object | None) -> None:
        if new and _trigger(old) != _trigger(new):
            self._queue.add_later("", 0.2)

    async def _reconcile(self, _key: str) -> None:
        for own in self._cache or ():
            if not own["spec"].get("suspend"):
                await self._report(KUSTOMIZATIONS, own, *await self._sync(own))

    async def _sync(self, own: Object) -> tuple[bool, str, str]:
        """Return the status, reason and message of the Kustomization's condition Ready."""
        api, path = self._runtime.api, own["spec"]["path"]
        repository = await api.get(GIT_REPOSITORIES.path(namespace_of(own), own["spec"]["sourceRef"]["name"]))
        if not repository:
            return False, "ArtifactFailed", "Source artifact not found, retrying in 30s"
        try:
            commit, objects = await self._fetch(repository, path)
        except _FetchFailed as failure:
            await self._report(GIT_REPOSITORIES, repository, False, failure.reason, str(failure))
            self._queue.add_later("", _RETRY)
            # With an earlier artifact, it goes on applying that.
            if dig(own, "status", "conditions", default=[{}])[0].get("status") == "True":
                return True, "ReconciliationSucceeded", own["status"]["conditions"][0]["message"]
            return False, "ArtifactFailed", "Source artifact not found, retrying in 30s"
        await self._report(GIT_REPOSITORIES, repository, True, "Succeeded", f"stored artifact for revision '{commit}'")
        if objects is None:
            return False, "ArtifactFailed", f"kustomization path not found: stat {path}: no such file or directory"
        marks = {
            "kustomize.toolkit.fluxcd.io/name": name_of(own),
            "kustomize.toolkit.fluxcd.io/namespace": namespace_of(own),
        }
        try:
            for obj in prerequisites_first(objects):
                await api.apply(obj | {"metadata": obj["metadata"] | {"labels": labels_of(obj) | marks}}, _MANAGER)
        except ApiError as error:
            self._queue.add_later("", _RETRY)
            return False, "ReconciliationFailed", str(error)
        return True, "ReconciliationSucceeded", f"Applied revision: {commit}"

    async def _fetch(self, repository: Object, path: str) -> tuple[str, list[Object] | None]:
        """Return the commit, and the folder's objects if it has the folder."""
        url, authorization = repository["spec"]["url"], await self._authorization(repository)
        revision = next(iter(dig(repository, "spec", "ref", default={}).values()), "master")
        failed = f"failed to checkout and determine revision: unable to clone '{url}'"
        try:
            return await git_client.read_folder(self._sources, url, revision, path, authorization)
        except git_client.MissingPath as missing:
            return missing.commit, None
        except git_client.EmptyRepository:
            raise _FetchFailed("EmptyGitRepository", "git repository is empty") from None
        except git_client.UnknownRevision:
            cause = f'couldn\'t find remote ref "refs/heads/{revision}"'
            raise _FetchFailed("GitOperationFailed", f"{failed}: {cause}") from None
        except KubeError as error:
            raise _FetchFailed("GitOperationFailed", f"{failed}: {error}") from None

    async def _authorization(self, repository: Object) -> str:
        if not (name := dig(repository, "spec", "secretRef", "name")):
            return ""
        namespace = namespace_of(repository)
        if not (secret := await self._runtime.api.get(_SECRETS.path(namespace, name))):
            message = f"failed to get secret '{namespace}/{name}': secrets \"{name}\" not found"
            raise _FetchFailed("AuthenticationFailed", message)
        values = git_client.secret_values(secret)
        if "bearerToken" in values:
            return f"Bearer {values['bearerToken']}"
        if values.get("password") and not values.get("username"):
            cause = "invalid 'http' auth option: 'password' requires 'username' to be set"
            raise _FetchFailed("AuthenticationFailed", f"failed to configure authentication options: {cause}")
        return git_client.basic(values["username"], values.get("password", "")) if values.get("username") else ""

    async def _report(self, resource: Resource, obj: Object, is_ready: bool, reason: str, message: str) -> None:
        if resource is GIT_REPOSITORIES and not self._writes_source_status:
            return
        ready = condition(obj.get("status"), "Ready", is_ready, reason, message)
        status = {
            "conditions": [ready | {"observedGeneration": obj["metadata"]["generation"]}],
            "lastHandledReconcileAt": annotations_of(obj).get(_REQUESTED),
        }
        await self._runtime.api.patch(f"{resource.path_of(obj)}/status", {"status": status})
