"""The background process that is the lab. `lab up` starts it, with its options as JSON."""

from __future__ import annotations

import asyncio
import json
import logging
import os
import resource
import subprocess
import sys
from pathlib import Path
from typing import Any

from aiohttp import web

from lab import downloads
from lab.control import populate, run_command
from lab.git import Repository
from lab.journal import Journal
from lab.layout import LabError, Layout
from lab.network import LoopbackBlock
from lab.rehearsal.blueprint import Blueprint
from lab.rehearsal.lan import LanBlock
from lab.seam import KubeError
from lab.site import Site
from lab.talos.apid import Doorman

log = logging.getLogger(__name__)


class Control:
    """Answers the command line: one JSON line each way."""

    def __init__(self, site: Site) -> None:
        self._site = site

    async def __call__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            reply = {"output": await run_command(self._site, json.loads(await reader.readline()))}
        except (LabError, KubeError) as error:
            reply = {"error": str(error)}
        except Exception as error:
            log.exception("a command failed")
            reply = {"error": f"{error!r}; see {self._site.layout.log}"}
        writer.write(json.dumps(reply).encode() + b"\n")
        writer.close()


async def _serve(options: dict[str, Any]) -> None:
    layout = Layout(options["directory"])
    blueprint = Blueprint.load(Path(options["blueprint"])) if "blueprint" in options else None
    block = LanBlock(blueprint.lan) if blueprint else LoopbackBlock(options["network"])
    site = Site(layout, block, options["reboot_seconds"], Journal(layout))
    if blueprint:
        blueprint.build(site, Doorman(site))
    else:
        populate(site, options, Doorman(site))
    application = web.Application()
    application.add_routes([*site.factory.routes(), *Repository(layout).routes(), web.static("/charts", layout.charts)])
    application.add_routes(downloads.routes())
    runner = web.AppRunner(application)
    await runner.setup()
    await web.SockSite(runner, block.http_socket).start()
    with layout.socket_path() as path:
        control = await asyncio.start_unix_server(Control(site), path)
    _report("ready")
    await control.serve_forever()


def _report(outcome: str) -> None:
    """`lab up` reads our standard output until it closes."""
    print(outcome, flush=True)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())


def main() -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(name)s: %(message)s")
    logging.getLogger("grpclib").setLevel(logging.WARNING)
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
    if os.getpgrp() != os.getpid():
        sys.exit("start the lab with `lab up`")
    # However this process ends, the pipe closes, and the watchdog kills the servers in our process group.
    watchdog = ["sh", "-c", "read -r _; kill -s KILL 0"]
    with subprocess.Popen(watchdog, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL):
        try:
            asyncio.run(_serve(json.loads(sys.argv[1])))
        except (LabError, KubeError) as error:
            _report(str(error))
        except Exception:
            log.exception("the lab failed")


if __name__ == "__main__":
    main()
