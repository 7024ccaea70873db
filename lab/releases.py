"""The Talos releases that the lab's Image Factory lists."""

import json
from pathlib import Path

from aiohttp import web

# The last patch release of each minor version, from Talos's tags.
LAST_PATCH = {11: 6, 12: 11, 13: 9, 14: 0}


class Releases:
    """The file may name further releases as `published`, and as `broken` those that the factory has taken back."""

    def __init__(self, file: Path | None) -> None:
        self._file = file

    def named(self, key: str) -> list[str]:
        if self._file is None or not self._file.exists():
            return []
        return list(json.loads(self._file.read_text()).get(key, []))

    async def serve(self, request: web.Request) -> web.Response:
        broken = self.named("broken")
        if request.query.get("broken") == "true":
            # Go writes an empty list as null.
            return web.json_response(broken or None)
        releases = [f"v1.{minor}.{patch}" for minor, last in LAST_PATCH.items() for patch in range(last + 1)]
        return web.json_response([each for each in (*releases, *self.named("published")) if each not in broken])
