"""Name lookups and TCP connections that are safe in Ansible's workers on every system, also for urllib3."""

import ipaddress
import json
import socket
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import urllib3
from urllib3.exceptions import NewConnectionError

# From a host, a port and a timeout to a connected socket.
Dial = Callable[[str, int, float], socket.socket]

# How long sent data may go unacknowledged. A machine that is switched off leaves its connections open, and without
# this limit the next request on one of them would wait for the whole read timeout.
ACKNOWLEDGEMENT_TIMEOUT = 10
# From macOS's <netinet/tcp.h>. Python has no name for it.
TCP_RXT_CONNDROPTIME = 0x80
LOOKUP_SCRIPT = """
import json, socket, sys
try:
    print(json.dumps([each[4][0] for each in socket.getaddrinfo(sys.argv[1], None, type=socket.SOCK_STREAM)]))
except socket.gaierror as error:
    sys.exit(error.strerror)
"""


def is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def require_dns_name(host: str) -> None:
    try:
        host.encode("idna")
    except UnicodeError:
        raise socket.gaierror(socket.EAI_NONAME, "it is not a valid DNS name") from None


def addresses_of(host: str) -> list[str]:
    """Return the addresses in the resolver's order, or raise OSError."""
    if is_address(host):
        return [str(ipaddress.ip_address(host))]
    require_dns_name(host)
    if sys.platform == "darwin":
        return _look_up_in_new_process(host)
    return [str(each[4][0]) for each in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]


def _look_up_in_new_process(host: str) -> list[str]:
    """On macOS, getaddrinfo uses system frameworks that can crash a process which was forked without exec."""
    command = [sys.executable, "-I", "-S", "-c", LOOKUP_SCRIPT, host]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if done.returncode:
        raise socket.gaierror(socket.EAI_NONAME, done.stderr.strip().rpartition("\n")[2])
    return list(json.loads(done.stdout))


def dial(host: str, port: int, timeout: float) -> socket.socket:
    """This replaces `socket.create_connection`, which calls getaddrinfo even for an IP address."""
    *others, last = addresses_of(host)
    for address in others:
        try:
            return _dial_address(address, port, timeout)
        except OSError:
            continue
    return _dial_address(last, port, timeout)


def _dial_address(address: str, port: int, timeout: float) -> socket.socket:
    connection = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_STREAM)
    try:
        connection.settimeout(timeout)
        connection.connect((address, port))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    except BaseException:
        connection.close()
        raise
    return connection


def limit_unacknowledged_time(connection: socket.socket) -> None:
    if hasattr(socket, "TCP_USER_TIMEOUT"):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, ACKNOWLEDGEMENT_TIMEOUT * 1000)
    elif sys.platform == "darwin":
        connection.setsockopt(socket.IPPROTO_TCP, TCP_RXT_CONNDROPTIME, ACKNOWLEDGEMENT_TIMEOUT)


def dialling_with(dial: Dial, manager: urllib3.PoolManager) -> urllib3.PoolManager:
    """Make the manager open its sockets with `dial`, through the hooks that urllib3's own SOCKS support uses."""

    def new_socket(connection: Any) -> socket.socket:
        try:
            return dial(connection.host.strip("[]"), connection.port, connection.timeout)
        except OSError as error:
            raise NewConnectionError(connection, str(error)) from error

    def with_new_socket(pool: Any) -> Any:
        connection = type(pool.ConnectionCls.__name__, (pool.ConnectionCls,), {"_new_conn": new_socket})
        return type(pool.__name__, (pool,), {"ConnectionCls": connection})

    pools = manager.pool_classes_by_scheme
    manager.pool_classes_by_scheme = {scheme: with_new_socket(pool) for scheme, pool in pools.items()}
    return manager
