"""Install the lab's programs, and Helm 4 for the tests, into the virtual environment.

With a prefix name and packages as arguments, it installs only those, built for this machine.
"""

import asyncio
import os
import sys
from pathlib import Path

from rattler import VirtualPackage, install, solve

# `make setup` links the lab into the environment only afterwards.
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from lab.install import PREFIXES, VENV, install_and_exit


async def install_native(prefix_name: str, *packages: str) -> None:
    records = await solve(["conda-forge"], list(packages), virtual_packages=VirtualPackage.detect())
    await install(records, target_prefix=VENV / "programs" / prefix_name, show_progress=False)


if __name__ == "__main__":
    if not sys.argv[1:]:
        # The two helm majors cannot share a prefix.
        install_and_exit({**PREFIXES, "helm4": (["kubernetes-helm==4.2.0"], {"helm4": "helm"})})
    asyncio.run(install_native(*sys.argv[1:]))
    # rattler's threads can abort an interpreter that shuts down while they wind up.
    os._exit(0)
