"""Talos watches its own Node, and does not call a machine ready before Kubernetes does."""

from __future__ import annotations

from collections.abc import Callable

from lab.kube.api import NODES, Api
from lab.kube.objects import Object, is_ready, name_of
from lab.kube.runtime import Cache
from lab.talos import pki
from lab.talos.config import Config


async def watch_readiness(server: str, config: Config, report: Callable[[str, bool], None]) -> None:
    """One watch for all the machines. It reports a Node's name whenever its readiness changes, until cancelled."""

    def compare(old: Object | None, new: Object | None) -> None:
        if is_ready(old) != is_ready(new):
            report(name_of(new or old or {}), is_ready(new))

    api = Api(server, pki.admin_context(config.get("cluster.ca")))
    try:
        nodes = Cache(api, NODES)
        nodes.listeners.append(compare)
        await nodes.run()
    finally:
        await api.close()
