"""The built-in admission plugins that act on new objects."""

from collections.abc import Iterator

from lab.kube.memory import errors
from lab.kube.memory.errors import StatusError, Unsupported
from lab.kube.memory.objects import kinds
from lab.kube.memory.objects.kinds import Kind
from lab.kube.memory.objects.selectors import toleration_of
from lab.kube.memory.storage.store import Store
from lab.kube.objects import MIRROR, Object, annotations_of, dig, is_terminating, name_of, namespace_of

PROTECTION = {kinds.CLAIM: "kubernetes.io/pvc-protection", kinds.VOLUME: "kubernetes.io/pv-protection"}
_TOKEN_PATH = "/var/run/secrets/kubernetes.io/serviceaccount"
_TOKEN_SOURCES = [
    {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
    {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
]
_NOT_READY, _UNREACHABLE = "node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"
_BASELINE_CAPABILITIES = {
    *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE"),
    *("SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"),
}


class Admission:
    def __init__(self, store: Store, plugins: list[Object]) -> None:
        """`plugins` is the list of an AdmissionConfiguration."""
        self._store = store
        self._security = {each["name"]: each.get("configuration") for each in plugins}.get("PodSecurity")

    def mutate(self, kind: Kind, obj: Object) -> None:
        if kind.namespaced:
            self._require_open_namespace(kind, obj)
        if kind.schemas and is_terminating(self._store.get(kinds.CRD, kind.resource) or obj):
            raise errors.forbidden(kind.resource, "", "create not allowed while its definition is terminating")
        if kind in (kinds.BUILT_IN["ResourceQuota"], kinds.BUILT_IN["LimitRange"]):
            if set(dig(obj, "spec", "hard", default={"": ""})) != {"pods"} or not obj["spec"].get("scopeSelector"):
                raise Unsupported(f"enforcing this {kind.name}")
        elif kind is kinds.POD:
            self._give_account(obj)
            self._give_priority(obj)
            _tolerate_outages(obj["spec"])
        elif kind is kinds.NODE:
            taint, taints = {"key": _NOT_READY, "effect": "NoSchedule"}, obj["spec"].setdefault("taints", [])
            if taint not in taints:
                taints.append(taint)
        elif kind in PROTECTION and PROTECTION[kind] not in obj["metadata"].setdefault("finalizers", []):
            obj["metadata"]["finalizers"].append(PROTECTION[kind])

    def validate(self, kind: Kind, obj: Object) -> None:
        """Pod Security, with the checks of the profiles that concern the host and privileges."""
        if kind is not kinds.POD or namespace_of(obj) in dig(self._security, "exemptions", "namespaces", default=()):
            return
        namespace = self._store.get(kinds.NAMESPACE, namespace_of(obj))
        default = dig(self._security, "defaults", "enforce", default="privileged")
        level = dig(namespace, "metadata", "labels", "pod-security.kubernetes.io/enforce", default=default)
        if level != "privileged" and (violations := ", ".join(dict.fromkeys(_violations(obj["spec"], level)))):
            raise errors.forbidden("pods", name_of(obj), f'violates PodSecurity "{level}:latest": {violations}')

    def _require_open_namespace(self, kind: Kind, obj: Object) -> None:
        namespace = self._store.get(kinds.NAMESPACE, namespace_of(obj))
        if not namespace:
            raise errors.not_found("namespaces", namespace_of(obj))
        if is_terminating(namespace):
            cause = f"unable to create new content in namespace {name_of(namespace)} because it is being terminated"
            raise errors.forbidden(kind.resource, name_of(obj), cause)

    def _give_account(self, pod: Object) -> None:
        if MIRROR in annotations_of(pod):
            return
        spec = pod["spec"]
        name = spec["serviceAccount"] = spec.setdefault("serviceAccountName", "default")
        account = self._store.get(kinds.SERVICE_ACCOUNT, name, namespace_of(pod))
        if not account:
            cause = f'error looking up service account {namespace_of(pod)}/{name}: serviceaccount "{name}" not found'
            raise errors.forbidden("pods", name_of(pod), cause)
        if not spec.get("automountServiceAccountToken", account.get("automountServiceAccountToken", True)):
            return
        volume = f"kube-api-access-{self._store.new_suffix()}"
        is_used = False
        for container in (*spec.get("initContainers", ()), *spec.get("containers", ())):
            mounts = container.setdefault("volumeMounts", [])
            if all(each.get("mountPath") != _TOKEN_PATH for each in mounts):
                mounts.append({"name": volume, "readOnly": True, "mountPath": _TOKEN_PATH})
                is_used = True
        if is_used:
            source = {"defaultMode": 420, "sources": _TOKEN_SOURCES}
            spec.setdefault("volumes", []).append({"name": volume, "projected": source})

    def _give_priority(self, pod: Object) -> None:
        priority = 0
        if name := pod["spec"].get("priorityClassName"):
            found = self._store.get(kinds.BUILT_IN["PriorityClass"], name)
            if not found:
                raise StatusError(403, "Forbidden", f"pod is forbidden: no PriorityClass with name {name} was found")
            priority = found["value"]
        pod["spec"] |= {"priority": priority, "preemptionPolicy": "PreemptLowerPriority"}


def _tolerate_outages(spec: Object) -> None:
    tolerations = spec.setdefault("tolerations", [])
    for key in (_NOT_READY, _UNREACHABLE):
        taint = {"key": key, "effect": "NoExecute"}
        if toleration_of(tolerations, taint) is None:
            tolerations.append({**taint, "operator": "Exists", "tolerationSeconds": 300})


def _violations(spec: Object, level: str) -> Iterator[str]:
    if spec.keys() & {"hostNetwork", "hostPID", "hostIPC"}:
        yield "host namespaces"
    if any("hostPath" in volume for volume in spec.get("volumes", ())):
        yield "hostPath volumes"
    for container in (*spec.get("initContainers", ()), *spec.get("containers", ())):
        context = spec["securityContext"] | container.get("securityContext", {})
        if context.get("privileged"):
            yield "privileged"
        if set(dig(context, "capabilities", "add", default=())) - _BASELINE_CAPABILITIES:
            yield "non-default capabilities"
        if any("hostPort" in port for port in container.get("ports", ())):
            yield "hostPort"
        if level == "restricted":
            met = {
                "allowPrivilegeEscalation != false": context.get("allowPrivilegeEscalation") is False,
                "unrestricted capabilities": "ALL" in dig(context, "capabilities", "drop", default=()),
                "runAsNonRoot != true": context.get("runAsNonRoot"),
                "seccompProfile": dig(context, "seccompProfile", "type") in ("RuntimeDefault", "Localhost"),
            }
            yield from (name for name, holds in met.items() if not holds)
