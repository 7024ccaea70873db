"""How long diagnose.yml takes for six nodes, healthy and with some of them dead in the slowest ways."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from measuring import measure, playbook

MOST_SECONDS = 30
# Each adds its faults to those before it. cp1 holds the VIP at first.
STATES = {
    "healthy": [],
    "the endpoint's node and a worker drop packets": [("unplugged", "cp1"), ("unplugged", "w1")],
    "a further worker hangs": [("hung-api", "w2")],
    "a second control plane drops packets, so the API is down": [("unplugged", "cp2")],
}


def main() -> None:
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    directory = tempfile.mkdtemp(prefix="bronze-bench-")
    os.chdir(directory)
    measure("lab", "up", ".", "--controlplanes=3", "--workers=3")
    slowest = 0.0
    try:
        playbook("site")
        for state, faults in STATES.items():
            for fault in faults:
                measure("lab", "fault", ".", *fault)
            cost = playbook("diagnose")
            slowest = max(slowest, cost.seconds)
            print(f"{cost}  {state}", flush=True)
    finally:
        measure("lab", "down", ".")
        shutil.rmtree(directory)
    sys.exit(f"diagnose took more than {MOST_SECONDS} s" if slowest > MOST_SECONDS else 0)


if __name__ == "__main__":
    main()
