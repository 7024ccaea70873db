"""What decoding into Go's types does to a built-in object: empty values go, and defaults come."""

import base64
from collections.abc import Callable
from typing import Any

from lab.kube.memory.errors import bad_request
from lab.kube.memory.objects.kinds import CRD, Kind
from lab.kube.memory.objects.schemas import copied
from lab.kube.objects import Object

# In these, an empty string is a value. They are themselves left out when they are empty.
_STRING_MAPS = frozenset(
    ("labels", "annotations", "data", "binaryData", "stringData", "matchLabels", "nodeSelector", "limits", "requests")
)
_OMITTED_IF_FALSE = frozenset(("unschedulable", "hostNetwork", "hostPID", "hostIPC", "readOnly", "paused", "tty"))
_OMITTED_IF_ZERO = frozenset(("initialDelaySeconds", "minReadySeconds", "hostPort", "nodePort"))
_KEPT_IF_EMPTY = frozenset(("storageClassName", "imageID", "apiGroup"))
# The fields that have the same type in every built-in kind, and that a chart's values commonly reach.
_TYPES: dict[str, type] = {
    **dict.fromkeys(("replicas", "containerPort", "hostPort", "nodePort", "terminationGracePeriodSeconds"), int),
    **dict.fromkeys(("revisionHistoryLimit", "minReadySeconds", "runAsUser", "tolerationSeconds"), int),
    **dict.fromkeys((*_OMITTED_IF_FALSE, "privileged", "automountServiceAccountToken"), bool),
    **dict.fromkeys(("name", "image", "key", "path", "operator", "effect", "priorityClassName"), str),
    **dict.fromkeys(("containers", "env", "args", "command", "volumes", "volumeMounts", "tolerations"), list),
}


def cleaned(value: Any) -> Any:
    """Return a copy without what `omitempty` drops."""
    if isinstance(value, list | tuple):
        return [cleaned(each) for each in value]
    if not isinstance(value, dict):
        return value
    result = {}
    for name, each in value.items():
        if name in _TYPES and each is not None and not isinstance(each, _TYPES[name]):
            raise bad_request(f"json: cannot unmarshal {type(each).__name__} into Go struct field {name}")
        if isinstance(each, dict):
            if name not in _STRING_MAPS:
                result[name] = cleaned(each)
            elif each:
                result[name] = {key: "" if text is None else text for key, text in each.items()}
        elif each:
            result[name] = cleaned(each) if isinstance(each, list | tuple) else each
        elif each == 0:
            if name not in _OMITTED_IF_FALSE and name not in _OMITTED_IF_ZERO:
                result[name] = each
        elif each == "" and name in _KEPT_IF_EMPTY:
            result[name] = each
    return result


def decoded(kind: Kind, obj: Object, old: Object) -> Object:
    """The parts that it shares with the stored object are not looked at again."""
    fresh = {name: value for name, value in obj.items() if value is not old.get(name) or name == "metadata"}
    result = {name: value for name, value in obj.items() if name not in fresh and value is not None}
    result |= {**copied(fresh), "metadata": cleaned(obj["metadata"])} if kind is CRD else cleaned(fresh)
    if kind.has_status:
        result.setdefault("spec", {})
    if kind.name in _OF_SPEC and result["spec"] is not old.get("spec"):
        _OF_SPEC[kind.name](result["spec"])
    if kind.name in _OF_OBJECT:
        _OF_OBJECT[kind.name](result)
    return result


def _fill(target: Object, **defaults: Any) -> Object:
    for name, value in defaults.items():
        target.setdefault(name, value)
    return target


def _pod_spec(spec: Object) -> None:
    _fill(spec, dnsPolicy="ClusterFirst", restartPolicy="Always", schedulerName="default-scheduler")
    _fill(spec, securityContext={}, terminationGracePeriodSeconds=30)
    if account := spec.get("serviceAccountName") or spec.get("serviceAccount"):
        spec["serviceAccountName"] = spec["serviceAccount"] = account
    for container in (*spec.get("initContainers", ()), *spec.get("containers", ())):
        _container(container)
    for volume in spec.get("volumes", ()):
        if volume.keys() == {"name"}:
            volume["emptyDir"] = {}
        for source in volume.keys() & {"secret", "configMap", "projected", "downwardAPI"}:
            _fill(volume[source], defaultMode=420)
        if "hostPath" in volume:
            _fill(volume["hostPath"], type="")


def _container(container: Object) -> None:
    name = container.get("image", "").rpartition("/")[2]
    policy = "Always" if ":" not in name or name.endswith(":latest") else "IfNotPresent"
    _fill(container, imagePullPolicy=policy, resources={})
    _fill(container, terminationMessagePath="/dev/termination-log", terminationMessagePolicy="File")
    for port in container.get("ports", ()):
        _fill(port, protocol="TCP")
    for variable in container.get("env", ()):
        if "fieldRef" in variable.get("valueFrom", ()):
            _fill(variable["valueFrom"]["fieldRef"], apiVersion="v1")
    for amounts in container["resources"].values():
        if isinstance(amounts, dict):
            amounts.update({resource: str(amount) for resource, amount in amounts.items()})
    for probe in container.keys() & {"livenessProbe", "readinessProbe", "startupProbe"}:
        _fill(container[probe], timeoutSeconds=1, periodSeconds=10, successThreshold=1, failureThreshold=3)
        if "httpGet" in container[probe]:
            _fill(container[probe]["httpGet"], path="/", scheme="HTTP")


