"""Install the real programs that the collection and the lab run into the virtual environment.

With a prefix name and packages as arguments, it installs only those, built for this machine.
"""

import asyncio
import os
import platform
import shlex
import shutil
import sys
from pathlib import Path

from rattler import Subdir, VirtualPackage, install, solve

VENV = Path(sys.prefix)

# The two helm majors cannot share a prefix. Each entry: packages, then {name in .venv/bin: name in the package}.
PREFIXES = {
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
    "helm4": (["kubernetes-helm==4.2.0"], {"helm4": "helm"}),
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


async def main() -> None:
    emulator = find_emulator()
    for prefix_name, (packages, programs) in PREFIXES.items():
        prefix = VENV / "programs" / prefix_name
        await install_prefix(prefix, packages, emulated=emulator is not None)
        for name, packaged_name in programs.items():
            expose(prefix / "bin" / packaged_name, name, emulator)


async def install_native(prefix_name: str, *packages: str) -> None:
    records = await solve(["conda-forge"], list(packages), virtual_packages=VirtualPackage.detect())
    await install(records, target_prefix=VENV / "programs" / prefix_name, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install_native(*sys.argv[1:]) if sys.argv[1:] else main())
    # rattler's threads can abort an interpreter that shuts down while they wind up.
    os._exit(0)
