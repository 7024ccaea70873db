"""Talos watches its own Node, and does not call a machine ready before Kubernetes does."""

from __future__ import annotations

import ssl
from collections.abc import Callable

from lab.kube.api import NODES, Api
from lab.kube.objects import Object, is_ready, name_of
from lab.kube.runtime import Cache


async def watch_readiness(server: str, tls: ssl.SSLContext, report: Callable[[str, bool], None]) -> None:
    """One watch for all the machines. It reports a Node's name whenever its readiness changes, until cancelled."""

    def compare(old: Object | None, new: Object | None) -> None:
        if is_ready(old) != is_ready(new):
            report(name_of(new or old or {}), is_ready(new))

    api = Api(server, tls)
    try:
        nodes = Cache(api, NODES)
        nodes.listeners.append(compare)
        await nodes.run()
    finally:
        await api.close()
