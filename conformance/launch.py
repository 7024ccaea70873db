"""`make conformance`: makes the run's folder, runs the molecule scenario, and prints the report."""

import os
import shlex
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

from conformance import environment, options, scenario
from conformance.folder import RunFolder
from conformance.results import Results

# The file is not named molecule.yml, so that `molecule test --all` does not find it.
SCENARIO_FILE = "molecule/conformance/scenario.yml"


def launch() -> int:
    chosen = options.parse(os.environ)
    folder = RunFolder(Path(os.environ.get("OUT") or _default_folder()))
    folder.create()
    folder.save(chosen)
    environment.link_collection(folder, chosen.collection)
    (folder.programs / "talosctl").symlink_to(environment.users_talosctl(os.environ))
    print(f"To follow the playbooks: tail -f {shlex.quote(str(folder.log_file))}", flush=True)
    settings = {
        "CONFORMANCE_RUN": str(folder.root),
        "MOLECULE_GLOB": SCENARIO_FILE,
        "MOLECULE_EPHEMERAL_DIRECTORY": str(folder.root / "molecule"),
    }
    try:
        code = subprocess.run(
            [environment.VENV_BIN / "molecule", "test", "--scenario-name", "conformance"],
            cwd=options.CHECKOUT,
            env=environment.for_molecule(os.environ) | settings,
            stdin=subprocess.DEVNULL,
            check=False,
        ).returncode
    except KeyboardInterrupt:
        scenario.clean_up(folder)
        code = 130
    _conclude(folder, chosen)
    return code


def _default_folder() -> Path:
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    return state / "bronze-talos" / "conformance" / f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}"


def _conclude(folder: RunFolder, chosen: options.Options) -> None:
    if not folder.has(Results):
        print(f"\nNo step ran.\n{folder.log_file.read_text()}")
        return
    print(f"\n{folder.report.read_text()}\nThis report is {folder.report}.")
    if chosen.on_lab:
        if chosen.keep:
            print(f"The lab still runs. To stop it: lab down {shlex.quote(str(folder.lab))}")
    elif not any(row.step == "destroy" and row.outcome == "passed" for row in folder.load(Results).rows):
        command = shlex.join([sys.executable, "-m", "conformance", "step", str(folder.root), "destroy"])
        print(f"The machines were not wiped. The cluster's secrets and kubeconfig are in {folder.cluster}.")
        print(f"To wipe them, run this in {options.CHECKOUT}: {command}")