def _pod(spec: Object) -> None:
    _pod_spec(spec)
    _fill(spec, enableServiceLinks=True)


def _template(spec: Object) -> None:
    _pod_spec(_fill(spec.setdefault("template", {}), metadata={}, spec={})["spec"])


def _strategy(spec: Object, name: str, **rolling: Any) -> None:
    strategy = _fill(spec.setdefault(name, {}), type="RollingUpdate")
    if strategy["type"] == "RollingUpdate":
        _fill(strategy.setdefault("rollingUpdate", {}), **rolling)
    _template(_fill(spec, revisionHistoryLimit=10))


def _deployment(spec: Object) -> None:
    _strategy(_fill(spec, replicas=1, progressDeadlineSeconds=600), "strategy", maxSurge="25%", maxUnavailable="25%")


def _stateful_set(spec: Object) -> None:
    _fill(spec, persistentVolumeClaimRetentionPolicy={"whenDeleted": "Retain", "whenScaled": "Retain"})
    _strategy(_fill(spec, replicas=1, podManagementPolicy="OrderedReady"), "updateStrategy", partition=0)


def _job(spec: Object) -> None:
    if "parallelism" not in spec:
        _fill(spec, completions=1)
    _template(_fill(spec, parallelism=1, backoffLimit=6, completionMode="NonIndexed", suspend=False))


def _cron_job(spec: Object) -> None:
    _fill(spec, concurrencyPolicy="Allow", suspend=False, successfulJobsHistoryLimit=3, failedJobsHistoryLimit=1)
    _template(spec.setdefault("jobTemplate", {}).setdefault("spec", {}))


def _service(spec: Object) -> None:
    _fill(spec, type="ClusterIP", sessionAffinity="None", internalTrafficPolicy="Cluster")
    if spec["type"] in ("NodePort", "LoadBalancer"):
        _fill(spec, externalTrafficPolicy="Cluster")
    for port in spec.get("ports", ()):
        _fill(port, protocol="TCP", targetPort=port.get("port"))


def _definition(spec: Object) -> None:
    kind = _fill(spec, conversion={"strategy": "None"}, names={})["names"].get("kind", "")
    _fill(spec["names"], singular=kind.lower(), listKind=f"{kind}List")


def _match(criteria: Object, rules: str) -> None:
    _fill(criteria, matchPolicy="Equivalent", namespaceSelector={}, objectSelector={})
    for rule in criteria.get(rules, ()):
        _fill(rule, scope="*")


def _policy(spec: Object) -> None:
    if "policyName" not in spec:
        _fill(spec, failurePolicy="Fail")
    for name in spec.keys() & {"matchConstraints", "matchResources"}:
        _match(spec[name], "resourceRules")


def _webhooks(obj: Object) -> None:
    for webhook in obj.get("webhooks", ()):
        _match(_fill(webhook, failurePolicy="Fail", timeoutSeconds=10), "rules")
        if "service" in webhook.get("clientConfig", ()):
            _fill(webhook["clientConfig"]["service"], port=443)


def _secret(obj: Object) -> None:
    if plain := obj.pop("stringData", None):
        encoded = {key: base64.b64encode(text.encode()).decode() for key, text in plain.items()}
        obj["data"] = obj.get("data", {}) | encoded
    _fill(obj, type="Opaque")


def _namespace(obj: Object) -> None:
    if name := obj["metadata"].get("name"):
        obj["metadata"].setdefault("labels", {})["kubernetes.io/metadata.name"] = name


def _binding(obj: Object) -> None:
    for subject in obj.get("subjects", ()):
        if subject.get("kind") != "ServiceAccount":
            _fill(subject, apiGroup="rbac.authorization.k8s.io")


_OF_SPEC: dict[str, Callable[[Object], object]] = {
    "Pod": _pod,
    "DaemonSet": lambda spec: _strategy(spec, "updateStrategy", maxSurge=0, maxUnavailable=1),
    "Deployment": _deployment,
    "ReplicaSet": lambda spec: _template(_fill(spec, replicas=1)),
    "StatefulSet": _stateful_set,
    "Job": _job,
    "CronJob": _cron_job,
    "Service": _service,
    "PersistentVolume": lambda spec: _fill(spec, persistentVolumeReclaimPolicy="Retain", volumeMode="Filesystem"),
    "PersistentVolumeClaim": lambda spec: _fill(spec, volumeMode="Filesystem"),
    "CustomResourceDefinition": _definition,
    "ValidatingAdmissionPolicy": _policy,
    "ValidatingAdmissionPolicyBinding": _policy,
}
_OF_OBJECT: dict[str, Callable[[Object], object]] = {
    "Secret": _secret,
    "Namespace": _namespace,
    "RoleBinding": _binding,
    "ClusterRoleBinding": _binding,
    "StorageClass": lambda obj: _fill(obj, reclaimPolicy="Delete", volumeBindingMode="Immediate"),
    "ValidatingWebhookConfiguration": _webhooks,
    "MutatingWebhookConfiguration": _webhooks,
}
