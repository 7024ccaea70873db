"""Which labels and taints a worker may give its own Node. Kubernetes's NodeRestriction refuses the others."""

import re
from collections.abc import Mapping

from .._base.yaml_text import Document

RESERVED_LABEL = re.compile(r"(?:.*\.)?(?:kubernetes|k8s)\.io/.*")
KUBELET_LABEL = re.compile(
    r"(?:.*\.)?(?:kubelet|node)\.kubernetes\.io/.*|kubernetes\.io/(?:hostname|arch|os)"
    r"|beta\.kubernetes\.io/(?:arch|os|instance-type)|(?:topology|failure-domain\.beta)\.kubernetes\.io/(?:zone|region)"
)


def is_restricted(label: str) -> bool:
    return bool(RESERVED_LABEL.fullmatch(label)) and not KUBELET_LABEL.fullmatch(label)


def as_taints(written: Mapping[str, str]) -> list[Document]:
    """From Talos's `key: value:Effect` to Kubernetes's form."""
    parts = ((key, *text.rpartition(":")) for key, text in written.items())
    return [{"key": key, **({"value": value} if value else {}), "effect": effect} for key, value, _, effect in parts]
