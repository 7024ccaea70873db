"""From a request's method, path and query to a verb of the registry."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from email.utils import formatdate
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from lab import clock
from lab.kube.api import APPLY
from lab.kube.etcd import CORRUPT, NOSPACE
from lab.kube.memory import errors
from lab.kube.memory.apiserver import discovery
from lab.kube.memory.apiserver.access import Access
from lab.kube.memory.apiserver.call import INSIDER, Call, User
from lab.kube.memory.apiserver.eviction import evict
from lab.kube.memory.apiserver.registry import Registry
from lab.kube.memory.errors import StatusError, Unsupported
from lab.kube.memory.objects.kinds import API_SERVICE, POD, SERVICE, SIGNING_REQUEST, Kind
from lab.kube.memory.objects.selectors import field_filter, parse_labels, selects
from lab.kube.memory.storage.store import Entry, encode, place_of
from lab.kube.objects import Object, dig
from lab.seam import OnWrite

_KNOWN_OPTIONS = {
    *("labelSelector", "fieldSelector", "limit", "continue", "timeout"),
    *("fieldManager", "fieldValidation", "force", "dryRun"),
}
_VERBS = {"GET": "get", "POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}
_LARGEST_BODY = 3 * 1024 * 1024


@dataclass(frozen=True)
class Target:
    kind: Kind
    api_version: str
    namespace: str
    name: str
    subresource: str


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: Mapping[str, str]
    body: Any = None
    content_type: str = "application/json"
    user: User = INSIDER
    # The field manager, unless the query names one.
    agent: str = "lab"


@dataclass(frozen=True)
class Listing:
    head: Object
    entries: list[Entry]
    is_custom: bool


class ApiServer:
    def __init__(self, registry: Registry, access: Access, on_write: OnWrite | None) -> None:
        self.registry = registry
        self.store = registry.store
        self.access = access
        self._on_write = on_write
        # What went wrong in a controller, where nobody would see it. Every later request of a client raises it.
        self.failure: Exception | None = None

    def serve(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | None, certificate: bytes | None
    ) -> tuple[int, dict[str, str], bytes]:
        headers = {name.lower(): value for name, value in headers.items()}
        parts = urlsplit(url)
        try:
            user = self.access.authenticate(headers, certificate)
            if any(name.startswith("impersonate-") for name in headers):
                raise Unsupported("impersonation")
            agent = headers.get("user-agent", "unknown").partition("/")[0]
            content_type = headers.get("content-type", "application/json")
            query = dict(parse_qsl(parts.query))
            status, answer = self.handle(Request(method, parts.path, query, _parsed(body), content_type, user, agent))
        except StatusError as error:
            status, answer = error.status, error.document()
        media = "text/plain; charset=utf-8" if isinstance(answer, str) else "application/json"
        return status, {"Content-Type": media, "Date": _http_date(int(clock.timestamp()))}, _text(answer).encode()

    def handle(self, request: Request) -> tuple[int, Entry | Listing | Object | str]:
        if self.failure and request.user != INSIDER:
            raise self.failure
        if unknown := request.query.keys() - _KNOWN_OPTIONS:
            raise Unsupported(f"the option {min(unknown)} of {request.method} {request.path}")
        target = self.target(request.path)
        if not target:
            return 200, discovery.describe(self.store, request.path.strip("/").split("/"))
        kind, verb = target.kind, _VERBS[request.method]
        if not target.name:
            verb = {"get": "list", "delete": "deletecollection"}.get(verb, verb)
        self.access.authorize(request.user, verb, kind, target.subresource, target.namespace, target.name)
        is_outsider = request.user != INSIDER and "system:nodes" not in request.user.groups
        if is_outsider and CORRUPT in self.store.alarms:
            raise StatusError(500, "", "etcdserver: corrupt cluster")
        if verb == "list":
            return 200, self._list(target, request.query)
        if verb == "get":
            return 200, _in_version(self._get(target), target)
        is_outside_write = is_outsider and "dryRun" not in request.query
        if is_outside_write and NOSPACE in self.store.alarms and not verb.startswith("delete"):
            raise StatusError(500, "", "etcdserver: mvcc: database space exceeded")
        status, answer = self._write(verb, target, request)
        if self._on_write and is_outside_write:
            name = target.name or dig(request.body, "metadata", "name", default="")
            self._on_write(f"{verb} {f'{kind.plural}/{target.subresource}'.rstrip('/')} {name}".strip())
        return status, _in_version(answer, target) if isinstance(answer, Entry) else answer

    def target(self, path: str) -> Target | None:
        """Return None for a path that names no resource."""
        match unquote(path).strip("/").split("/"):
            case ["api", version, *rest]:
                group = ""
            case ["apis", group, version, *rest]:
                if dig(self.store.get(API_SERVICE, f"{version}.{group}"), "spec", "service"):
                    raise StatusError(503, "ServiceUnavailable", "service unavailable")
            case _:
                return None
        if not rest:
            return None
        namespace = ""
        if rest[0] == "namespaces" and len(rest) > 2 and rest[2] not in ("status", "finalize"):
            _, namespace, *rest = rest
        kind = self.store.kinds.get(f"{rest[0]}.{group}".rstrip("."))
        if not kind or version not in kind.versions or (namespace and not kind.namespaced):
            discovery.refuse_left_out(group)
            raise errors.no_such_path()
        name, subresource = (*rest[1:], "", "")[:2]
        if subresource == "status" and not kind.has_status:
            raise errors.no_such_path()
        return Target(kind, kind.api_version_of(version), namespace, name, subresource)

    def _get(self, target: Target) -> Entry:
        if target.kind is SERVICE and target.subresource == "proxy":
            name = target.name.removeprefix("https:").removeprefix("http:").partition(":")[0]
            self.registry.get(SERVICE, (target.namespace, name))
            raise StatusError(503, "ServiceUnavailable", f'no endpoints available for service "{target.name}"')
        if target.subresource not in ("", "status"):
            raise Unsupported(f"reading {target.kind.plural}/{target.subresource}")
        return self.registry.get(target.kind, (target.namespace, target.name))

    def _list(self, target: Target, query: Mapping[str, str]) -> Listing:
        """A later page shows the present state, where the real server keeps to that of the first page."""
        entries = self.registry.entries(target.kind, target.namespace)
        if text := query.get("labelSelector"):
            selector = parse_labels(text)
            entries = [each for each in entries if selects(selector, each.obj)]
        if text := query.get("fieldSelector"):
            matches = field_filter(target.kind, text)
            entries = [each for each in entries if matches(each.obj)]
        if last := query.get("continue"):
            if "metadata.namespace" in query.get("fieldSelector", ""):
                raise Unsupported("paging through a list selected by namespace, where the real server repeats items")
            entries = [each for each in entries if "/".join(place_of(each.obj)) > last]
        metadata = {"resourceVersion": str(self.store.revision)}
        if 0 < (limit := int(query.get("limit") or 0)) < len(entries):
            entries = entries[:limit]
            metadata["continue"] = "/".join(place_of(entries[-1].obj))
        head = {"apiVersion": target.api_version, "kind": f"{target.kind.name}List", "metadata": metadata}
        return Listing(head, [_in_version(each, target) for each in entries], bool(target.kind.schemas))

    def _write(self, verb: str, target: Target, request: Request) -> tuple[int, Entry | Object]:
        registry, kind, query, body = self.registry, target.kind, request.query, request.body
        place, manager = (target.namespace, target.name), query.get("fieldManager") or request.agent
        is_dry, is_strict = "dryRun" in query, query.get("fieldValidation") == "Strict"
        call = Call(request.user, manager, target.subresource, is_dry, is_strict)
        if kind is POD and target.subresource == "eviction" and verb == "create":
            evict(registry, place, body, call)
            return 201, {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success", "code": 201}
        is_approval = kind is SIGNING_REQUEST and target.subresource == "approval"
        if target.subresource not in ("", "status") and not is_approval:
            raise Unsupported(f"writing {kind.plural}/{target.subresource}")
        if verb == "create" and not target.name:
            return 201, registry.create(kind, _placed(body, target), call)
        if verb == "update" and target.name:
            return 200, registry.update(kind, _placed(body, target), call)
        if verb == "patch" and request.content_type == APPLY:
            if not query.get("fieldManager"):
                raise errors.invalid("PatchOptions", "", ["fieldManager: Required value: is required for apply patch"])
            entry, is_new = registry.apply(kind, _placed(body, target), query.get("force") == "true", call)
            return 201 if is_new else 200, entry
        if verb == "patch":
            return 200, registry.patch(kind, place, body, request.content_type, call)
        # With a body, the real server reads the options of a delete from there alone.
        call = replace(call, dry_run=bool(body.get("dryRun"))) if body else call
        if verb == "delete":
            return 200, registry.delete(kind, place, body or {}, call)
        if verb == "deletecollection":
            listing = self._list(target, query)
            gone = [registry.delete(kind, place_of(each.obj), body or {}, call).obj for each in listing.entries]
            return 200, {**listing.head, "items": gone}
        raise StatusError(405, "MethodNotAllowed", "the server does not allow this method on the requested resource")


@lru_cache(maxsize=1)
def _http_date(second: int) -> str:
    return formatdate(second, usegmt=True)


def _parsed(body: bytes | None) -> Any:
    if body and len(body) > _LARGEST_BODY:
        raise StatusError(413, "RequestEntityTooLarge", f"Request entity too large: limit is {_LARGEST_BODY}")
    try:
        return json.loads(body) if body else None
    except ValueError as error:
        raise Unsupported("a request body that is not JSON") from error


def _placed(body: Object, target: Target) -> Object:
    """Return the object with the namespace of the URL, after checking that the two agree."""
    kind, metadata = target.kind, dict(body.get("metadata") or {})
    if body.get("apiVersion", target.api_version) != target.api_version or body.get("kind", kind.name) != kind.name:
        raise errors.bad_request(f"the object is not a {kind.name} of {target.api_version}")
    if target.name and metadata.get("name") != target.name:
        cause = f"the name of the object ({metadata.get('name')}) does not match the name on the URL ({target.name})"
        raise errors.bad_request(cause)
    stated = metadata.pop("namespace", None)
    if kind.namespaced:
        if not target.namespace:
            raise errors.no_such_path()
        if stated and stated != target.namespace:
            raise errors.bad_request("the namespace of the provided object does not match that of the request")
        metadata["namespace"] = target.namespace
    return {**body, "metadata": metadata}


def _in_version(entry: Entry, target: Target) -> Entry:
    if entry.obj["apiVersion"] == target.api_version:
        return entry
    return replace(entry, obj={**entry.obj, "apiVersion": target.api_version})


def _text(answer: Entry | Listing | Object | str) -> str:
    if isinstance(answer, Entry):
        return answer.text
    if isinstance(answer, Listing):
        items = ",".join(each.text if answer.is_custom else each.text_in_list for each in answer.entries)
        return f'{encode(answer.head)[:-1]},"items":[{items}]}}'
    return answer if isinstance(answer, str) else encode(answer)
