"""Admission that the cluster's own objects configure: ValidatingAdmissionPolicies and webhooks."""

from collections.abc import Callable, Iterator
from functools import partial

from lab.kube.memory import errors
from lab.kube.memory.apiserver import cel
from lab.kube.memory.apiserver.call import Call
from lab.kube.memory.errors import StatusError, Unsupported
from lab.kube.memory.objects.kinds import BUILT_IN, NAMESPACE, Kind
from lab.kube.memory.objects.selectors import selects
from lab.kube.memory.storage.store import Store
from lab.kube.objects import Object, dig, name_of, namespace_of

_POLICY, _BINDING = BUILT_IN["ValidatingAdmissionPolicy"], BUILT_IN["ValidatingAdmissionPolicyBinding"]
_MUTATING, _VALIDATING = BUILT_IN["MutatingWebhookConfiguration"], BUILT_IN["ValidatingWebhookConfiguration"]
_CODES = {"Unauthorized": 401, "Forbidden": 403, "RequestEntityTooLarge": 413, "Invalid": 422}


class Policies:
    def __init__(self, store: Store) -> None:
        self._store = store
        # By URL. No pod really runs, so every other webhook is unreachable.
        self.webhooks: dict[str, Callable[[Object], Object]] = {}

    def problems_of(self, kind: Kind, obj: Object) -> Iterator[str]:
        if kind is not _POLICY:
            return
        if "paramKind" in obj["spec"]:
            raise Unsupported("an admission policy with parameters")
        for part in ("matchConditions", "variables", "validations"):
            for index, each in enumerate(obj["spec"].get(part, ())):
                try:
                    cel.compiled(each["expression"])
                except cel.CelError as error:
                    yield f"spec.{part}[{index}].expression: Invalid value: compilation failed: {error}"

    def review(self, operation: str, kind: Kind, obj: Object | None, old: Object | None, call: Call) -> None:
        if kind.group == _POLICY.group:
            return
        request = _Request(self._store, operation, kind, obj, old, call)
        self._call_webhooks(_MUTATING, request)
        for binding in self._store.find(_BINDING):
            policy = self._store.get(_POLICY, binding["spec"]["policyName"])
            if not policy or not request.matches(policy["spec"]["matchConstraints"], "resourceRules"):
                continue
            narrowing = binding["spec"].get("matchResources")
            if narrowing and not request.matches({"resourceRules": [_EVERYTHING], **narrowing}, "resourceRules"):
                continue
            if "Deny" in binding["spec"]["validationActions"] and (denial := _denial(policy["spec"], request)):
                who = f"ValidatingAdmissionPolicy '{name_of(policy)}' with binding '{name_of(binding)}'"
                refusal = errors.forbidden(kind.resource, name_of(request.either), f"{who} denied request: {denial[1]}")
                raise StatusError(_CODES[denial[0]], denial[0], str(refusal))
        self._call_webhooks(_VALIDATING, request)

    def _call_webhooks(self, kind: Kind, request: "_Request") -> None:
        for webhook in (each for found in self._store.find(kind) for each in found.get("webhooks", ())):
            if not request.matches(webhook, "rules") or not _conditions_hold(webhook, request.variables()):
                continue
            answer = self.webhooks.get(webhook["clientConfig"].get("url", ""))
            if not answer:
                if webhook["failurePolicy"] == "Fail":
                    raise errors.internal(f'failed calling webhook "{webhook["name"]}": {self._cause(webhook)}')
                continue
            review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request.document()}
            response = answer(review)["response"]
            if "patch" in response:
                raise Unsupported("a webhook that changes objects")
            if not response["allowed"]:
                message = f'admission webhook "{webhook["name"]}" denied the request: {response["status"]["message"]}'
                raise StatusError(response["status"]["code"], "", message)

    def _cause(self, webhook: Object) -> str:
        service = webhook["clientConfig"].get("service")
        if service and not self._store.get(BUILT_IN["Service"], service["name"], service["namespace"]):
            return f'failed to call webhook: service "{service["name"]}" not found'
        return "failed to call webhook: connection refused"


_EVERYTHING = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": ["*/*"]}


class _Request:
    def __init__(
        self, store: Store, operation: str, kind: Kind, obj: Object | None, old: Object | None, call: Call
    ) -> None:
        self._store, self._operation, self._kind, self._call = store, operation, kind, call
        self._object, self._old = obj, old
        self.either = obj or old or {}

    def matches(self, criteria: Object, rules: str) -> bool:
        if not any(map(self._is_named_by, criteria.get(rules, ()))):
            return False
        if any(map(self._is_named_by, criteria.get("excludeResourceRules", ()))):
            return False
        namespace = self.either if self._kind is NAMESPACE else self._namespace()
        if namespace and not selects(criteria["namespaceSelector"], namespace):
            return False
        return any(selects(criteria["objectSelector"], each) for each in (self._object, self._old) if each)

    def _is_named_by(self, rule: Object) -> bool:
        kind, subresource = self._kind, self._call.subresource
        names = {"*/*", f"{kind.plural}/*"}
        names |= {f"{kind.plural}/{subresource}", f"*/{subresource}"} if subresource else {kind.plural, "*"}
        return (
            not names.isdisjoint(rule["resources"])
            and not {"*", kind.group}.isdisjoint(rule["apiGroups"])
            and not {"*", *kind.versions}.isdisjoint(rule["apiVersions"])
            and not {"*", self._operation}.isdisjoint(rule["operations"])
            and rule.get("scope", "*") in ("*", "Namespaced" if kind.namespaced else "Cluster")
            and name_of(self.either) in rule.get("resourceNames", [name_of(self.either)])
        )

    def _namespace(self) -> Object | None:
        return self._store.get(NAMESPACE, namespace_of(self.either))

    def document(self) -> Object:
        kind, call = self._kind, self._call
        version = {"group": kind.group, "version": kind.versions[0]}
        return {
            "uid": self.either["metadata"]["uid"],
            "operation": self._operation,
            "kind": {**version, "kind": kind.name},
            "resource": {**version, "resource": kind.plural},
            "subResource": call.subresource,
            "name": name_of(self.either),
            "namespace": namespace_of(self.either),
            "userInfo": {"username": call.user.name, "groups": list(call.user.groups)},
            "dryRun": call.dry_run,
            "object": self._object,
            "oldObject": self._old,
        }

    def variables(self) -> Object:
        objects = {"object": self._object, "oldObject": self._old, "namespaceObject": self._namespace()}
        return {**objects, "request": self.document()}


def _conditions_hold(spec: Object, names: Object) -> bool:
    return all(cel.evaluate(each["expression"], names) for each in spec.get("matchConditions", ()))


def _denial(policy: Object, request: _Request) -> tuple[str, str] | None:
    """Return the reason and the message of the first validation that fails."""
    names = request.variables()
    listed = policy.get("variables", ())
    names["variables"] = {each["name"]: cel.Lazy(partial(cel.evaluate, each["expression"], names)) for each in listed}
    try:
        if not _conditions_hold(policy, names):
            return None
        for each in policy.get("validations", ()):
            if cel.evaluate(each["expression"], names) is not True:
                message = dig(each, "message", default=f"failed expression: {each['expression']}")
                if "messageExpression" in each:
                    message = cel.evaluate(each["messageExpression"], names)
                return each.get("reason", "Invalid"), message
    except cel.CelError as error:
        if policy["failurePolicy"] == "Fail":
            return "Invalid", f"expression resulted in error: {error}"
    return None
