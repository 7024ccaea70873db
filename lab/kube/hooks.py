"""Small HTTP servers that the API server calls back."""

import ssl
from collections.abc import Callable

from aiohttp import web

from lab.kube.objects import Object, dig
from lab.seam import OnWrite


class Hook:
    """Answers each JSON document that is posted to it."""

    def __init__(self, answer: Callable[[Object], Object]) -> None:
        async def handle(request: web.BaseRequest) -> web.Response:
            return web.json_response(answer(await request.json()))

        self._runner = web.ServerRunner(web.Server(handle, access_log=None), shutdown_timeout=0.1)

    async def start(self, address: str, tls: ssl.SSLContext | None = None) -> str:
        await self._runner.setup()
        await web.TCPSite(self._runner, address, 0, ssl_context=tls).start()
        return f"{'https' if tls else 'http'}://{address}:{self._runner.addresses[0][1]}/"

    async def stop(self) -> None:
        await self._runner.cleanup()


def write_reporter(on_write: OnWrite) -> Hook:
    """An audit webhook that passes on the writes that took effect."""

    def report(events: Object) -> Object:
        for event in events["items"]:
            if dig(event, "responseStatus", "code", default=200) < 300 and "dryRun=" not in event["requestURI"]:
                target = event.get("objectRef", {})
                resource = "/".join(filter(None, (target.get("resource"), target.get("subresource"))))
                on_write(f"{event['verb']} {resource} {target.get('name', '')}".strip())
        return {}

    return Hook(report)
