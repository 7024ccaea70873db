"""The API server's validation of metadata, and of the built-in kinds that the collection writes."""

import base64
import binascii
import re
from collections.abc import Iterator

from lab.kube.memory.errors import bad_request
from lab.kube.memory.objects.kinds import CONFIG_MAP, CRD, NAMESPACE, NODE, POD, SECRET, SERVICE, SIGNING_REQUEST, Kind
from lab.kube.memory.objects.selectors import selects
from lab.kube.objects import Object, dig

MOST_DATA, MOST_ANNOTATIONS = 1024 * 1024, 256 * 1024
_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_DNS_LABEL = re.compile(rf"(?=.{{1,63}}$){_LABEL}")
_SUBDOMAIN = re.compile(rf"(?=.{{1,253}}$){_LABEL}(\.{_LABEL})*")
_WORD = r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?"
_QUALIFIED = re.compile(rf"({_LABEL}(\.{_LABEL})*/)?{_WORD}", re.ASCII)
_VALUE = re.compile(f"({_WORD})?", re.ASCII)
_DATA_KEY = re.compile(r"[-.\w]{1,253}", re.ASCII)
_SEGMENT = re.compile(r"[^/%]+")
_IMMUTABLE = {
    "DaemonSet": ["spec.selector"],
    "Deployment": ["spec.selector"],
    "ReplicaSet": ["spec.selector"],
    "StatefulSet": ["spec.selector", "spec.serviceName", "spec.volumeClaimTemplates", "spec.podManagementPolicy"],
    "Job": ["spec.selector", "spec.template"],
    "Secret": ["type"],
    "Service": ["spec.clusterIP"],
    "RoleBinding": ["roleRef"],
    "ClusterRoleBinding": ["roleRef"],
    "StorageClass": ["provisioner", "parameters", "reclaimPolicy", "volumeBindingMode"],
    "PersistentVolume": ["spec.csi", "spec.local", "spec.hostPath"],
    "CustomResourceDefinition": ["spec.scope", "spec.group"],
}
_CHANGEABLE_IN_POD = ("containers", "initContainers", "tolerations", "activeDeadlineSeconds", "schedulingGates")


def problems_of(kind: Kind, obj: Object, old: Object) -> Iterator[str]:
    if not old:
        yield from _name(kind, obj["metadata"]["name"])
    yield from _metadata(kind, obj["metadata"], old.get("metadata", {}))
    if kind.schemas:
        return
    if kind in (CONFIG_MAP, SECRET):
        yield from _data(kind, obj, old)
    for path in _IMMUTABLE.get(kind.name, ()):
        if old and dig(obj, *path.split(".")) != dig(old, *path.split(".")):
            yield f"{path}: Invalid value: field is immutable"
    if obj.get("spec") is not old.get("spec"):
        yield from _spec(kind, obj, old)


def _spec(kind: Kind, obj: Object, old: Object) -> Iterator[str]:
    spec = obj.get("spec", {})
    if kind is POD:
        yield from _pod(spec, old.get("spec"))
    elif kind is NODE:
        yield from _taints(spec.get("taints", []))
    elif kind is CRD:
        yield from _definition(obj)
    elif kind is SERVICE and not spec.get("ports") and spec.get("clusterIP", "None") != "None":
        yield "spec.ports: Required value"
    elif kind.name == "PodDisruptionBudget" and {"minAvailable", "maxUnavailable"} <= spec.keys():
        yield "spec: Invalid value: minAvailable and maxUnavailable cannot be both set"
    elif "template" in spec:
        yield from _pod_spec(spec["template"]["spec"], "spec.template.spec")
        yield from _metadata(kind, spec["template"]["metadata"], {}, "spec.template")
        if not selects(spec.get("selector"), spec["template"]):
            yield "spec.template.metadata.labels: Invalid value: `selector` does not match template `labels`"


def _require_strings(kind: Kind, place: str, values: Object) -> None:
    if not all(isinstance(each, str) for each in values.values()):
        cause = f"json: cannot unmarshal into Go struct field {place} of type string"
        raise bad_request(f"{kind.name} cannot be handled as a {kind.name}: {cause}")


def _name(kind: Kind, name: str) -> Iterator[str]:
    pattern = _DNS_LABEL if kind in (NAMESPACE, SERVICE) else _SUBDOMAIN
    if kind.group == "rbac.authorization.k8s.io" or kind is SIGNING_REQUEST:
        pattern = _SEGMENT
    if not name:
        yield "metadata.name: Required value: name or generateName is required"
    elif not pattern.fullmatch(name):
        yield f'metadata.name: Invalid value: "{name}": it must be a lowercase RFC 1123 name'


