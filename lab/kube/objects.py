"""Reading and building Kubernetes objects, which are plain dictionaries here."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any

import yaml

from lab import clock

Object = dict[str, Any]

MIRROR = "kubernetes.io/config.mirror"
CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
UNSCHEDULABLE = "node.kubernetes.io/unschedulable"


def dig(value: Any, *path: str, default: Any = None) -> Any:
    for key in path:
        # Most values are dictionaries or None, and testing for a Mapping is slow.
        if value is None or not isinstance(value, (dict, Mapping)):
            return default
        value = value.get(key)
    return default if value is None else value


def name_of(obj: Object) -> str:
    return str(obj["metadata"]["name"])


def namespace_of(obj: Object) -> str:
    return str(obj["metadata"].get("namespace") or "")


def group_of(obj: Object) -> str:
    return str(obj["apiVersion"]).rpartition("/")[0]


def labels_of(obj: Object) -> dict[str, str]:
    return dict(obj["metadata"].get("labels") or {})


def annotations_of(obj: Object) -> dict[str, str]:
    return dict(obj["metadata"].get("annotations") or {})


def annotated(obj: Object, key: str, value: str) -> Object:
    return {**obj, "metadata": {**obj["metadata"], "annotations": {**annotations_of(obj), key: value}}}


def is_terminating(obj: Object) -> bool:
    return "deletionTimestamp" in obj["metadata"]


def owner_of(obj: Object) -> tuple[str, str]:
    """The kind and name of the controller, or two empty strings."""
    for owner in obj["metadata"].get("ownerReferences", []):
        if owner.get("controller"):
            return owner["kind"], owner["name"]
    return "", ""


def reference_to(owner: Object) -> Object:
    identity = {"name": name_of(owner), "uid": owner["metadata"]["uid"]}
    return {"apiVersion": owner["apiVersion"], "kind": owner["kind"], **identity, "controller": True}


def condition_of(status: Any, kind: str) -> Object:
    return next((each for each in dig(status, "conditions", default=[]) if each["type"] == kind), {})


def is_ready(obj: Object | None) -> bool:
    return condition_of(dig(obj, "status"), "Ready").get("status") == "True"


def condition(previous_status: Any, kind: str, status: bool | str, reason: str = "", message: str = "") -> Object:
    """A condition that keeps its transition time for as long as its status stays."""
    previous = condition_of(previous_status, kind)
    since = previous.get("lastTransitionTime") if previous.get("status") == str(status) else None
    explanation = {key: text for key, text in (("reason", reason), ("message", message)) if text}
    return {"type": kind, "status": str(status), "lastTransitionTime": since or now(), **explanation}


def is_finished(pod: Object) -> bool:
    return dig(pod, "status", "phase") in ("Succeeded", "Failed")


def claim_names(pod: Object) -> list[str]:
    """The claim of a generic ephemeral volume is named after the pod and the volume."""
    names = []
    for volume in pod["spec"].get("volumes", ()):
        if "persistentVolumeClaim" in volume:
            names.append(volume["persistentVolumeClaim"]["claimName"])
        elif "ephemeral" in volume:
            names.append(f"{name_of(pod)}-{volume['name']}")
    return names


def has_claims(pod: Object) -> bool:
    return bool(claim_names(pod))


def is_workload(pod: Object) -> bool:
    """Whether a drain has to move this pod."""
    return owner_of(pod)[0] != "DaemonSet" and MIRROR not in annotations_of(pod) and not is_finished(pod)


def new(api_version: str, kind: str, name: str, namespace: str = "", /, **fields: Any) -> Object:
    metadata = {"name": name, **({"namespace": namespace} if namespace else {}), **fields.pop("metadata", {})}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def workload(kind: str, name: str, namespace: str, labels: Mapping[str, str], pod: Object, **spec: Any) -> Object:
    template = {"metadata": {"labels": dict(labels)}, "spec": pod}
    spec = {"selector": {"matchLabels": dict(labels)}, "template": template, **spec}
    return new("apps/v1", kind, name, namespace, metadata={"labels": dict(labels)}, spec=spec)


def open_crd(group: str, kind: str, plural: str, versions: Iterable[str], scope: str = "Cluster") -> Object:
    """It takes any content. The first version is the stored one."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    served = [
        {"name": name, "served": True, "storage": not index, "subresources": {"status": {}}, "schema": schema}
        for index, name in enumerate(versions)
    ]
    spec = {"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": served}
    return new("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.{group}", spec=spec)


def with_deletions(before: Object, after: Object) -> Object:
    """Return `after` as a merge patch that also deletes what only `before` has."""
    both = (key for key in after if isinstance(after[key], dict) and isinstance(before.get(key), dict))
    return dict.fromkeys(before) | after | {key: with_deletions(before[key], after[key]) for key in both}


def now() -> str:
    return clock.now().strftime("%Y-%m-%dT%H:%M:%SZ")


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:32]


class _Loader(yaml.CSafeLoader):
    """Leaves dates and `=` as text, as Kubernetes does."""


for _tag in ("timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _loader, node: node.value)


def parse_objects(text: str) -> list[Object]:
    objects: list[Object] = []
    for document in yaml.load_all(text, _Loader):
        if isinstance(document, dict):
            objects.extend(document.get("items") or [] if document.get("kind") == "List" else [document])
    return objects


def prerequisites_first(objects: Iterable[Object]) -> list[Object]:
    return sorted(objects, key=lambda obj: {"Namespace": 0, "CustomResourceDefinition": 1}.get(obj["kind"], 2))
