"""One request on a new connection. It also runs in the pods, so it uses only the standard library."""

import http.client
import json
import ssl
from typing import Any

from .sampling import TIMEOUT

Server = tuple[str, int]


class StatusError(OSError):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(f"HTTP {status} {reason}")
        self.status = status


def trusting(authority: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=authority)
    return context


def request(
    server: Server, context: ssl.SSLContext, method: str, path: str, body: object = None, token: str = ""
) -> Any:
    """Return the decoded answer, or raise an OSError. No proxy is used."""
    headers = {"Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json"}
    if token:
        headers["Authorization"] = f"Bearer {token}"
    connection = http.client.HTTPSConnection(*server, context=context, timeout=TIMEOUT)
    try:
        connection.request(method, path, None if body is None else json.dumps(body), headers)
        response = connection.getresponse()
        content = response.read()
        if response.status >= 300:
            raise StatusError(response.status, response.reason)
        return json.loads(content)
    except (http.client.HTTPException, ValueError) as error:
        if isinstance(error, OSError):
            raise
        raise OSError(f"the answer was cut short or malformed ({type(error).__name__})") from None
    finally:
        connection.close()
