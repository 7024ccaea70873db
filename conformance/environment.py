"""The environment in which the collection runs: the user's Ansible settings, talosctl, and the collection itself."""

import json
import os
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from conformance.errors import Failure
from conformance.folder import RunFolder

VENV_BIN = Path(sys.executable).parent
# Molecule sets ANSIBLE_ variables for its own plays, so the user's travel past it in this one.
USER_SETTINGS = "CONFORMANCE_ANSIBLE_SETTINGS"
# The Makefile saves PATH here before it puts the virtual environment first.
USER_PATH = "CONFORMANCE_USER_PATH"


def for_molecule(environment: Mapping[str, str]) -> dict[str, str]:
    settings = {name: value for name, value in environment.items() if name.startswith("ANSIBLE_")}
    path = os.pathsep.join([str(VENV_BIN), environment.get("PATH", os.defpath)])
    return {**_without_ansible(environment), USER_SETTINGS: json.dumps(settings), "PATH": path}


def for_playbooks(folder: RunFolder) -> dict[str, str]:
    environment = dict(os.environ)
    if USER_SETTINGS in environment:
        environment = _without_ansible(environment) | json.loads(environment[USER_SETTINGS])
    if folder.lab.exists():
        # What is downloaded from a lab is of no use once that lab is gone.
        environment["XDG_CACHE_HOME"] = str(folder.root / "cache")
    return environment | {
        "PATH": os.pathsep.join([str(VENV_BIN), environment.get("PATH", os.defpath)]),
        "ANSIBLE_NOCOLOR": "1",
        "ANSIBLE_FORCE_COLOR": "0",
        "PYTHONUNBUFFERED": "1",
    }


def users_talosctl(environment: Mapping[str, str]) -> Path:
    """Return the client for the scenario's own reads: the first on the user's PATH, or else that of `.venv`."""
    path = environment.get(USER_PATH) or environment.get("PATH", os.defpath)
    found = shutil.which("talosctl", path=os.pathsep.join([path, str(VENV_BIN)]))
    if not found:
        raise Failure("There is no talosctl on PATH.")
    return Path(found).absolute()


def link_collection(folder: RunFolder, checkout: Path) -> None:
    target = folder.collections / "ansible_collections" / "bronze" / "talos"
    target.mkdir(parents=True)
    # A link to the whole checkout would make a loop if the run's folder is inside it.
    for entry in checkout.iterdir():
        if not folder.root.resolve().is_relative_to(entry.resolve()) and not entry.name.startswith("."):
            (target / entry.name).symlink_to(entry)


def _without_ansible(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if not name.startswith(("ANSIBLE_", "MOLECULE_"))}
