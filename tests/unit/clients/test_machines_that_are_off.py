"""A machine that is switched off drops packets and closes no connection, so each request to it costs a timeout."""

import ctypes
import socket
import struct
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from unittest import mock

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Unreachable
from ansible_collections.bronze.talos.plugins.module_utils._clients import kubernetes, sockets
from ansible_collections.bronze.talos.plugins.module_utils._clients.transport import Transport
from ansible_collections.bronze.talos.plugins.module_utils._cluster.record.lease import Lease
from ansible_collections.bronze.talos.plugins.module_utils._operations.power import shutdown
from support.offline import PaperCluster

SO_ATTACH_FILTER = 26
# A BPF program of one instruction, which keeps no byte of a packet.
DROP_EVERYTHING = ctypes.create_string_buffer(struct.pack("HBBI", 0x06, 0, 0, 0))


class GoesOffAfterOneAnswer(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.server.connection = self.connection
        self.send_response(200)
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"ok")


@pytest.mark.skipif(not hasattr(socket, "TCP_USER_TIMEOUT"), reason="it needs Linux")
def test_an_open_connection_to_such_a_machine_is_given_up_long_before_the_read_timeout(tmp_path, monkeypatch):
    monkeypatch.setattr(sockets, "ACKNOWLEDGEMENT_TIMEOUT", 1)
    identity = PaperCluster(tmp_path).context().session.kubernetes_identity
    with ThreadingHTTPServer(("127.0.0.1", 0), GoesOffAfterOneAnswer) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        client = kubernetes.Kubernetes(
            Transport(), f"http://127.0.0.1:{server.server_port}", list, identity, lambda: None
        )
        assert client.text("/readyz") == "ok"
        program = struct.pack("HP", 1, ctypes.addressof(DROP_EVERYTHING))
        server.connection.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, program)
        began = time.monotonic()
        with pytest.raises(Unreachable):
            client.text("/readyz")
        assert time.monotonic() - began < kubernetes.TIMEOUT.read_timeout / 2
        server.connection.shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize(("end", "requests"), [(Lease.close, 2), (lambda lease: lease.abandon(), 1)])
def test_the_end_of_the_task_sends_nothing_for_a_lease_that_the_job_has_given_up(end, requests):
    api = mock.Mock()
    lease = Lease(api, "run", 1, 60)
    lease.hold()
    end(lease)
    lease.close()
    assert api.update.call_count == requests


def test_a_lease_that_is_taken_again_is_renewed_and_given_back_again():
    api = mock.Mock()
    lease = Lease(api, "run", 1, 0.3)
    lease.hold()
    lease.close()
    lease.hold()
    renewed = threading.Event()
    api.update.side_effect = lambda *_: renewed.set()
    assert renewed.wait(10)
    lease.close()
    assert api.update.call_args.args[-1].__name__ == "released"


def test_a_shutdown_does_not_dial_a_machine_again_once_it_is_off(tmp_path, monkeypatch):
    session = PaperCluster(tmp_path).context().session
    session.talos = mock.Mock()
    rounds = []

    def probe_all(_session, nodes):
        rounds.append([node.name for node in nodes])
        return {node: SimpleNamespace(is_on=node.name == "w2" and len(rounds) == 1) for node in nodes}

    monkeypatch.setattr(shutdown, "probe_all", probe_all)
    shutdown._switch_off(session, session.cluster.workers)
    assert rounds == [["w1", "w2"], ["w2"]]
