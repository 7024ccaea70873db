"""What upgrade.yml costs for each node, beyond the time for which the node reboots.

The lab has no volumes to rebuild. Its short drains, the preflight and the snapshot all count as overhead.
"""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path

from converged import CONTROLPLANES
from measuring import measure, playbook

MOST_SECONDS = 5.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=7)
    parser.add_argument("--reboot-seconds", type=float, default=1)
    options = parser.parse_args()
    nodes = CONTROLPLANES + options.workers
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    directory = tempfile.mkdtemp(prefix="bronze-bench-")
    os.chdir(directory)
    sizes = f"--controlplanes={CONTROLPLANES}", f"--workers={options.workers}"
    measure("lab", "up", ".", *sizes, f"--reboot-seconds={options.reboot_seconds}")
    try:
        playbook("site")
        seconds = playbook("upgrade", "--extra-vars", "talos_version=v1.12.7").seconds
        playbook("plan", "--extra-vars", "talos_version=v1.12.7 talos_fail_on_drift=true")
        measure("lab", "audit", ".")
    finally:
        measure("lab", "down", ".")
        shutil.rmtree(directory)
    overhead = seconds / nodes - options.reboot_seconds
    print(f"{nodes} nodes in {seconds:.1f} s: {overhead:.1f} s of overhead for each (target {MOST_SECONDS})")
    sys.exit("the overhead is too high" if overhead > MOST_SECONDS else 0)


if __name__ == "__main__":
    main()
