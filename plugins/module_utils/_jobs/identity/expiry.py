"""When a cluster's authorities and credentials expire, as far as this run's credentials can tell."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from ..._base import clock
from ..._base.certificates import expiry_of, timestamp
from ..._base.errors import Problem, Refusal, Unreadable
from ..._cluster.session import Session
from ..._talos import client_configs

Expiry = tuple[str, datetime]

HEADINGS = {"name": "CERTIFICATE", "expires": "EXPIRES", "left": "LEFT"}
NOTICE = timedelta(days=30)
CONFIG_READERS = {
    "talosconfig": client_configs.talosconfig_identity,
    "kubeconfig": client_configs.kubeconfig_identity,
}


def read_expiries(session: Session, *, ask_kubernetes: bool) -> list[dict[str, Any]]:
    """List the expiry dates, and warn of an authority that expires soon. Credentials are meant to expire."""
    if not (session.has_bundle or session.settings.has_given_credentials):
        return []
    now = clock.now()
    authorities = list(_cluster_authorities(session))
    if ask_kubernetes:
        authorities += _add_on_authorities(session)
    for name, expires in authorities:
        if expires - now < NOTICE:
            cause = f"the {name} is valid only until {expires:%Y-%m-%d}"
            session.warn(Problem(f"cluster {session.cluster.name}", cause))
    return [
        {"name": name, "expires": timestamp(expires), "left": time_left(expires - now)}
        for name, expires in (*authorities, *_credentials(session))
    ]


def time_left(left: timedelta) -> str:
    if left <= timedelta():
        return "expired"
    hours, minutes = divmod(left // timedelta(minutes=1), 60)
    return f"{left.days}d" if left.days >= 2 else f"{hours}h{minutes:02}m"


def _cluster_authorities(session: Session) -> Iterator[Expiry]:
    yield "Talos CA", expiry_of(session.talos_identity.ca)
    yield "Kubernetes CA", expiry_of(session.kubernetes_identity.ca)
    if not session.settings.has_given_credentials:
        yield "Kubernetes aggregator CA", session.bundle.authority("k8saggregator").expires
        yield "etcd CA", session.bundle.authority("etcd").expires


def _add_on_authorities(session: Session) -> Iterator[Expiry]:
    for add_on in session.presets.add_ons:
        with suppress(Unreadable, ValueError):
            yield from add_on.authorities(session.kubernetes)


def _credentials(session: Session) -> Iterator[Expiry]:
    if session.settings.talosconfig:
        yield "talos_talosconfig", session.talos_identity.expires
    if session.settings.kubeconfig:
        yield "talos_kubeconfig", session.kubernetes_identity.expires
    folder = session.cluster.folder
    for name, parse in CONFIG_READERS.items():
        for path in (folder.out / name, *sorted(folder.out.glob(f"credentials/*/{name}"))):
            with suppress(OSError, UnicodeDecodeError, Refusal):
                yield str(path.relative_to(folder.root)), parse(path.read_text(), name).expires
