"""A rehearsal from its start to its verdict."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lab import client, downloads, programs
from lab.factory import minor
from lab.journal import describe_harm
from lab.layout import LabError, Layout
from lab.rehearsal import blueprint, inventory, isolation, kernel, supplies, workspace
from lab.rehearsal.inventory import CHART_VARIABLES, CREDENTIALS, FINGERPRINT, Host
from lab.rehearsal.lan import Network

NOT_FOUND, NOT_EXECUTABLE = 127, 126
# What blank machines boot if there is no inventory: the newest of these whose client is at hand.
BLANK_VERSIONS = ("v1.14.0", "v1.13.9", "v1.12.6")
PROGRAMS = ("git", "talosctl", "helm", "etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")


@dataclass(frozen=True)
class Request:
    project: Path
    command: Sequence[str]
    inventories: Sequence[str]
    cluster: str | None
    talos_version: str | None
    blank: int
    subnet: Network
    keep: Path | None


def rehearse(request: Request) -> int:
    if sys.platform != "linux":
        raise LabError("a rehearsal needs Linux; use a virtual machine")
    if not request.project.is_dir():
        raise LabError(f"{request.project} is not a folder")
    if running := os.environ.get("LAB_REHEARSAL"):
        return _join(request, Layout(running))
    for name in PROGRAMS:
        programs.command(name)
    if request.keep:
        _make_kept_folder(request.keep, request.project)
        return isolation.run(_Rehearsal(request, request.keep).run, request.keep, in_memory=False)
    with tempfile.TemporaryDirectory(prefix="rehearsal-") as folder:
        scratch = Path(folder).resolve()
        return isolation.run(_Rehearsal(request, scratch).run, scratch, in_memory=True)


def _make_kept_folder(folder: Path, project: Path) -> None:
    if folder.is_relative_to(project):
        raise LabError(f"--keep names a folder in {project}, which a rehearsal does not change; choose another")
    if folder.exists() and any(folder.iterdir()):
        raise LabError(f"--keep needs a new or empty folder, and {folder} is not empty")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)


def _join(request: Request, layout: Layout) -> int:
    """Within a rehearsal, as when it runs molecule, the command meets the machines that are there."""
    try:
        isolation.require_only_loopback()
        client.ask(layout, {"command": "writes"})
    except (LabError, OSError) as error:
        raise LabError(f"LAB_REHEARSAL is set, but this is no rehearsal ({error}); unset the variable") from None
    if not request.project.samefile(layout.root / "project"):
        raise LabError(f"this is a rehearsal already, of another project than {request.project}")
    return _run_command(request)


def _run_command(request: Request) -> int:
    settings = {"PWD": str(request.project)}
    if request.inventories:
        settings["ANSIBLE_INVENTORY"] = ",".join(request.inventories)
    try:
        command = subprocess.Popen(request.command, cwd=request.project, env=os.environ | settings)
    except OSError as error:
        _say(f"{request.command[0]} cannot be run: {error.strerror}")
        return NOT_FOUND if isinstance(error, FileNotFoundError) else NOT_EXECUTABLE
    return isolation.wait_for(command)


def _say(text: str) -> None:
    print(f"lab: {text}", file=sys.stderr, flush=True)


class _Rehearsal:
    """All of it runs inside the namespaces."""

    def __init__(self, request: Request, scratch: Path) -> None:
        self._request = request
        self._scratch = scratch
        self._layout = Layout(scratch)
        self._notes: list[str] = []
        self._user_programs = programs.folder()
        self._user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "bronze-talos")

    def run(self) -> int:
        request, scratch = self._request, self._scratch
        os.chdir(request.project)
        supplies.gather_clients(scratch / "programs", self._user_cache)
        os.environ["LAB_PROGRAMS"] = str(scratch / "programs")
        workspace.enter_environment(scratch)
        found = inventory.read(request.project, request.command, request.inventories)
        hosts = found.hosts_of(request.cluster)
        machines = self._design(hosts)
        had_bundle = bool(hosts) and _has_bundle(hosts[0])
        workspace.cover_with_copies(request.project, found, scratch, self._notes)
        workspace.publish_names(machines.lan.names, scratch)
        # The working directory is still the original, beneath the copy.
        os.chdir(request.project)
        if hosts and hosts[0].folder.is_dir():
            self._prepare_cluster_folder(hosts[0], had_bundle)
        machines.save(scratch / "blueprint.pickle")
        client.up(self._layout, {"blueprint": str(scratch / "blueprint.pickle"), "reboot_seconds": 1.0})
        self._override(hosts, found)
        self._announce(machines)
        return self._verdict(_run_command(request))

    def _design(self, hosts: Sequence[Host]) -> blueprint.Blueprint:
        request = self._request
        if not hosts and not request.blank:
            raise LabError(
                f"the inventory of {request.project} has no host in the groups talos_controlplane and talos_worker. "
                "Name it with --inventory, or ask for machines without one with --blank N"
            )
        machines = blueprint.fitted_to(hosts, request.talos_version, self._notes)
        newest = next(each for each in BLANK_VERSIONS if programs.own_talosctl(minor(each)))
        usual = hosts[0].text("talos_version") if hosts else newest
        machines.add_blank(request.blank, request.subnet, request.talos_version or usual)
        # An upgrade leads from what the machines boot to talos_version.
        versions = [*(each.version for each in machines.machines), *map(blueprint.version_of, hosts)]
        supplies.require_clients(versions, self._user_programs)
        return machines

    def _prepare_cluster_folder(self, host: Host, had_bundle: bool) -> None:
        # `lab commit` looks for the export there.
        in_lab = self._layout.root / "clusters" / host.cluster
        in_lab.mkdir(parents=True)
        kernel.bind(host.folder, in_lab)
        if had_bundle:
            _write_bundle(host)

    def _override(self, hosts: Sequence[Host], found: inventory.Inventory) -> None:
        """Write the variables that lead every play to the lab's servers, and have Ansible load them."""
        authority = (self._layout.state / blueprint.AUTHORITY_FILE).read_text()
        sources = [self._user_cache / "charts", *found.chart_folders]
        for_all: dict[str, Any] = {
            "talos_secrets": "",
            "talos_proxy": "",
            "talos_image_factory": f"http://{authority}",
            **downloads.variables(authority),
            **{f"{prefix}_repo": f"http://{authority}/charts" for prefix in CHART_VARIABLES.values()},
            **supplies.publish_charts(self._layout.charts, sources, next(iter(hosts), None), self._notes),
        }
        if hosts:
            for_all |= self._cluster_overrides(hosts[0])
        machines = json.loads(self._layout.machines.read_text())
        # No key can be made to have a given fingerprint.
        shown = {host.name: machines[host.name]["fingerprint"] for host in hosts if FINGERPRINT in host.flags}
        overrides = {"for_all": for_all, "by_host": {FINGERPRINT: shown} if shown else {}}
        (self._scratch / "overrides.json").write_text(json.dumps(overrides, indent=2))
        plugins = [str(Path(__file__).with_name("callback_plugins")), *found.callback_path]
        os.environ.update(ANSIBLE_CALLBACK_PLUGINS=os.pathsep.join(plugins), ANSIBLE_LOAD_CALLBACK_PLUGINS="1")

    def _cluster_overrides(self, host: Host) -> dict[str, Any]:
        overrides: dict[str, Any] = {name: "" for name in CREDENTIALS if name in host.flags}
        overrides |= {name: str(self._scratch / name.removeprefix("talos_")) for name in workspace.output_folders(host)}
        # The rule in .sops.yaml may name a key service.
        if host.text("talos_encrypt_secrets").lower() == "sops":
            overrides["talos_encrypt_secrets"] = False
        if "talos_gitops_path" in host.flags:
            overrides["talos_gitops_path"] = ""
        return overrides

    def _announce(self, machines: blueprint.Blueprint) -> None:
        shown = [f"{each.name} ({each.lease})" for each in machines.machines]
        more = f" and {len(shown) - 6} more" if len(shown) > 6 else ""
        _say(f"Rehearsing on a copy of {self._request.project}, with no network.")
        _say(f"Simulated machines wait in maintenance mode: {', '.join(shown[:6])}{more}.")
        for note in dict.fromkeys(self._notes):
            _say(note)

    def _verdict(self, code: int) -> int:
        harms = client.read(self._layout, self._layout.harms)
        for harm in harms:
            _say(f"Harm: {describe_harm(harm)}")
        if code:
            self._say_what_went_wrong_in_the_lab()
            _say(f"The rehearsal failed: the command exited with {code}.")
        elif harms:
            _say(
                'The rehearsal failed: the command did harm. Declare an outage with `lab expect "$LAB_REHEARSAL" KIND`.'
            )
        else:
            _say("The rehearsal passed: the command succeeded, and did no harm.")
        if self._request.keep:
            _say(f"The copy is in {self._scratch / 'project'}, and the lab's log is {self._layout.log}.")
        return code or (1 if harms else 0)

    def _say_what_went_wrong_in_the_lab(self) -> None:
        """Its log goes with the rehearsal, and has what a real machine shows only on its console."""
        log = self._layout.log.read_text()
        for reason in dict.fromkeys(re.findall(r"lab\.talos\.sequences: (.*)", log)):
            _say(reason)
        for error in dict.fromkeys(re.findall(r"^Traceback .*\n(?: .*\n)+(.*)", log, re.MULTILINE)):
            _say(f"The lab itself had an error, and --keep keeps its log: {error}")


def _has_bundle(host: Host) -> bool:
    files = (host.folder / name for name in ("secrets.yaml", "secrets.sops.yaml"))
    return "talos_secrets" in host.flags or any(map(os.path.lexists, files))


def _write_bundle(host: Host) -> None:
    """A project that has no secrets bundle yet gets one from `site`, as it would outside."""
    talosctl = programs.talosctl(minor(host.text("talos_version")))
    generate = [str(talosctl), "gen", "secrets", f"--output-file={host.folder / 'secrets.yaml'}"]
    done = subprocess.run(generate, capture_output=True, text=True)
    if done.returncode:
        raise LabError(f"talosctl cannot make a secrets bundle: {done.stderr.strip()}")
