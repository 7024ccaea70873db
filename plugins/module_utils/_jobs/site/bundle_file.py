"""Creating the secrets bundle, once."""

from ..._base.commands import command
from ..._base.errors import Problem, refuse_if_any
from ..._clients.files import write_secret
from ..._cluster.configure.first_build import remember_first_build
from ..._cluster.durability import require_durable
from ..._cluster.machines.observe import probe_all, probe_problem
from ..._cluster.session import Session
from ..._talos.machine import Access


def ensure_bundle(session: Session, *, ask_nodes: bool) -> bool:
    """Return whether the bundle was, or in check mode would be, created. An existing one is read as a check."""
    if session.has_bundle:
        _ = session.bundle.talos_ca, session.bundle.kubernetes_ca
        return False
    folder, encryption = session.cluster.folder, session.settings.encrypt_secrets
    path = folder.sops_secrets if encryption == "sops" else folder.secrets
    require_durable(
        session, path, "the secrets bundle", f"Run {command('secrets')} elsewhere, and pass it as talos_secrets."
    )
    if ask_nodes:
        refuse_if_any(reasons_against_new_secrets(session))
    if session.check_mode:
        return True
    text = session.talosctl.generate_secrets(session.settings.config_contract)
    content = (session.files.seal(text, path) if encryption == "sops" else text).encode()
    created = write_secret(path, session.controller.encrypt(content) if encryption is True else content)
    if created:
        remember_first_build(session)
    session.say(f"created {path}. Back it up: it is the only way into the cluster")
    return created


def reasons_against_new_secrets(session: Session) -> list[Problem]:
    """Every node must be in maintenance mode, including those outside the run."""
    probes = probe_all(session, session.cluster.nodes)
    remedy = f"New secrets are made only when every node answers in maintenance mode, or by {command('secrets')}."
    return [
        Problem("ansible_host", found.detail, remedy, (node.name,))
        if found.access is Access.UNREACHABLE
        else probe_problem(session, node, found)
        for node, found in probes.items()
        if found.access is not Access.MAINTENANCE
    ]
