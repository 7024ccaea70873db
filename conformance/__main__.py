"""The command line. `make conformance` calls `launch`, and the scenario's playbooks call the rest."""

import argparse
import sys
from pathlib import Path

from conformance import scenario
from conformance.errors import Failure
from conformance.folder import RunFolder
from conformance.launch import launch
from conformance.options import STEPS

PHASES = {
    "create": scenario.create,
    "prepare": scenario.prepare,
    "verify": scenario.verify,
    "clean-up": scenario.clean_up,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m conformance", description="See docs/guides/conformance.md.")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("launch")
    for name in (*PHASES, "step"):
        commands.add_parser(name).add_argument("folder", type=Path, help="the folder of the run")
    commands.choices["step"].add_argument("name", choices=STEPS)
    arguments = parser.parse_args()
    folder = None if arguments.command == "launch" else RunFolder(arguments.folder)
    try:
        if folder is None:
            return launch()
        if arguments.command == "step":
            print(scenario.step(folder, arguments.name))
        else:
            PHASES[arguments.command](folder)
    except Failure as error:
        print(error, file=sys.stderr)
        if folder and folder.log_file.exists():
            folder.log(str(error))
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
