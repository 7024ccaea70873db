"""Label, field and node selectors, and tolerations."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache

from lab.kube.memory.errors import bad_request
from lab.kube.memory.objects.kinds import Kind
from lab.kube.objects import Object, dig

_TERM = re.compile(r"\s*(!?)([\w./-]+)\s*(?:(==|!=|=)\s*([\w.-]*)|\s(in|notin)\s*\(([^)]*)\))?\s*(?:,|$)")
_FIELD = re.compile(r"([\w.]+)(==|!=|=)(.*)")
# The fields that a kind can be selected by, with the value of each when it is not set.
_SELECTABLE = {
    "pods": {"spec.nodeName": "", "status.phase": "", "spec.serviceAccountName": "", "spec.hostNetwork": "false"},
    "nodes": {"spec.unschedulable": "false"},
    "secrets": {"type": ""},
    "services": {"spec.type": "", "spec.clusterIP": ""},
    "namespaces": {"status.phase": ""},
    "events": dict.fromkeys(("involvedObject.name", "involvedObject.kind", "reason", "type"), ""),
    "certificatesigningrequests.certificates.k8s.io": {"spec.signerName": ""},
}


def selects(selector: Object | None, obj: Object) -> bool:
    """A missing selector selects nothing, and an empty one everything."""
    if selector is None:
        return False
    labels = obj["metadata"].get("labels", {})
    if not selector.get("matchLabels", {}).items() <= labels.items():
        return False
    return all(_meets(each, labels) for each in selector.get("matchExpressions", ()))


def _meets(requirement: Object, labels: Mapping[str, str]) -> bool:
    value, values = labels.get(requirement["key"]), requirement.get("values", ())
    match requirement["operator"]:
        case "In":
            return value in values
        case "NotIn":
            return value not in values
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
        case "Gt":
            return value is not None and int(value) > int(values[0])
        case "Lt":
            return value is not None and int(value) < int(values[0])
    raise bad_request(f'"{requirement["operator"]}" is not a valid label selector operator')


@lru_cache(maxsize=256)
def parse_labels(text: str) -> Object:
    requirements, position = [], 0
    while position < len(text):
        term = _TERM.match(text, position)
        if not term:
            raise bad_request(f"unable to parse requirement: {text[position:]}")
        negated, key, sign, value, word, listed = term.groups()
        if sign:
            operator, values = "NotIn" if sign == "!=" else "In", [value]
        elif word:
            operator, values = "In" if word == "in" else "NotIn", [each.strip() for each in listed.split(",")]
        else:
            operator, values = "DoesNotExist" if negated else "Exists", []
        requirements.append({"key": key, "operator": operator, "values": values})
        position = term.end()
    return {"matchExpressions": requirements}


def field_filter(kind: Kind, text: str) -> Callable[[Object], bool]:
    known = {"metadata.name": "", "metadata.namespace": "", **_SELECTABLE.get(kind.resource, {})}
    terms = []
    for term in text.split(","):
        parts = _FIELD.fullmatch(term)
        if not parts:
            raise bad_request(f"invalid selector: '{text}'; can't understand '{term}'")
        if parts[1] not in known and kind.resource not in _SELECTABLE and not kind.schemas:
            raise bad_request(f'"{parts[1]}" is not a known field selector: only "metadata.name", "metadata.namespace"')
        if parts[1] not in known:
            raise bad_request(f"field label not supported: {parts[1]}")
        terms.append((parts[1].split("."), known[parts[1]], parts[2] != "!=", parts[3]))

    def matches(obj: Object) -> bool:
        for path, unset, is_wanted, wanted in terms:
            value = dig(obj, *path, default=unset)
            if (("true" if value is True else value) == wanted) != is_wanted:
                return False
        return True

    return matches


def term_selects(term: Object, node: Object) -> bool:
    labels, fields = node["metadata"].get("labels", {}), {"metadata.name": node["metadata"]["name"]}
    by_label = all(_meets(each, labels) for each in term.get("matchExpressions", ()))
    return bool(term) and by_label and all(_meets(each, fields) for each in term.get("matchFields", ()))


def node_selector_selects(selector: Object | None, node: Object) -> bool:
    return selector is None or any(term_selects(term, node) for term in selector.get("nodeSelectorTerms", ()))


def wants_node(pod_spec: Object, node: Object) -> bool:
    if not pod_spec.get("nodeSelector", {}).items() <= node["metadata"].get("labels", {}).items():
        return False
    required = dig(pod_spec, "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")
    return node_selector_selects(required, node)


def toleration_of(tolerations: list[Object], taint: Object) -> Object | None:
    for each in tolerations:
        if each.get("effect", taint["effect"]) != taint["effect"] or each.get("key", taint["key"]) != taint["key"]:
            continue
        if each.get("operator") == "Exists" or each.get("value", "") == taint.get("value", ""):
            return each
    return None


def untolerated(tolerations: list[Object], node: Object, *effects: str) -> list[Object]:
    taints = node["spec"].get("taints", ())
    return [each for each in taints if each["effect"] in effects and toleration_of(tolerations, each) is None]
