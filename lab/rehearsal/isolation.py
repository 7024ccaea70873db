"""Namespaces from which a rehearsal can reach no other machine, change no file, and leave no process."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NoReturn

from lab.layout import LabError
from lab.rehearsal import kernel

REMEDY = """\
A rehearsal needs Linux 5.12 or later, and permission to make user namespaces:
  Ubuntu 24.04 and later  sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
  other systems           sudo sysctl user.max_user_namespaces=10000
  Docker                  --security-opt seccomp=unconfined --security-opt apparmor=unconfined
                          --security-opt systempaths=unconfined
  Podman                  --security-opt unmask=ALL"""
ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
# The kernel puts one of each into every new network namespace once their modules are loaded. They are down.
IDLE_TUNNELS = frozenset("tunl0 sit0 gre0 gretap0 erspan0 ip_vti0 ip6_vti0 ip6tnl0 ip6gre0".split())
# SOPS and scripts for Vault passwords decrypt through these.
GNUPG_SOCKETS = ("S.gpg-agent", "S.keyboxd")
NETWORK_SETTINGS = {
    "ipv4/ip_nonlocal_bind": "1",
    # A load balancer may listen on port 443.
    "ipv4/ip_unprivileged_port_start": "0",
    # Talos's port is among those that Linux lends to outgoing connections.
    "ipv4/ip_local_reserved_ports": "50000",
}


def run(work: Callable[[], int], scratch: Path, *, in_memory: bool) -> int:
    """Run `work` as the first process of new namespaces, and return its exit code.

    The kernel kills every process in them when that one ends. Only `scratch` is writable there.
    """
    sockets, outside = _unix_sockets(), _network_namespace()
    with _failing_closed():
        _unshare_as_the_same_user()
    sys.stdout.flush()
    # A signal has to wait until we know whom to kill.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, ENDING_SIGNALS)

    def isolated() -> int:
        # The kernel drops a signal to a namespace's first process unless that has a handler for it.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        with _failing_closed():
            kernel.die_with_parent()
            if _network_namespace() == outside:
                raise OSError("the network namespace is still that of this machine")
            require_only_loopback()
            _seal_files(scratch, sockets, in_memory)
            _take_every_address()
        return work()

    first = os.fork()
    if first == 0:
        _exit_with(isolated)
    return _supervise(first, mask)


def require_only_loopback() -> None:
    if others := {name for _, name in socket.if_nameindex()} - {"lo"} - IDLE_TUNNELS:
        raise OSError(f"the network namespace has more than loopback: {', '.join(sorted(others))}")


def wait_for(command: subprocess.Popen[bytes]) -> int:
    """Return its exit code as a shell would. A namespace's first process also has to collect the orphans."""
    while True:
        process, status = os.wait()
        if process == command.pid:
            command.returncode = _exit_code(status)
            return command.returncode


def _exit_code(status: int) -> int:
    code = os.waitstatus_to_exitcode(status)
    return code if code >= 0 else 128 - code


@contextlib.contextmanager
def _failing_closed() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise LabError(f"the rehearsal cannot be isolated, so nothing was started: {error}\n{REMEDY}") from None


def _network_namespace() -> int:
    return Path("/proc/self/ns/net").stat().st_ino


def _unix_sockets() -> set[Path]:
    """Return the sockets that have a file. Unlike abstract ones, these can be reached from any network namespace."""
    rows = (line.split(maxsplit=7) for line in os.fsdecode(Path("/proc/net/unix").read_bytes()).splitlines())
    bound = {Path(row[7]) for row in rows if len(row) == 8 and row[7].startswith("/")}
    # These may have been mounted from another namespace, or renamed, as ssh does with its control sockets.
    home = Path.home()
    usual = [Path(os.environ.get("SSH_AUTH_SOCK", "")), *Path("/run").glob("*.sock"), *home.glob(".ansible/cp/*")]
    renamed = [path.with_suffix("") for path in bound]
    return {path for path in (*bound, *renamed, *usual) if path.name not in GNUPG_SOCKETS}


def _unshare_as_the_same_user() -> None:
    user, group = os.geteuid(), os.getegid()
    kernel.unshare(kernel.NEW_USERS | kernel.NEW_NETWORK | kernel.NEW_PROCESSES)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group} {group} 1")


def _supervise(first: int, mask: set[int | signal.Signals]) -> int:
    received: list[int] = []

    def end(number: int, _frame: object) -> None:
        received.append(number)
        with contextlib.suppress(ProcessLookupError):
            os.kill(first, signal.SIGKILL)

    for number in ENDING_SIGNALS:
        # As under nohup.
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, end)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    status = os.waitpid(first, 0)[1]
    return 128 + received[0] if received else _exit_code(status)


def _exit_with(work: Callable[[], int]) -> NoReturn:
    """A forked process must never return to its parent's callers."""
    code = 2
    try:
        code = work()
    except (LabError, OSError) as error:
        print(f"lab: {error}", file=sys.stderr)
    except Exception:
        traceback.print_exc()
    finally:
        with contextlib.suppress(OSError):
            sys.stdout.flush()
        os._exit(code)


def _seal_files(scratch: Path, sockets: set[Path], in_memory: bool) -> None:
    kernel.unshare(kernel.NEW_MOUNTS)
    kernel.mount("none", "/", flags=kernel.MS_REC | kernel.MS_PRIVATE)
    kernel.mount("proc", "/proc", "proc", kernel.MS_NOSUID_NODEV_NOEXEC)
    for path in sockets:
        # We cannot connect to a socket that we may not look at, or that has just gone.
        with contextlib.suppress(PermissionError, FileNotFoundError):
            if path.is_socket():
                kernel.bind(os.devnull, path)
    kernel.set_read_only("/", True)
    kernel.set_read_only("/proc", False)
    if in_memory:
        kernel.mount("tmpfs", scratch, "tmpfs", options="mode=700")
    else:
        kernel.bind(scratch, scratch)
        kernel.set_read_only(scratch, False)
    # Ansible's locks live there.
    shared_memory = scratch / "shm"
    shared_memory.mkdir()
    kernel.bind(shared_memory, "/dev/shm")


def _take_every_address() -> None:
    """An address at which the lab does not listen then refuses each connection at once."""
    kernel.raise_loopback()
    kernel.route_all_to_loopback(socket.AF_INET)
    settings = Path("/proc/sys/net")
    for name, value in NETWORK_SETTINGS.items():
        (settings / name).write_text(value)
    if (settings / "ipv6").exists():
        (settings / "ipv6/conf/lo/disable_ipv6").write_text("0")
        (settings / "ipv6/ip_nonlocal_bind").write_text("1")
        kernel.route_all_to_loopback(socket.AF_INET6)
