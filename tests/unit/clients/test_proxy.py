"""What each reply of a proxy means. The proxies here are scripted, and connect to nothing."""

import os
import socketserver
import sys
import threading
from contextlib import contextmanager, suppress

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import DeadlineExpired, Unreachable
from ansible_collections.bronze.talos.plugins.module_utils._base.proxy import ProxyAddress, ProxyFailure
from ansible_collections.bronze.talos.plugins.module_utils._base.waiting import wait_for
from ansible_collections.bronze.talos.plugins.module_utils._clients import proxy
from ansible_collections.bronze.talos.plugins.module_utils._clients.handshake import listens, read_listener
from ansible_collections.bronze.talos.plugins.module_utils._clients.kubernetes import Kubernetes
from ansible_collections.bronze.talos.plugins.module_utils._clients.program import Program
from ansible_collections.bronze.talos.plugins.module_utils._clients.transport import Transport
from support.offline import PaperCluster

NODE = "node.test"
# What a proxy does instead of replying.
HANG_UP, SILENCE = "hang up", "silence"
# It connects, and dies as the client begins to speak.
DIES = "dies"


class Handler(socketserver.BaseRequestHandler):
    def handle(self):
        server, client = self.server, self.request
        with suppress(OSError):
            request = client.recv(4096)
            if server.is_dead:
                return
            if server.scheme == "socks5":
                client.sendall(server.greeting)
                request = client.recv(4096)
            is_check = request.endswith(b"\x7f\0\0\1\0\0") or b" 127.0.0.1:0 " in request
            if not is_check:
                server.requests.append(request)
            self.act(server.to_check if is_check else server.to_node)

    def act(self, reply):
        if reply == SILENCE:
            self.request.recv(1)
        elif reply == DIES:
            self.server.is_dead = True
            self.act(0)
        elif reply != HANG_UP:
            socks = bytes([5, reply % 256, 0, 1]) + bytes(6)
            self.request.sendall(socks if self.server.scheme == "socks5" else b"HTTP/1.1 %d Words\r\n\r\n" % reply)
            if reply in (0, 200):
                self.request.sendall(self.request.recv(4096).upper() if self.server.echoes else b"")


@contextmanager
def scripted(scheme, to_node, to_check=None, greeting=b"\5\0", login="", echoes=False):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        usual = 5 if scheme == "socks5" else 503
        vars(server).update(scheme=scheme, to_node=to_node, to_check=to_check or usual, greeting=greeting)
        vars(server).update(requests=[], is_dead=False, echoes=echoes, daemon_threads=True)
        server.transport = Transport().through(
            ProxyAddress.parse(f"{scheme}://{login}127.0.0.1:{server.server_address[1]}")
        )
        threading.Thread(target=server.serve_forever, args=(0.005,)).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(proxy, "EXTRA_SECONDS", 0)
    monkeypatch.setattr(proxy, "TIMEOUT", 0.5)


@pytest.mark.parametrize(
    ("written", "shown", "password"),
    [
        (" SOCKS5H://Jump.Example/ \n", "socks5://jump.example:1080", ""),
        ("http://[2001:db8::1]:3128", "http://[2001:db8::1]:3128", ""),
        ("http://me:p%40ss%25@proxy.example", "http://proxy.example:80", "p@ss%"),
        ("socks5://me:a/b#c@d:e@proxy.example:1", "socks5://proxy.example:1", "a/b#c@d:e"),
    ],
)
def test_a_url_is_read_as_users_write_it_and_shown_without_credentials(written, shown, password):
    address = ProxyAddress.parse(written)
    assert (str(address), address.password) == (shown, password)
    assert ProxyAddress.parse(address.secret_url) == address
    assert not password or password not in repr(address)


@pytest.mark.parametrize(
    "written",
    [
        *("me:MARKER@host:1", "https://me:MARKER@host", "socks4://host", "http://me:MARKER", "http://me:MARKER@"),
        *("http://MARKER@host", "http://host:0", "http://host/path", "http://a..b", "http://a b", "http://2001:db8::1"),
        *("http://me:MARKERé@host", "http://a%3Ab:MARKER@host", f"socks5://me:{'MARKER' * 50}@host"),
    ],
)
def test_a_bad_url_is_refused_without_being_quoted(written):
    with pytest.raises(ValueError, match=r"^(?!.*MARKER)"):
        ProxyAddress.parse(written)


@pytest.mark.parametrize(
    ("scheme", "to_node", "to_check"),
    [
        *(("socks5", code, None) for code in (3, 4, 5, 6)),
        *(("http", status, None) for status in (500, 502, 503, 504)),
        pytest.param("socks5", HANG_UP, HANG_UP, id="ssh -D"),
        pytest.param("socks5", 1, 1, id="one code for everything"),
    ],
)
def test_a_working_proxy_reports_a_closed_port(scheme, to_node, to_check):
    with scripted(scheme, to_node, to_check) as server:
        assert not listens(server.transport, NODE, 50000)
    assert NODE.encode() in server.requests[0]


