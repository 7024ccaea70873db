"""The real talhelper and topf, where `LAB_PROGRAMS` has them. Neither is let near a network."""

import subprocess

from ansible_collections.bronze.talos.plugins.module_utils._clients.talosctl import Talosctl
from ansible_collections.bronze.talos.plugins.module_utils._config.compare import compare, reencoded
from ansible_collections.bronze.talos.plugins.module_utils._config.paths import show
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine_config import MachineConfig
from lab import programs
from support.lab import BIN

RENDER = {
    "talhelper": ["genconfig", "--offline-mode", "--no-gitignore", "--out-dir"],
    "topf": ["--confirm=false", "render", "--output"],
}


def has_peer(name):
    return (programs.folder() / name).is_file()


def differences_from_peer(name, project, ours, environment=None):
    """By host and path: what the peer renders in its project's folder, and what we do."""
    out, environment = project.parent / f"by-{name}", {"PATH": str(BIN), "HOME": str(project), **(environment or {})}
    done = subprocess.run(
        [programs.folder() / name, *RENDER[name], out], cwd=project, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    found, talosctl = {}, Talosctl(environment)
    for host, config in ours.items():
        (path,) = (each for each in out.glob("*.yaml") if host in (each.stem, each.stem.partition("-")[2]))
        theirs = reencoded(talosctl, MachineConfig(path.read_text()))
        found |= {(host, show(each.path)): (each.before, each.after) for each in compare(theirs, config)}
    return found
