"""The paths that name no objects: discovery, the version, health and metrics."""

from lab.kube.memory.errors import Unsupported, no_such_path
from lab.kube.memory.objects.kinds import Kind
from lab.kube.memory.storage.store import Store
from lab.kube.objects import Object

VERSION = {"major": "1", "minor": "34", "gitVersion": "v1.34.3", "platform": "linux/amd64"}
# The real server has these groups too, so that they are absent here must not pass for a fact.
_LEFT_OUT = ("authentication", "authorization", "events", "flowcontrol.apiserver", "resource")
_VERBS = ["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"]


def refuse_left_out(group: str) -> None:
    if group.endswith(".k8s.io") and group.removesuffix(".k8s.io") in _LEFT_OUT:
        raise Unsupported(f"the API group {group}")


def describe(store: Store, parts: list[str]) -> Object | str:
    match parts:
        case ["version"]:
            return VERSION
        case ["readyz" | "livez" | "healthz", *_]:
            return "ok"
        case ["metrics"]:
            # No API that is served here is deprecated.
            return "# TYPE apiserver_requested_deprecated_apis gauge\n"
        case ["api"]:
            return {"kind": "APIVersions", "versions": ["v1"]}
        case ["apis"]:
            return {"kind": "APIGroupList", "apiVersion": "v1", "groups": list(_groups(store).values())}
        case ["apis", group] if group in _groups(store):
            return {"kind": "APIGroup", "apiVersion": "v1", **_groups(store)[group]}
        case ["api", version]:
            return _resources(store, "", version)
        case ["apis", group, version]:
            return _resources(store, group, version)
        case ["openapi" | "logs" | "openid" | ".well-known", *_]:
            raise Unsupported(f"the path /{'/'.join(parts)}")
    raise no_such_path()


def _groups(store: Store) -> dict[str, Object]:
    versions: dict[str, set[str]] = {}
    for kind in store.kinds.values():
        if kind.group and kind.versions:
            versions.setdefault(kind.group, set()).update(kind.versions)
    groups = {}
    for group, names in versions.items():
        ordered = sorted(names, key=lambda name: (name[1:].isdigit(), "beta" in name, name), reverse=True)
        listed = [{"groupVersion": f"{group}/{name}", "version": name} for name in ordered]
        groups[group] = {"name": group, "versions": listed, "preferredVersion": listed[0]}
    return groups


def _resources(store: Store, group: str, version: str) -> Object:
    refuse_left_out(group)
    served = [kind for kind in store.kinds.values() if kind.group == group and version in kind.versions]
    if not served:
        raise no_such_path()
    resources = [each for kind in served for each in _entries(kind)]
    return {"kind": "APIResourceList", "groupVersion": served[0].api_version_of(version), "resources": resources}


def _entries(kind: Kind) -> list[Object]:
    common = {"namespaced": kind.namespaced, "kind": kind.name}
    entries = [{"name": kind.plural, "singularName": kind.name.lower(), "verbs": _VERBS, **common}]
    if kind.has_status:
        entries.append({"name": f"{kind.plural}/status", "verbs": ["get", "patch", "update"], **common})
    return entries
