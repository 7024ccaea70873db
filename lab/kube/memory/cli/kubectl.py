"""The kubectl commands that tests use. They make the requests that the real program makes."""

import asyncio
import base64
import json
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from urllib.parse import parse_qsl

import yaml

from lab.kube.api import APPLY, MERGE, NODES, PODS, ApiError, Resource
from lab.kube.memory.apiserver.access import AUTHENTICATED
from lab.kube.memory.apiserver.call import User
from lab.kube.memory.apiserver.registry import JSON_PATCH, STRATEGIC
from lab.kube.memory.apiserver.server import ApiServer
from lab.kube.memory.cli.arguments import json_path, parse
from lab.kube.memory.client import LocalApi
from lab.kube.memory.errors import StatusError, Unsupported, not_found
from lab.kube.memory.objects.kinds import Kind
from lab.kube.objects import (
    Object,
    annotated,
    annotations_of,
    condition,
    condition_of,
    dig,
    group_of,
    is_workload,
    name_of,
    namespace_of,
    new,
    parse_objects,
    with_deletions,
)
from lab.seam import KubeError

_ADMIN = User("admin", ("system:masters", AUTHENTICATED))
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_PATCH_TYPES = {"": STRATEGIC, "strategic": STRATEGIC, "merge": MERGE, "json": JSON_PATCH}
# The real program would wait for ever.
_LONGEST_WAIT, _POLL = 600.0, 0.1
# The real program takes a moment to end, in which the controllers see what it has written.
_EXIT = 0.03


async def kubectl(server: ApiServer, arguments: Sequence[str], stdin: str | None) -> tuple[int, str, str]:
    """Return the exit code, the standard output and the standard error."""
    command = _Command(server, arguments, stdin or "")
    try:
        await command.run()
    except StatusError as error:
        return 1, command.output, f"Error from server ({error.reason}): {error}\n"
    except KubeError as error:
        return 1, command.output, f"error: {error}\n"
    await asyncio.sleep(_EXIT)
    return 0, command.output, ""