@pytest.mark.parametrize(
    ("scheme", "script", "cause"),
    [
        ("socks5", {"to_node": 2}, "does not connect to node.test on port 50000"),
        ("socks5", {"to_node": 1}, "can resolve that name"),
        ("socks5", {"to_node": 5, "greeting": b"\5\xff"}, "does not accept this client"),
        ("socks5", {"to_node": 5, "greeting": b"HTTP/1.1 400"}, "Check that it is a SOCKS5 proxy"),
        ("socks5", {"to_node": HANG_UP, "greeting": b"\5\2", "login": "me:MARKER@"}, "does not accept this client"),
        ("http", {"to_node": 403}, "Allow that destination"),
        ("http", {"to_node": 407, "login": "me:MARKER@"}, "does not accept this client"),
        ("http", {"to_node": HANG_UP}, "Check that it is an HTTP proxy"),
    ],
)
def test_a_refusal_is_the_fault_of_the_proxy(scheme, script, cause):
    with scripted(scheme, **script) as server, pytest.raises(ProxyFailure, match=cause) as failure:
        listens(server.transport, NODE, 50000)
    assert "MARKER" not in str(failure.value)


@pytest.mark.usefixtures("impatient")
def test_silence_means_a_machine_that_is_off_only_while_the_proxy_answers_other_requests():
    with scripted("http", SILENCE) as server:
        assert not listens(server.transport, NODE, 50000, timeout=0.05)
        server.to_check = SILENCE
        with pytest.raises(ProxyFailure, match="has not answered a request"):
            listens(server.transport, NODE, 50000, timeout=0.05)


@pytest.mark.usefixtures("impatient")
def test_a_hang_up_means_a_closed_port_only_while_the_proxy_answers_other_requests():
    with scripted("socks5", HANG_UP, SILENCE) as server, pytest.raises(ProxyFailure, match="has not answered"):
        listens(server.transport, NODE, 50000)


@pytest.fixture
def gone():
    with scripted("socks5", 0) as server:
        server.is_dead = True
        yield server.transport


@pytest.fixture(scope="module")
def identity(tmp_path_factory):
    return PaperCluster(tmp_path_factory.mktemp("paper")).context().session.kubernetes_identity


CLIENTS = {
    "probe": lambda transport, _: read_listener(transport, NODE),
    "kubernetes": lambda transport, identity: Kubernetes(transport, f"https://{NODE}", list, identity, list).text("/"),
}


@pytest.mark.parametrize("client", CLIENTS.values(), ids=CLIENTS)
def test_a_broken_connection_counts_only_if_the_proxy_has_survived(client, identity):
    with scripted("socks5", 0) as server:
        with pytest.raises(Unreachable):
            client(server.transport, identity)
        server.to_node = DIES
        with pytest.raises(ProxyFailure):
            client(server.transport, identity)


def test_a_wait_outlasts_a_restart_of_the_proxy_and_blames_it_if_it_stays_away(gone):
    said, looks = [], iter([lambda: listens(gone, NODE, 50000), lambda: None])
    wait_for("the node", lambda: next(looks)(), 60, said.append)
    assert "talos_proxy: socks5://127.0.0.1" in said[0]
    with pytest.raises(ProxyFailure, match="does not accept") as failure:
        wait_for("the node", lambda: listens(gone, NODE, 50000), 0, said.append)
    assert not isinstance(failure.value, DeadlineExpired | Unreachable)


def test_a_proxy_that_is_not_running_is_named():
    with pytest.raises(ProxyFailure, match=r"^talos_proxy: http://127\.0\.0\.1:0 cannot be reached"):
        listens(Transport().through(ProxyAddress("http", "127.0.0.1", 0)), NODE, 50000)


# It does what talosctl does with HTTPS_PROXY. With the argument `stranger`, it lacks the relay's password.
TALOSCTL = """
import base64, os, socket, sys
login, _, relay = os.environ["HTTPS_PROXY"].removeprefix("http://").partition("@")
login = base64.b64encode(b"a:guess" if "stranger" in sys.argv else login.encode())
with socket.create_connection(relay.split(":")) as connection:
    connection.sendall(b"CONNECT elsewhere.test:22 HTTP/1.1\\r\\nProxy-Authorization: Basic " + login + b"\\r\\n\\r\\n")
    if b" 200 " not in (status := connection.recv(4096)):
        sys.exit(status.decode())
    connection.sendall(b"hello")
    print(connection.recv(4096).decode(), *os.environ.values())
"""


def call(transport, *arguments):
    talosctl = Program(sys.executable, "", {"PATH": os.defpath})
    return transport.call_talos(talosctl, ["-S", "-c", TALOSCTL, "--endpoints", NODE, *arguments], 60)


def test_talosctl_reaches_only_its_node_and_never_sees_the_password():
    with scripted("http", 200, login="me:MARKER@", echoes=True) as server:
        output = call(server.transport)
        assert call(server.transport, "stranger").code
    assert output.stdout.startswith("HELLO ")
    assert "MARKER" not in output.stdout
    assert [request.split()[1] for request in server.requests] == [b"node.test:50000"]


def test_talosctl_is_told_of_a_closed_port_but_a_refusal_of_the_proxy_is_raised():
    with scripted("socks5", 5) as server:
        assert "502 Connection refused, through socks5://127.0.0.1" in call(server.transport).stderr
        server.to_node = 2
        with pytest.raises(ProxyFailure, match="does not connect to"):
            call(server.transport)


def test_any_failure_of_talosctl_is_the_fault_of_a_proxy_that_has_died_meanwhile(gone):
    with pytest.raises(ProxyFailure):
        gone.call_talos(Program("false", "", os.environ), ["--endpoints", NODE], 60)