def _metadata(kind: Kind, metadata: Object, old: Object, path: str = "metadata") -> Iterator[str]:
    if (labels := metadata.get("labels", {})) != old.get("labels", {}):
        _require_strings(kind, "metadata.labels", labels)
        for key, value in labels.items():
            for text, pattern in ((key, _QUALIFIED), (value, _VALUE)):
                if not pattern.fullmatch(text):
                    yield f'{path}.labels: Invalid value: "{text}": it is not a valid label'
    if (annotations := metadata.get("annotations", {})) != old.get("annotations", {}):
        _require_strings(kind, "metadata.annotations", annotations)
        for key in annotations:
            if not _QUALIFIED.fullmatch(key.lower()):
                yield f'{path}.annotations: Invalid value: "{key}": it is not a qualified name'
        if sum(len(key) + len(value.encode()) for key, value in annotations.items()) > MOST_ANNOTATIONS:
            yield f"{path}.annotations: Too long: may not be more than {MOST_ANNOTATIONS} bytes"
    if "deletionTimestamp" in old and set(metadata.get("finalizers", ())) - set(old.get("finalizers", ())):
        yield "metadata.finalizers: Forbidden: no new finalizers can be added if the object is being deleted"


def _data(kind: Kind, obj: Object, old: Object) -> Iterator[str]:
    size = 0
    for part in ("data", "binaryData"):
        values = obj.get(part, {})
        _require_strings(kind, part, values)
        if old.get("immutable") and values != old.get(part, {}):
            yield f"{part}: Forbidden: field is immutable when `immutable` is set"
        for key, value in values.items():
            if not _DATA_KEY.fullmatch(key):
                yield f"{part}[{key}]: Invalid value: a valid config key must consist of alphanumeric characters"
            try:
                is_text = kind is CONFIG_MAP and part == "data"
                size += len(value.encode() if is_text else base64.b64decode(value.replace("\n", ""), validate=True))
            except binascii.Error:
                raise bad_request(f"{kind.name} cannot be handled as a {kind.name}: illegal base64 data") from None
    for key in sorted(obj.get("data", {}).keys() & obj.get("binaryData", {}).keys()):
        yield f'data[{key}]: Invalid value: "{key}": duplicate of key present in binaryData'
    if size > MOST_DATA:
        yield f"{'data' if kind is SECRET else '[]'}: Too long: may not be more than {MOST_DATA} bytes"
    if obj.get("type") == "kubernetes.io/tls":
        yield from (f"data[{key}]: Required value" for key in ("tls.crt", "tls.key") if key not in obj.get("data", {}))


def _pod(spec: Object, old: Object | None) -> Iterator[str]:
    def fixed(of: Object) -> Object:
        containers = [{**each, "image": ""} for each in of["containers"]]
        return {name: value for name, value in of.items() if name not in _CHANGEABLE_IN_POD} | {"": containers}

    yield from _pod_spec(spec, "spec")
    if old and fixed(spec) != fixed(old):
        yield "spec: Forbidden: pod updates may not change fields other than `spec.containers[*].image`"


def _pod_spec(spec: Object, path: str) -> Iterator[str]:
    if not spec.get("containers"):
        yield f"{path}.containers: Required value"
    volumes = {each.get("name") for each in spec.get("volumes", ())}
    for index, container in enumerate(spec.get("containers", ())):
        place = f"{path}.containers[{index}]"
        yield from (f"{place}.{name}: Required value" for name in ("name", "image") if name not in container)
        for mount in container.get("volumeMounts", ()):
            if mount.get("name") not in volumes:
                yield f'{place}.volumeMounts.name: Not found: "{mount.get("name")}"'


def _taints(taints: list[Object]) -> Iterator[str]:
    if len({(each.get("key"), each.get("effect")) for each in taints}) < len(taints):
        yield "spec.taints: Duplicate value: taints must be unique by key and effect pair"
    for each in taints:
        if each.get("effect") not in ("NoSchedule", "PreferNoSchedule", "NoExecute"):
            yield f'spec.taints.effect: Unsupported value: "{each.get("effect", "")}"'


def _definition(obj: Object) -> Iterator[str]:
    spec = obj["spec"]
    if obj["metadata"].get("name") != f"{spec['names'].get('plural')}.{spec.get('group')}":
        yield 'metadata.name: Invalid value: must be spec.names.plural+"."+spec.group'
    if spec.get("scope") not in ("Namespaced", "Cluster"):
        yield "spec.scope: Required value"
    if sum(bool(each.get("storage")) for each in spec.get("versions", ())) != 1:
        yield "spec.versions: Invalid value: must have exactly one version marked as storage version"
    if not all(dig(each, "schema", "openAPIV3Schema") for each in spec.get("versions", ())):
        yield "spec.versions.schema.openAPIV3Schema: Required value: schemas are required"
    is_protected = spec.get("group", "").endswith((".k8s.io", ".kubernetes.io"))
    if is_protected and not dig(obj, "metadata", "annotations", "api-approved.kubernetes.io"):
        yield "metadata.annotations[api-approved.kubernetes.io]: Required value: protected groups must have approval"
