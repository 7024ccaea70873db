"""Charts and clients. A rehearsal cannot download any, so the lab serves those that the user has."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from lab import programs
from lab.downloads import PLATFORM
from lab.factory import minor
from lab.kube.charts import build_repository
from lab.layout import LabError
from lab.rehearsal.inventory import CHART_VARIABLES, Host

ARCHIVE = re.compile(r"(?P<chart>.+)-(?P<version>\d+\.\d+\.(?P<patch>\d+))\.tgz")
# The lab's own charts have patch numbers from here on, and an earlier lab may have left them in the cache.
FIRST_STAND_IN = 90
SMALLEST_CLIENT = 20 * 1024**2
RELEASES = "https://github.com/siderolabs/talos/releases/download"


def publish_charts(folder: Path, sources: Sequence[Path], host: Host | None, notes: list[str]) -> dict[str, str]:
    """Build a Helm repository in the folder, and return the variables that select its charts."""
    stand_ins = build_repository(folder)
    variables: dict[str, str] = {}
    for chart, prefix in CHART_VARIABLES.items():
        if host and host.text(f"{prefix}_chart"):
            _add_own(Path(host.text(f"{prefix}_chart")).expanduser(), folder / f"own-{chart}.tgz")
            continue
        real = dict(_real_archives(chart, sources))
        for archive in real.values():
            shutil.copyfile(archive, folder / archive.name)
        wanted = host.text(f"{prefix}_version").removeprefix("v") if host else ""
        if wanted in real:
            continue
        if real and not wanted:
            version = max(real, key=lambda text: tuple(map(int, text.split("."))))
            note = f"The chart {chart} has version {version}, the newest that is at hand."
        else:
            version = stand_ins[f"{prefix}_version"]
            note = f"The chart {chart} is the lab's stand-in, since {wanted or 'a real one'} is not in your cache."
        variables |= {f"{prefix}_version": version, f"{prefix}_sha256": ""}
        if _is_used(chart, host):
            notes.append(note)
    done = subprocess.run([programs.command("helm"), "repo", "index", folder], capture_output=True, text=True)
    if done.returncode:
        raise LabError(f"helm cannot index the charts: {done.stderr.strip()}")
    return variables


def _add_own(archive: Path, target: Path) -> None:
    """The playbooks read it from its own place, and report it if it is missing. Argo CD and Flux need it here."""
    if archive.is_file():
        shutil.copyfile(archive, target)


def _real_archives(chart: str, sources: Sequence[Path]) -> Iterator[tuple[str, Path]]:
    for path in (path for source in sources for path in source.glob("*.tgz")):
        if (name := ARCHIVE.fullmatch(path.name)) and name["chart"] == chart and int(name["patch"]) < FIRST_STAND_IN:
            yield name["version"], path


def _is_used(chart: str, host: Host | None) -> bool:
    cni, gitops = (host.text(name).lower() if host else "" for name in ("talos_cni", "talos_gitops"))
    return chart in (cni or "cilium", {"": "argo-cd", "argocd": "argo-cd", "flux": "flux2"}.get(gitops))


def gather_clients(folder: Path, cache: Path) -> None:
    """Fill a folder for LAB_PROGRAMS: what the user's has, and any newer talosctl from PATH or the cache."""
    folder.mkdir()
    for path in programs.folder().glob("*"):
        (folder / path.name).symlink_to(path)
    readable = (Path(each) for each in os.get_exec_path() if os.access(each, os.R_OK | os.X_OK))
    on_path = (path for each in readable for path in each.glob("talosctl*"))
    candidates = dict.fromkeys(path.resolve() for path in (*on_path, *cache.rglob("talosctl*")))
    links = {each: folder / f"talosctl-1.{each}" for each in programs.NEWER_TALOSCTLS}
    for path in candidates:
        if all(link.exists() for link in links.values()):
            return
        if _is_client(path) and (link := links.get(_client_minor(path))) and not link.is_symlink():
            link.symlink_to(path)


def _is_client(path: Path) -> bool:
    """The lab reads Talos's API from the compiled file, so a script or a version manager's shim is of no use."""
    return path.name.startswith("talosctl") and path.is_file() and path.stat().st_size > SMALLEST_CLIENT


def _client_minor(path: Path) -> int:
    """Return 0 for a file that is no talosctl."""
    try:
        printed = subprocess.run([path, "version", "--client", "--short"], capture_output=True, timeout=30).stdout
    except (OSError, subprocess.TimeoutExpired):
        return 0
    version = re.search(rb"\bv1\.(\d+)\.", printed)
    return int(version[1]) if version else 0


def require_clients(versions: Iterable[str], user_folder: Path) -> None:
    for version in sorted(set(versions)):
        if not programs.own_talosctl(minor(version)):
            raise LabError(
                f"machines with Talos {version} need that version's talosctl, and a rehearsal cannot download it. "
                f"Save {RELEASES}/{version}/talosctl-{PLATFORM} as {user_folder / f'talosctl-1.{minor(version)}'}, "
                "and make it executable"
            )
