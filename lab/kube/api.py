"""A small asynchronous client for the Kubernetes API."""

import json
import ssl
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

import aiohttp

from lab.kube.objects import Object, name_of, namespace_of
from lab.seam import KubeError

MERGE = "application/merge-patch+json"
APPLY = "application/apply-patch+yaml"


class ApiError(KubeError):
    """A refusal, with its HTTP status; the status is 0 when the server did not answer."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Resource:
    api_version: str
    plural: str
    namespaced: bool = True

    def path(self, namespace: str = "", name: str = "") -> str:
        root = "apis" if "/" in self.api_version else "api"
        scope = f"namespaces/{namespace}" if namespace and self.namespaced else ""
        return "/" + "/".join(filter(None, (root, self.api_version, scope, self.plural, name)))

    def path_of(self, obj: Object) -> str:
        return self.path(namespace_of(obj), name_of(obj))


NODES = Resource("v1", "nodes", namespaced=False)
PODS = Resource("v1", "pods")
CONFIG_MAPS = Resource("v1", "configmaps")
DAEMON_SETS = Resource("apps/v1", "daemonsets")
CRDS = Resource("apiextensions.k8s.io/v1", "customresourcedefinitions", namespaced=False)


class Api(ABC):
    """What a caller gets may be shared with others, so it must not be changed in place."""

    def __init__(self) -> None:
        self._resources: dict[tuple[str, str], Resource] = {}

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def request(
        self, method: str, path: str, body: Any = None, content_type: str = "application/json", **query: str
    ) -> Object: ...

    @abstractmethod
    def watch(self, path: str, version: str) -> AsyncIterator[Object]: ...

    async def get(self, path: str) -> Object | None:
        return await self._unless_absent("GET", path)

    async def delete(self, path: str, **options: Any) -> None:
        await self._unless_absent("DELETE", path, {"propagationPolicy": "Background", **options})

    async def patch(self, path: str, changes: Object, **query: str) -> Object:
        return await self.request("PATCH", path, changes, MERGE, **query)

    async def create(self, obj: Object, manager: str = "lab") -> Object:
        resource = await self.resource_of(obj)
        return await self.request("POST", resource.path(namespace_of(obj) or "default"), obj, fieldManager=manager)

    async def apply(self, obj: Object, manager: str = "lab", **query: str) -> Object:
        path = await self.path_of(obj)
        return await self.request("PATCH", path, obj, APPLY, fieldManager=manager, force="true", **query)

    async def path_of(self, obj: Object) -> str:
        return (await self.resource_of(obj)).path(namespace_of(obj) or "default", name_of(obj))

    async def resource_of(self, obj: Object) -> Resource:
        api_version, kind = obj["apiVersion"], obj["kind"]
        if (api_version, kind) not in self._resources:
            served = await self.get(Resource(api_version, "").path()) or {}
            for each in served.get("resources", []):
                if "/" not in each["name"]:
                    self._resources[api_version, each["kind"]] = Resource(api_version, each["name"], each["namespaced"])
        if (api_version, kind) not in self._resources:
            raise ApiError(404, f'no matches for kind "{kind}" in version "{api_version}"')
        return self._resources[api_version, kind]

    async def _unless_absent(self, method: str, path: str, body: Any = None) -> Object | None:
        try:
            return await self.request(method, path, body)
        except ApiError as error:
            if error.status != 404:
                raise
            return None


class HttpApi(Api):
    def __init__(self, url: str, tls: ssl.SSLContext) -> None:
        super().__init__()
        self._session = aiohttp.ClientSession(
            url,
            connector=aiohttp.TCPConnector(ssl=tls, limit=0, keepalive_timeout=60),
            headers={"User-Agent": "lab", "Accept-Encoding": "identity"},
            timeout=aiohttp.ClientTimeout(total=120),
        )

    async def close(self) -> None:
        await self._session.close()

    async def request(
        self, method: str, path: str, body: Any = None, content_type: str = "application/json", **query: str
    ) -> Object:
        data = None if body is None else json.dumps(body)
        headers = {"Content-Type": content_type}
        try:
            async with self._session.request(method, path, data=data, params=query, headers=headers) as response:
                text = await response.text()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ApiError(0, f"the Kubernetes API did not answer {method} {path}: {error}") from error
        answer: Object = json.loads(text) if text.startswith("{") else {"message": text}
        if response.status >= 400:
            raise ApiError(response.status, answer.get("message", text))
        return answer

    async def watch(self, path: str, version: str) -> AsyncIterator[Object]:
        query = {"watch": "true", "resourceVersion": version, "allowWatchBookmarks": "true"}
        try:
            async with self._session.get(path, params=query, timeout=aiohttp.ClientTimeout()) as response:
                if response.status >= 400:
                    raise ApiError(response.status, await response.text())
                rest = b""
                async for chunk in response.content.iter_any():
                    *lines, rest = (rest + chunk).split(b"\n")
                    for line in lines:
                        yield json.loads(line)
        except aiohttp.ClientError as error:
            raise ApiError(0, f"the watch of {path} broke: {error}") from error
