"""The collection's transport, leading into an in-memory lab."""

import json
import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

import urllib3

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Unreachable
from ansible_collections.bronze.talos.plugins.module_utils._clients.program import Output, Piped
from ansible_collections.bronze.talos.plugins.module_utils._clients.transport import Transport
from lab.memory.world import TlsClient
from lab.talos.endpoint.gateway import ETCD_PORT

# The virtual time that a call takes at least, so that the lab moves on between two calls.
TALOSCTL_SECONDS = 0.02
REQUEST_SECONDS = 0.002


def output_of(outcome):
    code, stdout, stderr = outcome
    return Output(code, stdout.decode(errors="replace"), stderr.decode(errors="replace"), stdout)


class MemoryTransport(Transport):
    def __init__(self, world):
        self._world, self._run = world, world.scheduler.run
        self._programs = weakref.WeakKeyDictionary()

    def call_talos(self, talosctl, arguments, timeout):
        argv, piped = [], {}
        for argument in arguments:
            if isinstance(argument, Piped):
                path, content = f"/dev/fd/{len(piped)}", argument.content
                piped[path] = content.encode() if isinstance(content, str) else content
                argv.append(argument.prefix + path)
            else:
                argv.append(argument)
        if talosctl not in self._programs:
            self._programs[talosctl] = Path(talosctl.path).resolve()
        call = self._world.talosctl(self._programs[talosctl], argv, piped)
        try:
            return output_of(self._run(call, TALOSCTL_SECONDS, timeout))
        except TimeoutError:
            raise Unreachable(f"{talosctl.name} {argv[0]} did not finish within {timeout:.0f} s") from None

    def https(self, identity, verify="name"):
        client = TlsClient(identity.ca, identity.certificate, verify)
        return Connections(self._run, lambda *request: self._world.kubernetes(*request, client))

    def web(self, proxy, proxy_headers):
        """The lab has no proxy, so a request goes straight to its server."""
        return Connections(self._run, lambda method, url, _, body: self._world.web(method, url, body or b""))

    def connect(self, address, port, timeout):
        self._dial(self._world.connect(address, port), timeout)

    def server_certificate(self, address, port, timeout):
        return self._dial(self._world.talos_certificate(address, port), timeout)

    def first_reply(self, address, port, identity, request, timeout):
        assert port == ETCD_PORT, "only etcd's port is simulated"
        client = TlsClient(identity.ca, identity.certificate, "issuer")
        return self._dial(self._world.etcd_greeting(address, client), timeout)

    def _dial(self, work, timeout):
        try:
            return self._run(work, REQUEST_SECONDS, timeout)
        except TimeoutError:
            raise TimeoutError("timed out") from None


class Connections:
    """As much of `urllib3.PoolManager` as the collection uses."""

    def __init__(self, run, send):
        self._run, self._send = run, send

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def request(self, method, url, *, body=None, headers=None, timeout=None, retries=False, redirect=False):
        seconds = timeout.read_timeout if isinstance(timeout, urllib3.Timeout) else timeout
        try:
            status, fields, data = self._run(self._send(method, url, headers or {}, body), REQUEST_SECONDS, seconds)
        except TimeoutError:
            raise urllib3.exceptions.ReadTimeoutError(None, url, "Read timed out.") from TimeoutError("timed out")
        except OSError as error:
            raise urllib3.exceptions.ProtocolError("Connection aborted.", error) from error
        return Response(status, fields, b"" if method == "HEAD" else data)


@dataclass
class Response:
    """As much of `urllib3.HTTPResponse` as the collection uses. No server of the lab redirects."""

    status: int
    headers: Mapping[str, str]
    data: bytes

    @property
    def reason(self):
        return HTTPStatus(self.status).phrase

    def json(self):
        return json.loads(self.data)

    def get_redirect_location(self):
        assert self.status not in urllib3.HTTPResponse.REDIRECT_STATUSES
        return False
