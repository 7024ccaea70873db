"""The Kubernetes API, as plain dictionaries.

This speaks through urllib3 because the `kubernetes` package takes a client key only from a file, which a killed run
would leave behind.
"""

import json
import re
import textwrap
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple
from urllib.parse import urlencode

import urllib3

from .._base import clock
from .._base.certificates import ClientIdentity
from .._base.commands import command
from .._base.errors import Problem, Refusal, TalosError, Unreachable, Unreadable
from .._base.proxy import ProxyFailure
from .._base.yaml_text import Document
from .transport import Transport

FIELD_MANAGER = "bronze-talos"
TIMEOUT = urllib3.Timeout(connect=5, read=45)
# A line of /readyz or /livez, as in `[-]etcd failed: reason withheld`.
FAILED_CHECK = re.compile(r"^\[-\](\S+) failed", re.MULTILINE)
MOST_CHECKS_SHOWN = 2
LONGEST_MESSAGE = 200
# etcd times out now and then while members come and go, and a new API server's caches take a moment to fill.
PAUSES_BEFORE_RETRY = (0.5, 2, 4)
LONGEST_RETRY_AFTER = 15
MOST_LOST_RACES = 50
PAGE_SIZE = 200
NO_SPACE = "mvcc: database space exceeded"
# From the live object, or None, to the one to write. None leaves things as they are, and DELETED deletes it.
Edit = Callable[[Document | None], Document | None]
DELETED: Document = {}


class Kind(NamedTuple):
    api_version: str
    plural: str

    def path(self, name: str | None = None, namespace: str | None = None) -> str:
        scope = f"/namespaces/{namespace}" if namespace else ""
        return f"{_group_path(self.api_version)}{scope}/{self.plural}" + (f"/{name}" if name else "")


CONFIG_MAP = Kind("v1", "configmaps")
NAMESPACE = Kind("v1", "namespaces")
NODE = Kind("v1", "nodes")
POD = Kind("v1", "pods")
SECRET = Kind("v1", "secrets")
DAEMON_SET = Kind("apps/v1", "daemonsets")
DEPLOYMENT = Kind("apps/v1", "deployments")
CRD = Kind("apiextensions.k8s.io/v1", "customresourcedefinitions")
LEASE = Kind("coordination.k8s.io/v1", "leases")


class ApiError(Unreadable):
    """The API server answered with an error. `details` is its Status object."""

    def __init__(self, operation: str, status: int, details: Document) -> None:
        super().__init__(f"Kubernetes refused {operation} ({status}): {details.get('message', 'no reason given')}")
        self.status = status
        self.details = details


class EtcdIsFull(Refusal):
    """No retry and no wait helps, since etcd keeps its alarm until it is disarmed."""

    def __init__(self) -> None:
        cause = "it is full, and has the alarm NOSPACE, so the Kubernetes API takes no writes"
        super().__init__(Problem("etcd", cause, f"Make room with {command('defrag')}, and then repeat this run."))