class _Command:
    def __init__(self, server: ApiServer, arguments: Sequence[str], stdin: str) -> None:
        self.output = ""
        self._server, self._stdin = server, stdin
        (self._verb, *self._words), self._options = parse(arguments)
        self._namespace = self._options.namespace or "default"
        if self._options.dry_run not in ("", "server"):
            raise Unsupported(f"kubectl --dry-run={self._options.dry_run}")
        self._query = {"dryRun": "All"} if self._options.dry_run else {}

    async def run(self) -> None:
        verb = self._verb
        agent = f"kubectl-{verb}" if verb in ("create", "patch", "label", "annotate", "taint") else "kubectl"
        self._api = LocalApi(self._server, self._user(), agent, self._options.show_managed_fields)
        handlers: dict[str, Callable[[], Awaitable[None]]] = {
            **{"get": self._get, "create": self._create, "apply": self._apply, "delete": self._delete},
            **{"patch": self._patch, "label": self._mark, "annotate": self._mark, "taint": self._taint},
            **{"cordon": self._cordon, "uncordon": self._cordon, "drain": self._drain, "scale": self._scale},
            **{"wait": self._wait, "rollout": self._rollout, "certificate": self._certificate},
        }
        if verb not in handlers:
            raise Unsupported(f"kubectl {verb}")
        if self._options.raw and verb in ("get", "delete"):
            path, _, query = self._options.raw.partition("?")
            answer = await self._api.request(verb.upper(), path, None, "", **dict(parse_qsl(query)))
            self.output = json.dumps(answer)
        else:
            await handlers[verb]()

    def _user(self) -> User:
        if name := getattr(self._options, "as"):
            return User(name, (*self._options.as_group, AUTHENTICATED))
        if not self._options.kubeconfig:
            return _ADMIN
        identity = yaml.safe_load(Path(self._options.kubeconfig).read_text())["users"][0]["user"]
        return self._server.access.authenticate({}, base64.b64decode(identity["client-certificate-data"]))

    def _kind(self, word: str) -> Kind:
        name, _, group = word.lower().partition(".")
        for kind in self._server.store.kinds.values():
            if name in (kind.plural, kind.name.lower(), *kind.short_names) and kind.group.startswith(group):
                return kind
        raise KubeError(f'the server doesn\'t have a resource type "{name}"')

    def _manifests(self) -> list[Object]:
        name = self._options.filename
        objects = parse_objects(self._stdin if name == "-" else Path(name).read_text())
        return [each | {"metadata": {"namespace": self._namespace, **each["metadata"]}} for each in objects]

    async def _find(self, words: Sequence[str]) -> list[Object]:
        """Read `KIND[,KIND] [NAME...]`, `KIND/NAME...` or the objects that a file names."""
        if self._options.filename:
            paths = [await self._api.path_of(each) for each in self._manifests()]
        elif "/" in words[0]:
            paths = [self._path(*word.split("/")) for word in words]
        elif words[1:]:
            paths = [self._path(kind, name) for kind in words[0].split(",") for name in words[1:]]
        else:
            query = {"labelSelector": self._options.selector, "fieldSelector": self._options.field_selector}
            lists = [await self._api.request("GET", self._path(kind), **query) for kind in words[0].split(",")]
            return [item for each in lists for item in each["items"]]
        found = [await self._api.get(path) for path in paths]
        if None in found and not self._options.ignore_not_found:
            raise not_found(*paths[found.index(None)].split("/")[-2:])
        return list(filter(None, found))

    def _path(self, word: str, name: str = "") -> str:
        kind = self._kind(word)
        namespace = "" if self._options.all_namespaces else self._namespace
        return Resource(kind.api_version, kind.plural, kind.namespaced).path(namespace, name)

    def _tell(self, obj: Object, outcome: str) -> None:
        kind = f"{obj['kind'].lower()}.{group_of(obj)}".rstrip(".")
        self.output += f"{kind}/{name_of(obj)} {outcome}".strip() + "\n"

    async def _send(self, obj: Object, patch: object, content_type: str, outcome: str) -> None:
        await self._api.request("PATCH", await self._api.path_of(obj), patch, content_type, **self._query)
        self._tell(obj, outcome)

    async def _until(self, objects: list[Object], holds: Callable[[Object | None], bool], default: float) -> None:
        loop = asyncio.get_running_loop()
        deadline = loop.time() + float(self._options.timeout.removesuffix("s") or default)
        for obj in objects:
            path = await self._api.path_of(obj)
            while True:
                live = await self._api.get(path)
                if holds(live if dig(live, "metadata", "uid") == obj["metadata"]["uid"] else None):
                    break
                if loop.time() >= deadline:
                    raise KubeError(f"timed out waiting for the condition on {path}")
                await asyncio.sleep(_POLL)

    async def _get(self) -> None:
        found, form = await self._find(self._words), self._options.output
        is_single = len(self._words) == (1 if "/" in self._words[0] else 2) and "," not in self._words[0]
        if is_single and not found:
            return
        document = found[0] if is_single else {"apiVersion": "v1", "kind": "List", "items": found}
        if form == "json":
            self.output = json.dumps(document)
        elif form.startswith("jsonpath="):
            self.output = json_path(form.removeprefix("jsonpath="), document)
        elif form == "name":
            for obj in found:
                self._tell(obj, "")
        elif form:
            raise Unsupported(f"kubectl's output {form}")
        elif found:
            # Of the table, only the first column.
            self.output = "\n".join(["NAME", *map(name_of, found), ""])

    async def _create(self) -> None:
        data = dict(each.split("=", 1) for each in self._options.from_literal)
        match self._words:
            case []:
                objects = self._manifests()
            case ["configmap", name]:
                objects = [new("v1", "ConfigMap", name, self._namespace, data=data)]
            case ["secret", "generic", name]:
                objects = [new("v1", "Secret", name, self._namespace, stringData=data, type=self._options.type)]
            case ["namespace", name]:
                objects = [new("v1", "Namespace", name)]
            case _:
                raise Unsupported(f"kubectl create {self._words[0]}")
        for obj in objects:
            self._tell(await self._post(obj), "created")

    async def _post(self, obj: Object, **query: str) -> Object:
        path = (await self._api.resource_of(obj)).path(namespace_of(obj))
        return await self._api.request("POST", path, obj, fieldValidation="Strict", **query, **self._query)

    async def _apply(self) -> None:
        for obj in self._manifests():
            path = await self._api.path_of(obj)
            if self._options.server_side:
                force = {"force": "true"} if self._options.force_conflicts else {}
                manager = self._options.field_manager or "kubectl"
                await self._api.request("PATCH", path, obj, APPLY, fieldManager=manager, **force, **self._query)
                self._tell(obj, "serverside-applied")
                continue
            marked = annotated(obj, _LAST_APPLIED, json.dumps(obj))
            manager = self._options.field_manager or "kubectl-client-side-apply"
            if live := await self._api.get(path):
                patch = with_deletions(json.loads(annotations_of(live).get(_LAST_APPLIED, "{}")), marked)
                query = {"fieldManager": manager, "fieldValidation": "Strict", **self._query}
                await self._api.request("PATCH", path, patch, MERGE, **query)
            else:
                await self._post(marked, fieldManager=manager)
            self._tell(obj, "configured" if live else "created")

    async def _delete(self) -> None:
        options = self._options
        is_bare = len(self._words) == 1 and "/" not in self._words[0]
        if is_bare and not (options.all or options.selector or options.field_selector):
            raise KubeError("resource(s) were provided, but no name was specified")
        body: Object = {"propagationPolicy": (options.cascade or "background").title()}
        if options.force:
            body["gracePeriodSeconds"] = 0
        if options.dry_run:
            body["dryRun"] = ["All"]
        found = await self._find(self._words)
        for obj in found:
            await self._api.request("DELETE", await self._api.path_of(obj), body, **self._query)
            self._tell(obj, "deleted")
        if options.wait != "false" and not options.dry_run:
            await self._until(found, lambda live: live is None, _LONGEST_WAIT)

    async def _patch(self) -> None:
        for obj in await self._find(self._words):
            await self._send(obj, yaml.safe_load(self._options.patch), _PATCH_TYPES[self._options.type], "patched")

    async def _mark(self) -> None:
        part = "labels" if self._verb == "label" else "annotations"
        edits = [word for word in self._words if "=" in word or word.endswith("-")]
        changes: dict[str, str | None] = {word[:-1]: None for word in edits if "=" not in word}
        changes |= dict(word.split("=", 1) for word in edits if "=" in word)
        for obj in await self._find([word for word in self._words if word not in edits]):
            for key, value in changes.items():
                if value and not self._options.overwrite and dig(obj, "metadata", part, key, default=value) != value:
                    raise KubeError(f"'{key}' already has a value, and --overwrite is false")
            await self._send(obj, {"metadata": {part: changes}}, MERGE, "labeled" if part == "labels" else "annotated")

    async def _taint(self) -> None:
        (node,) = await self._find(self._words[:2])
        taints = node["spec"].get("taints", [])
        for word in self._words[2:]:
            pair, _, effect = word.removesuffix("-").partition(":")
            key, _, value = pair.partition("=")
            others = [each for each in taints if each["key"] != key or effect not in ("", each["effect"])]
            if word.endswith("-") and others == taints:
                raise KubeError(f'taint "{key}" not found')
            if not word.endswith("-") and others != taints and not self._options.overwrite:
                raise KubeError(f"node {name_of(node)} already has {key} taint(s) and --overwrite is false")
            taints = others if word.endswith("-") else [{"key": key, "value": value, "effect": effect}, *others]
        await self._send(node, {"spec": {"taints": taints}}, STRATEGIC, "modified")

    async def _cordon(self) -> None:
        wanted = None if self._verb == "uncordon" else True
        for node in await self._find([NODES.plural, *self._words]):
            if node["spec"].get("unschedulable") != wanted:
                await self._send(node, {"spec": {"unschedulable": wanted}}, STRATEGIC, f"{self._verb}ed")

    async def _drain(self) -> None:
        await self._cordon()
        listing = await self._api.request("GET", PODS.path(), fieldSelector=f"spec.nodeName={self._words[0]}")
        pods, loop = list(filter(is_workload, listing["items"])), asyncio.get_running_loop()
        deadline, left = loop.time() + float(self._options.timeout.removesuffix("s") or _LONGEST_WAIT), list(pods)
        while left:
            pod = left.pop(0)
            try:
                await self._api.request("POST", f"{PODS.path_of(pod)}/eviction", {})
            except ApiError as error:
                if error.status != 429 or loop.time() >= deadline:
                    raise
                left.append(pod)
                await asyncio.sleep(1)
        await self._until(pods, lambda live: live is None, _LONGEST_WAIT)

    async def _scale(self) -> None:
        for obj in await self._find(self._words):
            await self._send(obj, {"spec": {"replicas": int(self._options.replicas)}}, MERGE, "scaled")

    async def _wait(self) -> None:
        goal, _, wanted = getattr(self._options, "for").partition("=")
        name, _, status = wanted.partition("=")
        if goal not in ("delete", "condition"):
            raise Unsupported(f"kubectl wait --for={goal}")

        def holds(live: Object | None) -> bool:
            if goal == "delete":
                return live is None
            return bool(condition_of(dig(live, "status"), name).get("status") == (status or "True"))

        await self._until(await self._find(self._words), holds, 30)

    async def _rollout(self) -> None:
        found = await self._find(self._words[1:])
        if self._words[0] != "status" or found[0]["kind"] != "Deployment":
            raise Unsupported(f"kubectl rollout {' '.join(self._words)}")

        def is_done(live: Object | None) -> bool:
            counts = {
                dig(live, "status", key, default=0) for key in ("replicas", "updatedReplicas", "availableReplicas")
            }
            is_seen = dig(live, "status", "observedGeneration") == dig(live, "metadata", "generation")
            return bool(is_seen and counts == {dig(live, "spec", "replicas")})

        await self._until(found, is_done, _LONGEST_WAIT)

    async def _certificate(self) -> None:
        verdict = {"approve": "Approved", "deny": "Denied"}[self._words[0]]
        for request in await self._find(["csr", *self._words[1:]]):
            status = {"conditions": [condition(None, verdict, True, f"Kubectl{self._words[0].title()}")]}
            await self._api.request("PUT", f"{await self._api.path_of(request)}/approval", request | {"status": status})
            self._tell(request, verdict.lower())
