"""Setting up a site, and the commands that steer it, whether it runs in a daemon or in memory."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lab import faults, inventory
from lab.factory import RELEASE
from lab.git import Repository, password_file
from lab.kube.argocd import real as real_argocd
from lab.kube.charts import build_repository
from lab.kube.flux import real as real_flux
from lab.layout import LabError
from lab.network import Connection
from lab.site import Site
from lab.talos import descriptors
from lab.talos.machine import Machine

# Per kind of machine: the option that counts them, and the subnet and place at which their addresses begin.
RACKS = {"cp": ("controlplanes", 0, 10), "w": ("workers", 1, 0), "spare": ("spare", 100, 0)}


def populate(site: Site, options: dict[str, Any], doorman: Callable[[Machine], Connection]) -> None:
    """Add the machines that the options of `lab up` ask for, and write the charts and the inventory."""
    layout, block = site.layout, site.block
    if not RELEASE.fullmatch(options["talos_version"]):
        raise LabError(f"the lab has no Talos {options['talos_version']}; it knows v1.11.0 to v1.15.11")
    real_gitops = options["gitops"] if options["real_gitops"] else ""
    if real_gitops == "argocd":
        real_argocd.require_usable()
    flux_crds = real_flux.require_usable() if real_gitops == "flux" else None
    descriptors.pool()
    site.kubernetes.real_gitops = real_gitops
    medium = site.factory.boot_medium(options["talos_version"], [])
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
    is_private = bool(options.get("private_git"))
    options = options | {"git": options["git"] or is_private}
    password_file(layout.git).unlink(missing_ok=True)
    if options["git"]:
        Repository(layout).create(private=is_private)
    layout.charts.mkdir(exist_ok=True)
    chart = Path(options["cilium_chart"]) if options["cilium_chart"] else None
    inventory.write(layout, block, options, groups, build_repository(layout.charts, chart, flux_crds))


async def run_command(site: Site, request: dict[str, Any]) -> str:
    """Carry out one command of the command line, and return what it prints."""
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
