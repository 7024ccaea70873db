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

from lab import faults, inventory
from lab.factory import RELEASE
from lab.git import Repository
from lab.kube.argocd import real as real_argocd
from lab.kube.charts import build_repository
from lab.kube.flux import real as real_flux
from lab.layout import LabError, Layout
from lab.network import Block
from lab.seam import KubeError
from lab.site import Site
from lab.talos import descriptors
from lab.talos.apid import Doorman
from lab.talos.machine import Machine

log = logging.getLogger(__name__)

# Per kind of machine: the option that counts them, and the subnet and place at which their addresses begin.
RACKS = {"cp": ("controlplanes", 0, 10), "w": ("workers", 1, 0), "spare": ("spare", 100, 0)}


class Control:
    """Answers the command line: one JSON line each way."""

    def __init__(self, site: Site) -> None:
        self._site = site

    async def __call__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            reply = {"output": await self._run(json.loads(await reader.readline()))}
        except (LabError, KubeError) as error:
            reply = {"error": str(error)}
        except Exception as error:
            log.exception("a command failed")
            reply = {"error": f"{error!r}; see {self._site.layout.log}"}
        writer.write(json.dumps(reply).encode() + b"\n")
        writer.close()

    async def _run(self, request: dict[str, Any]) -> str:
        site = self._site
        match request["command"]:
            case "fault":
                return faults.inject(site, request["name"], request["host"], request["value"])
            case "expect":
                site.journal.expect(" ".join(request["kind"]))
            case "kill-after":
                site.journal.kill_after(request["writes"], Path(request["pidfile"]))
            case "show":
                return json.dumps(site.describe_insides(site.machine(request["host"])), indent=2)
            case "writes":
                return str(site.journal.writes)
            case "volume":
                hosts = [site.machine(name) for name in request["hosts"]]
                await (await site.started_kubernetes()).add_volume(request["name"], hosts)
            case "commit":
                revision = await Repository(site.layout).commit()
                await (await site.started_kubernetes()).announce_push()
                return revision
            case "kube":
                return await (await site.started_kubernetes()).command(request["name"], request["arguments"])
        return ""


def _build(layout: Layout, options: dict[str, Any]) -> Site:
    if not RELEASE.fullmatch(options["talos_version"]):
        raise LabError(f"the lab has no Talos {options['talos_version']}; it knows v1.11.0 to v1.14.11")
    real_gitops = options["gitops"] if options["real_gitops"] else ""
    if real_gitops == "argocd":
        real_argocd.require_usable()
    flux_crds = real_flux.require_usable() if real_gitops == "flux" else None
    descriptors.pool()
    block = Block()
    site = Site(layout, block, options["reboot_seconds"])
    site.kubernetes.real_gitops = real_gitops
    medium, doorman = site.factory.boot_medium(options["talos_version"], []), Doorman(site)
    groups = {
        prefix: {f"{prefix}{index + 1}": block.address(subnet, first + index) for index in range(options[count])}
        for prefix, (count, subnet, first) in RACKS.items()
    }
    for group in groups.values():
        site.machines.extend(Machine(name, address, block, medium, doorman) for name, address in group.items())
    for machine in site.machines:
        machine.follow_config()
        machine.listen()
    site.write_machines()
    layout.charts.mkdir(exist_ok=True)
    chart = Path(options["cilium_chart"]) if options["cilium_chart"] else None
    inventory.write(layout, block, options, groups, build_repository(layout.charts, chart, flux_crds))
    return site


async def _serve(options: dict[str, Any]) -> None:
    layout = Layout(options["directory"])
    site = _build(layout, options)
    application = web.Application()
    application.add_routes([*site.factory.routes(), *Repository(layout).routes(), web.static("/charts", layout.charts)])
    runner = web.AppRunner(application)
    await runner.setup()
    await web.SockSite(runner, site.block.http_socket).start()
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
