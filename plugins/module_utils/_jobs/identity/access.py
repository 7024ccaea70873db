"""What each role of issued credentials may do in Kubernetes. Talos has roles of the same names built in."""

from ..._base.yaml_text import Document
from ..._cluster.record import format as record
from ..._inventory.variables.identity import CredentialsRole

RBAC = "rbac.authorization.k8s.io"
# So that no choice of name inherits the rights of an existing user.
USER_PREFIX = "bronze-talos:"
READERS = "bronze-talos:readers"
READER_ROLE = "bronze-talos:reader"
GROUPS: dict[CredentialsRole, str] = {"reader": READERS, "operator": READERS, "admin": "system:masters"}


def reader_access() -> list[Document]:
    """Kubernetes's own `view`, which has neither Secrets nor Nodes, and all that the status playbook reads."""
    rules = [
        {"apiGroups": [""], "resources": ["nodes", "namespaces"], "verbs": ["get", "list", "watch"]},
        {"apiGroups": [""], "resources": ["configmaps"], "resourceNames": [record.NAME], "verbs": ["get"]},
    ]
    role = {"apiVersion": f"{RBAC}/v1", "kind": "ClusterRole", "metadata": {"name": READER_ROLE}, "rules": rules}
    return [role, _binding(READER_ROLE, READER_ROLE), _binding("bronze-talos:view", "view")]


def _binding(name: str, role: str) -> Document:
    return {
        "apiVersion": f"{RBAC}/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {"name": name},
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": role},
        "subjects": [{"apiGroup": RBAC, "kind": "Group", "name": READERS}],
    }
