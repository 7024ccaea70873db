"""Short-lived client configs, and the rights of each role, for people and jobs that lack the secrets bundle."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from ..._base.commands import again, command
from ..._base.errors import Problem, Refusal, Unreachable, refuse_if_any
from ..._base.yaml_text import Document
from ..._clients.files import prepare_private, write_secret
from ..._clients.kubernetes import ApiError
from ..._cluster.durability import require_durable
from ..._cluster.machines.observe import probe_all, probe_problem
from ..._cluster.record import format as record
from ..._cluster.session import Session
from ..._inventory.variables.identity import CredentialsRole
from ..._talos import client_configs
from ..._talos.machine import Access

RBAC = "rbac.authorization.k8s.io"
# So that no choice of name inherits the rights of an existing user.
USER_PREFIX = "bronze-talos:"
READERS = "bronze-talos:readers"
READER_ROLE = "bronze-talos:reader"
# They tell which run is at work, and whether the control plane has its leaders.
LEASES = [record.NAME, "kube-controller-manager", "kube-scheduler"]
GROUPS: dict[CredentialsRole, str] = {"reader": READERS, "operator": READERS, "admin": "system:masters"}


@dataclass(frozen=True)
class Issued:
    talosconfig: Path | None
    kubeconfig: Path
    expires: datetime


def issue_credentials(session: Session) -> Issued:
    settings, cluster = session.settings, session.cluster
    bundle, role, lifetime = session.bundle, settings.credentials_role, settings.credentials_lifetime
    user = settings.credentials_user or role
    parent = settings.credentials_dir / cluster.name if settings.credentials_dir else cluster.folder.out / "credentials"
    require_durable(session, parent / user, "the credentials", "Set talos_credentials_dir to a mounted volume.")
    if cluster.folder.is_rotating:
        cause = "a rotation of its secrets is unfinished, so new credentials might not outlast it"
        remedy = f"Finish it with {command('rotate')}. Until then, use the client configs in {cluster.folder.out}."
        raise Refusal(Problem(f"cluster {cluster.name}", cause, remedy))
    _refuse_stale_bundle(session)
    if GROUPS[role] == READERS:
        _grant_reading(session)

    kubernetes = bundle.kubernetes_ca.issue(USER_PREFIX + user, GROUPS[role], lifetime)
    expires = min(kubernetes.expires, bundle.kubernetes_ca.expires)
    talosconfig, kubeconfig = parent / user / "talosconfig", parent / user / "kubeconfig"
    files = {kubeconfig: client_configs.kubeconfig(cluster.name, kubernetes, settings.endpoint, user, settings.proxy)}
    if _includes_talosconfig(session):
        talos = bundle.talos_ca.issue(USER_PREFIX + user, f"os:{role}", lifetime)
        expires = min(expires, talos.expires, bundle.talos_ca.expires)
        endpoints = [node.address for node in cluster.controlplanes]
        files[talosconfig] = client_configs.talosconfig(cluster.name, talos, endpoints, settings.proxy)
    if not session.check_mode:
        if not settings.credentials_dir:
            prepare_private(cluster.folder.out)
        if talosconfig not in files:
            _remove_earlier(talosconfig)
        for path, content in files.items():
            write_secret(path, content, overwrite=True)
    return Issued(talosconfig if talosconfig in files else None, kubeconfig, expires)


def _refuse_stale_bundle(session: Session) -> None:
    """A stale secrets bundle would replace working credentials with dead ones. A cluster that is off passes."""
    probes = probe_all(session, session.cluster.controlplanes)
    if any(found.access is Access.MEMBER for found in probes.values()):
        session.require_current_bundle(ask_api=False)
        return
    untrusted = [node for node, found in probes.items() if found.access is Access.UNTRUSTED]
    refuse_if_any(probe_problem(session, node, probes[node]) for node in untrusted)


def _includes_talosconfig(session: Session) -> bool:
    """Talos has no role that sees a node's status and not its manifests, which hold the bootstrap token and Secrets.

    The other roles exist for what they may do in Talos, so choosing one of them asks for a talosconfig.
    """
    if session.settings.credentials_talosconfig is None:
        return session.settings.credentials_role != "reader"
    return session.settings.credentials_talosconfig


def _remove_earlier(talosconfig: Path) -> None:
    """The folder is handed over as a whole, so it must not keep more access than this run grants."""
    try:
        talosconfig.unlink(missing_ok=True)
    except OSError as error:
        cause = f"this talosconfig of an earlier run cannot be removed ({error.strerror})"
        raise Refusal(Problem(str(talosconfig), cause, "Delete it, or choose another user or folder.")) from None


def _grant_reading(session: Session) -> None:
    """Write, and so take the Lease, only if a grant is missing or was edited."""
    for wanted in reader_access():
        try:
            live = session.kubernetes.get(*session.kubernetes.locate(wanted)) or {}
        except (Unreachable, ApiError) as error:
            if isinstance(error, ApiError) and error.status < 500:
                raise
            # Credentials are needed most during an outage. Without etcd, the API server answers with errors.
            cause = f"the rights of the group {READERS} could not be checked: {error}"
            session.warn(Problem("the kubeconfig", cause, f"If it is refused later, run {again('credentials')}."))
            return
        if live.get("roleRef", wanted.get("roleRef")) != wanted.get("roleRef"):
            cause = f"it binds the role {live['roleRef']['name']}, not {wanted['roleRef']['name']}"
            raise Refusal(Problem(f"{wanted['kind']} {wanted['metadata']['name']}", cause, "Delete it."))
        if not session.check_mode and any(live.get(part) != wanted.get(part) for part in ("rules", "subjects")):
            session.kubernetes.apply(wanted)


def reader_access() -> list[Document]:
    """Return the RBAC for Kubernetes's `view`, which lacks Secrets and Nodes, and for all that `status` reads."""
    rules = [
        {"apiGroups": [""], "resources": ["nodes", "namespaces"], "verbs": ["get", "list", "watch"]},
        {"apiGroups": [""], "resources": ["configmaps"], "resourceNames": [record.NAME], "verbs": ["get"]},
        {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "resourceNames": LEASES, "verbs": ["get"]},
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
