"""How the parts of an object merge: which lists have keys, and which maps are replaced as a whole."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from lab.kube.objects import Object


@dataclass(frozen=True)
class Shape:
    """For a list, `children` describes its items. A list without `keys` is atomic, and one with none is a set."""

    children: Mapping[str, Shape] = field(default_factory=dict)
    keys: tuple[str, ...] | None = None
    atomic: bool = False
    others: Shape | None = None

    def child(self, name: str) -> Shape:
        return self.children.get(name) or self.others or PLAIN


PLAIN, ATOMIC, SET = Shape(), Shape(atomic=True), Shape(keys=())
_NAMED, _CONDITIONS = Shape(keys=("name",)), Shape(keys=("type",))
_METADATA = Shape({"finalizers": SET, "ownerReferences": Shape(keys=("uid",), atomic=True)})
_SOURCES = Shape(dict.fromkeys(("fieldRef", "resourceFieldRef", "configMapKeyRef", "secretKeyRef"), ATOMIC))
_CONTAINERS = Shape(
    {
        "env": Shape({"valueFrom": _SOURCES}, ("name",)),
        "ports": Shape(keys=("containerPort", "protocol")),
        "volumeMounts": Shape(keys=("mountPath",)),
        "volumeDevices": Shape(keys=("devicePath",)),
    },
    ("name",),
)
_POD_SPEC = Shape(
    {
        "containers": _CONTAINERS,
        "initContainers": _CONTAINERS,
        "volumes": _NAMED,
        "imagePullSecrets": _NAMED,
        "schedulingGates": _NAMED,
        "hostAliases": Shape(keys=("ip",)),
        "topologySpreadConstraints": Shape({"labelSelector": ATOMIC}, ("topologyKey", "whenUnsatisfiable")),
        "nodeSelector": ATOMIC,
        "affinity": Shape({"nodeAffinity": Shape({"requiredDuringSchedulingIgnoredDuringExecution": ATOMIC})}),
    }
)
_WORKLOAD = Shape({"selector": ATOMIC, "template": Shape({"metadata": _METADATA, "spec": _POD_SPEC})})
_WEBHOOKS = Shape({"namespaceSelector": ATOMIC, "objectSelector": ATOMIC, "matchConditions": _NAMED}, ("name",))
_PARTS: Mapping[str, Mapping[str, Shape]] = {
    "Pod": {"spec": _POD_SPEC},
    **{kind: {"spec": _WORKLOAD} for kind in ("DaemonSet", "Deployment", "ReplicaSet", "StatefulSet", "Job")},
    "CronJob": {"spec": Shape({"jobTemplate": Shape({"spec": _WORKLOAD})})},
    "Service": {"spec": Shape({"selector": ATOMIC, "ports": Shape(keys=("port", "protocol"))})},
    "ServiceAccount": {"secrets": _NAMED},
    "PodDisruptionBudget": {"spec": Shape({"selector": ATOMIC})},
    "RoleBinding": {"roleRef": ATOMIC},
    "ClusterRoleBinding": {"roleRef": ATOMIC},
    "ValidatingWebhookConfiguration": {"webhooks": _WEBHOOKS},
    "MutatingWebhookConfiguration": {"webhooks": _WEBHOOKS},
    "ValidatingAdmissionPolicy": {
        "spec": Shape({"matchConstraints": ATOMIC, "matchConditions": _NAMED, "variables": _NAMED})
    },
    "ValidatingAdmissionPolicyBinding": {"spec": Shape({"matchResources": ATOMIC, "validationActions": SET})},
}


def built_in_shape(kind: str) -> Shape:
    return Shape({"metadata": _METADATA, "status": Shape({"conditions": _CONDITIONS}), **_PARTS.get(kind, {})})


def custom_shape(schema: Object) -> Shape:
    return Shape({**_of_schema(schema).children, "metadata": _METADATA})


def _of_schema(schema: Object) -> Shape:
    if schema.get("type") == "array":
        list_type = schema.get("x-kubernetes-list-type")
        if list_type == "map":
            item = _of_schema(schema["items"])
            return Shape(item.children, tuple(schema["x-kubernetes-list-map-keys"]), item.atomic)
        return SET if list_type == "set" else PLAIN
    if schema.get("x-kubernetes-map-type") == "atomic":
        return ATOMIC
    if schema.get("type") != "object":
        return PLAIN
    others = schema.get("additionalProperties")
    children = {name: _of_schema(each) for name, each in schema.get("properties", {}).items()}
    return Shape(children, others=_of_schema(others) if isinstance(others, dict) else None)