class Kubernetes:
    def __init__(
        self,
        transport: Transport,
        endpoint: str,
        others: Callable[[], Sequence[str]],
        identity: ClientIdentity,
        claim: Callable[[], None],
    ) -> None:
        """`others` are tried when the endpoint is unreachable, so that a moving VIP does not stop a run."""
        self._transport = transport
        self._before_write = claim
        self._endpoint = self._last_answered = endpoint
        self._others = others
        self._clock_offset = timedelta()
        self._kinds: dict[tuple[str, str], tuple[Kind, bool]] = {}
        self.use(identity)

    def use(self, identity: ClientIdentity) -> None:
        self._pool = self._transport.https(identity)

    def now(self) -> datetime:
        """Return the time by the API server's clock, which all jobs share."""
        return clock.now() + self._clock_offset

    def get(self, kind: Kind, name: str, namespace: str | None = None) -> Document | None:
        """Return the object, or None if it or its whole kind does not exist."""
        try:
            return self.request("GET", kind.path(name, namespace))
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def find(self, kind: Kind, namespace: str | None = None, *, labels: str = "", fields: str = "") -> list[Document]:
        """A kind that is not served is an error, since that is not the same as having no objects."""
        query = {"labelSelector": labels, "fieldSelector": fields}
        return list(self.request("GET", kind.path(namespace=namespace), query=query)["items"])

    def pages(self, kind: Kind, *, fields: str = "") -> Iterator[list[Document]]:
        """Yield all objects of a kind page by page, since they may be too many for one response."""
        query = {"limit": str(PAGE_SIZE), "fieldSelector": fields}
        while True:
            page = self.request("GET", kind.path(), query=query)
            yield page["items"]
            if not (rest := page["metadata"].get("continue")):
                return
            query["continue"] = rest

    def update(
        self, kind: Kind, name: str, namespace: str | None, edit: Edit, *, dry_run: bool = False
    ) -> tuple[Document | None, Document | None]:
        """Create or change an object by compare-and-swap. Return the old object, and the new one if it was written."""
        for _ in range(MOST_LOST_RACES):
            live = self.get(kind, name, namespace)
            if (body := edit(live)) is None:
                return live, None
            try:
                if live and body is DELETED:
                    self.delete(kind, name, namespace, version=live["metadata"]["resourceVersion"])
                    return live, body
                method, path = ("PUT", kind.path(name, namespace)) if live else ("POST", kind.path(None, namespace))
                return live, self.request(method, path, body, {"dryRun": "All" if dry_run else ""})
            except ApiError as error:
                if error.status != 409 and not (live and error.status == 404):
                    raise
        raise TalosError(f"{kind.path(name, namespace)} keeps changing under this run")

    def merge(self, kind: Kind, name: str, namespace: str | None, patch: Document) -> Document:
        return self.request("PATCH", kind.path(name, namespace), patch, content_type="application/merge-patch+json")

    def apply(
        self, body: Document, *, manager: str = FIELD_MANAGER, dry_run: bool = False, force: bool = True
    ) -> Document:
        """Apply on the server side. Without `force`, a field that another manager has set fails with status 409."""
        query = {"fieldManager": manager, "force": "true" if force else "", "dryRun": "All" if dry_run else ""}
        return self.request("PATCH", self.path_of(body), body, query, content_type="application/apply-patch+yaml")

    def delete(self, kind: Kind, name: str, namespace: str | None = None, *, version: str | None = None) -> bool:
        """Return whether there was anything to delete. With `version`, only that resourceVersion is deleted."""
        options = {"propagationPolicy": "Background", "preconditions": {"resourceVersion": version}}
        try:
            self.request("DELETE", kind.path(name, namespace), options)
        except ApiError as error:
            if error.status == 404:
                return False
            raise
        return True

    def locate(self, body: Document) -> tuple[Kind, str, str | None]:
        """Return the kind, name and namespace of any manifest, as `get` and `delete` take them."""
        api_version = body["apiVersion"]
        if (api_version, body["kind"]) not in self._kinds:
            for resource in self.request("GET", _group_path(api_version))["resources"]:
                if "/" not in resource["name"]:
                    kind = Kind(api_version, resource["name"])
                    self._kinds[api_version, resource["kind"]] = kind, resource["namespaced"]
        if (api_version, body["kind"]) not in self._kinds:
            raise ApiError(f"kind {body['kind']}", 404, {"message": f"{api_version} does not serve it"})
        kind, namespaced = self._kinds[api_version, body["kind"]]
        return kind, body["metadata"]["name"], body["metadata"].get("namespace", "default") if namespaced else None

    def serves(self, api_version: str, kind: str) -> bool:
        try:
            return bool(self.locate({"apiVersion": api_version, "kind": kind, "metadata": {"name": ""}}))
        except ApiError as error:
            if error.status == 404:
                return False
            raise

    def path_of(self, body: Document) -> str:
        kind, name, namespace = self.locate(body)
        return kind.path(name, namespace)

    def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        query: Mapping[str, str] | None = None,
        content_type: str = "application/json",
    ) -> Document:
        # Claiming the Lease is the one write that needs no Lease.
        if method != "GET" and not (query or {}).get("dryRun") and LEASE.api_version not in path:
            self._before_write()
        parameters = {"fieldManager": FIELD_MANAGER if method in ("POST", "PUT", "PATCH") else "", **(query or {})}
        url = f"{path}?{urlencode({key: value for key, value in parameters.items() if value})}"
        answer: Document = json.loads(self._exchange(method, url, body, content_type))
        return answer

    def text(self, path: str) -> str:
        return self._exchange("GET", path, None, "").decode()

    def text_from(self, server: str, path: str) -> str:
        """Ask this one API server, for what each of them keeps for itself."""
        try:
            response = self._pool.request("GET", server + path, timeout=TIMEOUT)
        except urllib3.exceptions.HTTPError as error:
            raise Unreachable(f"{server} does not answer ({_cause(error)})") from None
        if response.status != 200:
            raise ApiError(f"GET {path}", response.status, _status(response.data))
        return response.data.decode()

    def unready_reason(self, server: str) -> str | None:
        """Return why this one API server is not ready, or None if it is."""
        try:
            response = self._pool.request("GET", f"{server}/readyz", timeout=10)
        except urllib3.exceptions.HTTPError as error:
            return f"{server} does not answer ({_cause(error)})"
        if response.status == 200:
            return None
        return f"{server} is not ready ({_status(response.data).get('message') or response.status})"

    def _exchange(self, method: str, url: str, body: Any, content_type: str) -> bytes:
        payload = None if body is None else json.dumps(body).encode()
        for pause in (*PAUSES_BEFORE_RETRY, None):
            response = self._send(method, url, payload, content_type)
            if response.status < 300:
                return response.data
            details = _status(response.data)
            if NO_SPACE in details.get("message", ""):
                raise EtcdIsFull
            is_passing = response.status in (502, 503, 504) or "etcdserver" in details.get("message", "")
            # For an eviction, 429 means that a PodDisruptionBudget forbids it.
            is_busy = response.status == 429 and "/eviction" not in url
            if pause is None or not (is_passing or is_busy):
                break
            asked = urllib3.Retry().get_retry_after(response) if is_busy else None
            clock.sleep(max(pause, min(asked or 0, LONGEST_RETRY_AFTER)))
        raise ApiError(f"{method} {url.partition('?')[0]}", response.status, details)

    def _servers(self) -> Iterator[str]:
        yield (first := self._last_answered)
        yield from (server for server in dict.fromkeys([self._endpoint, *self._others()]) if server != first)

    def _send(self, method: str, url: str, payload: bytes | None, content_type: str) -> urllib3.BaseHTTPResponse:
        headers = {"User-Agent": FIELD_MANAGER, **({"Content-Type": content_type} if payload else {})}
        causes, proxy_failure = {}, None
        for server in self._servers():
            try:
                response = self._pool.request(method, server + url, body=payload, headers=headers, timeout=TIMEOUT)
            except urllib3.exceptions.HTTPError as error:
                causes[server] = _cause(error)
                continue
            except ProxyFailure as error:
                # It may refuse only this server, or fail to resolve only its name.
                proxy_failure = error
                continue
            # An API server that has lost its etcd member goes on answering, with these errors.
            self._last_answered = self._endpoint if response.status in (500, 504) else server
            if date := response.headers.get("Date"):
                self._clock_offset = parsedate_to_datetime(date) - clock.now()
            return response
        if proxy_failure:
            raise proxy_failure
        listed = "; ".join(f"{server}: {cause}" for server, cause in sorted(causes.items()))
        raise Unreachable(f"the Kubernetes API does not answer ({listed})")


