"""Longhorn's admission rules for its Nodes."""

import base64

from lab.kube.longhorn.disks import valid_tags
from lab.kube.longhorn.nodes import why_not_deletable
from lab.kube.longhorn.store import Store
from lab.kube.objects import Object, dig, name_of, new


def configuration(url: str, authority: bytes) -> Object:
    rule = {"apiGroups": ["longhorn.io"], "apiVersions": ["v1beta2"], "resources": ["nodes"]}
    webhook = {
        "name": "validator.longhorn.io",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": 30,
        "clientConfig": {"url": url, "caBundle": base64.b64encode(authority).decode()},
        "rules": [rule | {"operations": ["UPDATE", "DELETE"]}],
    }
    kind = "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"
    return new(*kind, "longhorn-webhook-validator", webhooks=[webhook])


def review(store: Store, document: Object) -> Object:
    request = document["request"]
    old = request["oldObject"]
    if request["operation"] == "DELETE":
        code, refusal = 422, why_not_deletable(store, old)
    elif set(dig(old, "spec", "disks", default={})) != set(dig(old, "status", "diskStatus", default={})):
        code, refusal = 403, f"the disks of node {name_of(old)} are being synced; please retry later"
    else:
        code, refusal = 422, _why_invalid(old, request["object"])
    response = {"uid": request["uid"], "allowed": not refusal}
    if refusal:
        response["status"] = {"code": code, "message": refusal}
    return {"apiVersion": document["apiVersion"], "kind": document["kind"], "response": response}


def _why_invalid(old: Object, node: Object) -> str:
    disks = dig(node, "spec", "disks", default={})
    parts = {f"node {name_of(node)}": node["spec"]} | {f"disk {name}": disk for name, disk in disks.items()}
    for subject, spec in parts.items():
        if spec.get("evictionRequested") and spec.get("allowScheduling"):
            return f"need to disable scheduling on {subject} for eviction, or cancel eviction to enable scheduling"
        if spec.get("storageReserved", 0) < 0:
            return f"the storageReserved setting of {subject} is not valid"
        try:
            valid_tags(spec.get("tags") or [])
        except ValueError as error:
            return f"{subject} has {error}"
    for name, disk in dig(old, "spec", "disks", default={}).items():
        in_use = disk.get("allowScheduling") or dig(old, "status", "diskStatus", name, "storageScheduled")
        if name not in disks and in_use:
            return f"disable the disk {name} and remove all its replicas before deleting it"
    return ""
