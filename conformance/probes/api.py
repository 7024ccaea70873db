"""The Kubernetes API as an administrator outside the cluster sees it."""

import ssl
from collections.abc import Sequence
from typing import Any

from conformance.errors import Failure

from .credentials import Credentials
from .https import Server, StatusError, request


class Api:
    """The first of the servers is the cluster's endpoint, and the others are the control planes."""

    def __init__(self, credentials: Credentials, servers: Sequence[Server]) -> None:
        self._credentials = credentials
        self._endpoint, self._servers = servers[0], list(servers)

    def probe_endpoint(self) -> None:
        """The object comes from etcd, so an answer proves the whole path."""
        self._call(self._endpoint, "GET", "/api/v1/namespaces/kube-system", None)

    def get(self, path: str) -> Any:
        return self.send("GET", path, None)

    def send(self, method: str, path: str, body: object) -> Any:
        """Any server will do, so that the checks and the pods' reports do not depend on the endpoint."""
        errors = []
        for server in self._servers:
            try:
                answer = self._call(server, method, path, body)
            except OSError as error:
                if method == "POST" and isinstance(error, StatusError) and error.status == 409:
                    return None
                errors.append(str(error))
                continue
            self._servers = [server, *(other for other in self._servers if other != server)]
            return answer
        raise Failure(f"{method} {path} failed: {', '.join(dict.fromkeys(errors))}")

    def _call(self, server: Server, method: str, path: str, body: object) -> Any:
        """A refused certificate is the server's fault only if the server refuses all that the cluster folder has."""
        refusals: list[OSError] = []
        tried: list[ssl.SSLContext] = []
        for is_retry in (False, True):
            if is_retry:
                self._credentials.refresh()
            for context in [each for each in self._credentials.contexts() if each not in tried]:
                tried.append(context)
                try:
                    answer = request(server, context, method, path, body)
                except OSError as error:
                    if not _may_be_credentials(error):
                        raise
                    refusals.append(error)
                    continue
                self._credentials.prefer(context)
                return answer
        # The first is for the certificate that worked last. The others may only say that theirs do not fit.
        raise refusals[0] if refusals else OSError("the cluster folder has no secrets bundle")


def _may_be_credentials(error: OSError) -> bool:
    if isinstance(error, StatusError):
        return error.status in (401, 403)
    # A server that rejects a certificate in the handshake may hang up before its alert is read.
    return isinstance(error, ssl.SSLError | ConnectionResetError | BrokenPipeError)