def untrusted_reason(transport: Transport, server: str, identity: ClientIdentity) -> str | None:
    """Return why this is not one of the cluster's API servers. Their certificates need not have its name yet."""
    with transport.https(identity, verify="issuer") as pool:
        try:
            pool.request("GET", f"{server}/readyz", timeout=10)
        except urllib3.exceptions.HTTPError as error:
            return _cause(error)
    return None


def read_unverified(
    transport: Transport, servers: Sequence[str], identity: ClientIdentity, path: str
) -> Document | None:
    """Read from the first server that answers, unverified. Only a signature in the answer can make it trusted."""
    with transport.https(identity, verify="nothing") as pool, warnings.catch_warnings():
        warnings.simplefilter("ignore", urllib3.exceptions.InsecureRequestWarning)
        for server in servers:
            with suppress(urllib3.exceptions.HTTPError, ValueError):
                if (response := pool.request("GET", server + path, timeout=TIMEOUT)).status == 200:
                    return dict(response.json())
    return None


def _group_path(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


def _status(data: bytes) -> Document:
    try:
        return dict(json.loads(data))
    except (ValueError, TypeError):
        return {"message": _one_line(data.decode(errors="replace"))}


def _one_line(text: str) -> str:
    """Summarise an answer that is not a Status object. A health endpoint lists dozens of checks, one on each line."""
    failed = FAILED_CHECK.findall(text)
    if not failed:
        return textwrap.shorten(text, LONGEST_MESSAGE, placeholder=" ...")
    shown = ", ".join(failed[:MOST_CHECKS_SHOWN])
    if len(failed) > MOST_CHECKS_SHOWN:
        shown += f" and {len(failed) - MOST_CHECKS_SHOWN} more"
    return f"failing checks: {shown}"


def _cause(error: urllib3.exceptions.HTTPError) -> str:
    root = error.__cause__ or error.__context__ or error
    return getattr(root, "strerror", None) or str(root)
