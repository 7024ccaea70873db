"""The admin's talosconfig and kubeconfig in `out/`."""

import os
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from .._base import clock
from .._base.certificates import Authority, ClientIdentity
from .._base.errors import Refusal
from .._base.text import decode, read_file, text_if_readable
from .._clients.files import prepare_private, write_if_changed
from .._talos.client_configs import kubeconfig, kubeconfig_identity, proxy_kubeconfig, talosconfig, talosconfig_identity
from .session import Session

LIFETIME = timedelta(days=365)
RENEW_BEFORE = timedelta(days=90)


def ensure_admin_files(session: Session) -> dict[Path, bool]:
    """Write the files, and return for each whether it changed."""
    cluster, bundle = session.cluster, session.bundle
    out = cluster.folder.out if session.check_mode else prepare_private(cluster.folder.out)
    talos = _identity(out / "talosconfig", talosconfig_identity, bundle.talos_ca, "os:admin")
    kubernetes = _identity(out / "kubeconfig", kubeconfig_identity, bundle.kubernetes_ca, "system:masters")
    talos, kubernetes = replace(talos, ca=session.trusted("os")), replace(kubernetes, ca=session.trusted("k8s"))
    # Not the VIP, which is gone exactly when talosctl is needed most.
    endpoints, proxy = [node.address for node in cluster.controlplanes], session.settings.proxy
    contents = {
        out / "talosconfig": talosconfig(cluster.name, talos, endpoints, proxy),
        out / "kubeconfig": kubeconfig(cluster.name, kubernetes, session.settings.endpoint, proxy=proxy),
    }
    return {path: write_if_changed(path, text, check_mode=session.check_mode) for path, text in contents.items()}


def helm_kubeconfig(session: Session) -> str:
    """Return KUBECONFIG for a helm that another module runs. Ansible would put a password in it on a command line."""
    admin, proxy = session.cluster.folder.out / "kubeconfig", session.settings.proxy
    if not (proxy and proxy.has_credentials):
        return str(admin)
    identity = kubeconfig_identity(decode(read_file(admin), str(admin)), str(admin))
    with_proxy = _proxy_file(session)
    write_if_changed(with_proxy, proxy_kubeconfig(session.cluster.name, identity, session.settings.endpoint, proxy))
    return f"{with_proxy}{os.pathsep}{admin}"


def remove_helm_kubeconfig(session: Session) -> None:
    _proxy_file(session).unlink(missing_ok=True)


def _proxy_file(session: Session) -> Path:
    """It is in `out/`, so that the next run finds what a killed one has left."""
    return session.cluster.folder.out / "helm-proxy.kubeconfig"


def _identity(
    path: Path, parse: Callable[[str, str], ClientIdentity], authority: Authority, group: str
) -> ClientIdentity:
    """Keep the file's certificate while it is good, so that a second run changes nothing."""
    try:
        existing = parse(text_if_readable(path), str(path))
        if authority.has_issued(existing.certificate) and existing.expires - clock.now() > RENEW_BEFORE:
            return existing
    except Refusal:
        pass
    return authority.issue("admin", group, LIFETIME)
