"""The lab's own client of the in-memory API server. It is handed the stored objects themselves, without JSON."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from lab.kube.api import Api
from lab.kube.memory.apiserver.call import INSIDER, User
from lab.kube.memory.apiserver.server import ApiServer, Listing, Request
from lab.kube.memory.errors import Unsupported, no_such_path
from lab.kube.memory.storage.store import Entry
from lab.kube.objects import Object


class LocalApi(Api):
    def __init__(self, server: ApiServer, user: User = INSIDER, agent: str = "lab", with_owners: bool = False) -> None:
        super().__init__()
        self._server = server
        self._user = user
        self._agent = agent
        self._with_owners = with_owners

    async def close(self) -> None:
        """There is no connection."""

    async def request(
        self, method: str, path: str, body: Any = None, content_type: str = "application/json", **query: str
    ) -> Object:
        try:
            _, answer = self._server.handle(Request(method, path, query, body, content_type, self._user, self._agent))
        except Unsupported as error:
            if self._user == INSIDER:
                self._server.failure = error
            raise
        if isinstance(answer, Entry):
            return self._shown(answer)
        if isinstance(answer, Listing):
            return {**answer.head, "items": [self._shown(each) for each in answer.entries]}
        return {"message": answer} if isinstance(answer, str) else answer

    def _shown(self, entry: Entry) -> Object:
        return entry.whole if self._with_owners else entry.obj

    async def watch(self, path: str, version: str) -> AsyncIterator[Object]:
        """The store keeps no history, so a watch must begin at its present revision."""
        store, target = self._server.store, self._server.target(path)
        if not target:
            raise no_such_path()
        if version != str(store.revision):
            yield {"type": "ERROR", "object": {"kind": "Status", "reason": "Expired", "code": 410}}
            return
        events: asyncio.Queue[Object] = asyncio.Queue()

        def changed(old: Object | None, new: Object | None) -> None:
            if new:
                event, obj = "MODIFIED" if old else "ADDED", new
            elif old:
                event, obj = "DELETED", {**old, "metadata": {**old["metadata"], "resourceVersion": str(store.revision)}}
            if obj["apiVersion"] != target.api_version:
                obj = {**obj, "apiVersion": target.api_version}
            if target.namespace in ("", obj["metadata"].get("namespace")):
                events.put_nowait({"type": event, "object": obj})

        store.listeners[target.kind.resource].append(changed)
        try:
            while True:
                yield await events.get()
        finally:
            store.listeners[target.kind.resource].remove(changed)
