"""Telling that a process has ended, which only another in the same boot and PID namespace can."""

import ctypes
import os
import sys
from pathlib import Path


def describe_process(pid: int) -> str | None:
    namespace = _namespace_on_macos() if sys.platform == "darwin" else _namespace_on_linux()
    return f"{namespace}/{pid}" if namespace else None


def _namespace_on_linux() -> str | None:
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot}/{Path('/proc/self/ns/pid').stat().st_ino}"
    except OSError:
        return None


def _namespace_on_macos() -> str | None:
    """macOS has one PID namespace for each boot."""
    boot = ctypes.create_string_buffer(64)
    size = ctypes.c_size_t(len(boot))
    failed = ctypes.CDLL(None).sysctlbyname(b"kern.bootsessionuuid", boot, ctypes.byref(size), None, ctypes.c_size_t(0))
    return None if failed else boot.value.decode()


def has_ended(description: str | None) -> bool:
    """Return whether the process is known to have ended."""
    pid = (description or "").rpartition("/")[2]
    if not pid.isdecimal() or description != describe_process(int(pid)):
        return False
    return not is_running(int(pid))


def is_running(pid: int) -> bool:
    """On Linux, a process that was killed counts as ended even before its parent has reaped it."""
    try:
        os.kill(pid, 0)
        state = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[0]
    except ProcessLookupError:
        return False
    except (OSError, OverflowError):
        return True
    return state != b"Z"
