"""Running the real programs, as children that do not outlive the lab."""

import asyncio
import ctypes
import os
import signal
from pathlib import Path
from typing import IO

from lab.programs import command
from lab.seam import KubeError

_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl


def _die_with_parent() -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


async def launch(
    program: str,
    arguments: list[str],
    home: Path,
    output: IO[bytes] | int = asyncio.subprocess.PIPE,
    environment: dict[str, str] | None = None,
) -> asyncio.subprocess.Process:
    return await asyncio.create_subprocess_exec(
        command(program),
        *arguments,
        stdin=asyncio.subprocess.DEVNULL,
        stdout=output,
        stderr=output,
        cwd=home,
        # None of the user's environment: a proxy or a kubeconfig there would lead out of the lab.
        env={"HOME": str(home), "PATH": os.defpath, "GOGC": "200", **(environment or {})},
        preexec_fn=_die_with_parent,
    )


async def run(program: str, arguments: list[str], home: Path) -> str:
    process = await launch(program, arguments, home)
    output, errors = await process.communicate()
    if process.returncode:
        raise KubeError(f"{program} failed: {errors.decode().strip()}")
    return output.decode()


def flags(options: dict[str, object]) -> list[str]:
    return [f"--{name}={value}" for name, value in options.items()]
