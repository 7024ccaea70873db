"""`lab setup`: install the real programs that the lab runs into its virtual environment, from conda-forge."""

import asyncio
import os
import platform
import shlex
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NoReturn

from rattler import Subdir, VirtualPackage, install, solve

from lab.layout import LabError

VENV = Path(sys.prefix)

# For each conda prefix: its packages, then {name in the environment's bin: name in the package}.
Prefixes = Mapping[str, tuple[list[str], dict[str, str]]]
PREFIXES: Prefixes = {
    "main": (
        [
            "talosctl==1.12.6",
            "kubernetes-helm==3.19.0",
            "etcd==3.4.16",
            "kubernetes-server==1.34.3",
            "kubernetes-client==1.34.3",
        ],
        {
            name: name
            for name in (
                "talosctl",
                "helm",
                "etcd",
                "etcdctl",
                "kube-apiserver",
                "kube-controller-manager",
                "kube-scheduler",
                "kubectl",
            )
        },
    ),
    "sops": (["go-sops>=3.10"], {"sops": "sops"}),
}


def find_emulator() -> str | None:
    """conda-forge has these programs for x86-64 Linux only, so other processors run them under QEMU."""
    if platform.system() != "Linux":
        sys.exit("The lab needs Linux: it binds many loopback addresses and runs Linux builds of Kubernetes.")
    if platform.machine() == "x86_64":
        return None
    return shutil.which("qemu-x86_64-static") or sys.exit(
        f"On {platform.machine()} the programs run under QEMU. Install the package qemu-user-static."
    )


async def install_prefix(prefix: Path, packages: list[str], emulated: bool) -> None:
    # An emulated program cannot use this machine's C library, so it gets conda-forge's.
    specs = [*packages, "sysroot_linux-64>=2.28"] if emulated else packages
    records = await solve(
        ["conda-forge"], specs, platforms=["linux-64", "noarch"], virtual_packages=VirtualPackage.detect()
    )
    await install(records, target_prefix=prefix, platform=Subdir("linux-64"), show_progress=False)


def expose(program: Path, name: str, emulator: str | None) -> None:
    entry = VENV / "bin" / name
    entry.unlink(missing_ok=True)
    if emulator is None:
        entry.symlink_to(program)
        return
    sysroot = program.parents[1] / "x86_64-conda-linux-gnu" / "sysroot"
    entry.write_text(f'#!/bin/sh\nexec {shlex.join([emulator, "-L", str(sysroot), str(program)])} "$@"\n')
    entry.chmod(0o755)


async def _install_all(prefixes: Prefixes) -> None:
    emulator = find_emulator()
    for prefix_name, (packages, programs) in prefixes.items():
        prefix = VENV / "programs" / prefix_name
        try:
            await install_prefix(prefix, packages, emulated=emulator is not None)
        # rattler's errors have no common base.
        except Exception as error:
            raise LabError(f"{', '.join(packages)} cannot be installed from conda-forge: {error}") from None
        for name, packaged_name in programs.items():
            expose(prefix / "bin" / packaged_name, name, emulator)
        print(f"Installed {', '.join(programs)} in {VENV / 'bin'}", flush=True)


def install_and_exit(prefixes: Prefixes = PREFIXES) -> NoReturn:
    if sys.prefix == sys.base_prefix:
        raise LabError(f"the programs would replace those in {VENV / 'bin'}; install the lab in a virtual environment")
    asyncio.run(_install_all(prefixes))
    # rattler's threads can abort an interpreter that shuts down while they wind up.
    os._exit(0)
