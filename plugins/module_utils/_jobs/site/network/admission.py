"""The admission policy by which the API server refuses the edits to the record that the modules refuse."""

import json
from typing import get_args

from ...._base.references import Reference
from ...._base.yaml_text import Document, dig
from ...._clients.kubernetes import CONFIG_MAP, ApiError, Kubernetes
from ...._cluster import objects
from ...._cluster.record import format as record
from ...._cluster.record.unfinished import SWITCH_CONSENT
from ...._cluster.session import Session
from ...._inventory.variables.cni import CniName

API_VERSION = "admissionregistration.k8s.io/v1"
NAME = "bronze-talos-record"
# It names the preset that has taken an unmanaged CNI over.
TAKEOVER = "bronze.talos/confirm-cni"


def ensure_guard(session: Session) -> bool:
    kubernetes, is_wanted, parts = session.kubernetes, session.settings.admission_guard, guard_objects()
    if is_wanted:
        due = [each for each in parts if dig(objects.live_object(kubernetes, each), "spec") != each["spec"]]
    else:
        due = [each for each in reversed(parts) if objects.live_object(kubernetes, each)]
    if session.check_mode or not due:
        return bool(due)
    if is_wanted:
        objects.align(kubernetes, objects.drifted(kubernetes, due))
    else:
        objects.delete(kubernetes, map(Reference.of, due))
    if session.records.read():
        late, left = "the API server has not taken the change up yet", "The modules keep their own guards."
        session.wait("the admission guard", lambda: None if is_enforced(kubernetes) == is_wanted else late, left=left)
    return True


def is_enforced(kubernetes: Kubernetes) -> bool:
    """Try a deletion as a dry run, since a policy that exists may still lack a binding that works."""
    try:
        kubernetes.request("DELETE", CONFIG_MAP.path(record.NAME, record.NAMESPACE), query={"dryRun": "All"})
    except ApiError as error:
        if error.status == 403:
            return NAME in str(error)
        raise
    return False


def guard_objects() -> list[Document]:
    """Return the policy and its binding, with the server's defaults written out so that they compare equal."""
    rule = {
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "operations": ["UPDATE", "DELETE"],
        "resources": ["configmaps"],
        "scope": "Namespaced",
    }
    policy = {
        "failurePolicy": "Fail",
        "matchConstraints": {
            "matchPolicy": "Equivalent",
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": record.NAMESPACE}},
            "objectSelector": {},
            "resourceRules": [rule],
        },
        # A request that deletes a whole collection has no name of its own.
        "matchConditions": [{"name": "is-the-record", "expression": f"oldObject.metadata.name == '{record.NAME}'"}],
        "variables": [
            {"name": "before", "expression": "oldObject.?data.orValue({})"},
            {"name": "after", "expression": "object == null ? variables.before : object.?data.orValue({})"},
        ],
        "validations": [
            {"expression": expression, "message": message, "reason": "Forbidden"} for expression, message in _rules()
        ],
    }
    binding = {"policyName": NAME, "validationActions": ["Deny"]}
    return [
        {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": NAME}, "spec": spec}
        for kind, spec in (("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding))
    ]


def _rules() -> list[tuple[str, str]]:
    """A value that is no longer one of the choices may be repaired."""

    def both(key: str) -> tuple[str, str]:
        return f"variables.before[?'{key}'].orValue('')", f"variables.after[?'{key}'].orValue('')"

    (old_cni, cni), (old_mode, mode), (old_phase, phase) = map(both, ("cni", "kubeProxy", "handover"))
    ranks = json.dumps({name: rank for rank, name in enumerate(get_args(record.Handover))})
    consent = f"object.metadata.?annotations[?'{TAKEOVER}'] == optional.of({cni})"
    is_taken_over = f"({old_cni} == 'unmanaged' && object != null && {consent})"
    return [
        (
            "request.operation != 'DELETE'",
            "The cluster record cannot be deleted. Set talos_admission_guard to false and run site.yml first.",
        ),
        (
            f"{cni} == {old_cni} || {is_taken_over} || !({old_cni} in {json.dumps(get_args(CniName))})",
            "The CNI preset is fixed when the cluster is created.",
        ),
        (
            f"{mode} == {old_mode} || {is_taken_over} || "
            f"object.metadata.?annotations[?'{SWITCH_CONSENT}'] == optional.of({mode})",
            f"A kube-proxy switch needs the annotation {SWITCH_CONSENT} with the target mode. "
            "Run site.yml with talos_confirm_kube_proxy instead.",
        ),
        (f"{ranks}[?{phase}].orValue(0) >= {ranks}[?{old_phase}].orValue(0)", "The hand-over never goes back."),
    ]
