"""When a cluster's authorities and credentials expire, as far as this run's credentials can tell."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from .._base.certificates import ClientIdentity, expiry_of, lifetime_of
from .._base.commands import command
from .._base.errors import Refusal, Unreadable
from .._base.text import text_if_readable
from .._talos import client_configs
from .session import Session

NOTICE = timedelta(days=30)
CONFIG_READERS = {
    "talosconfig": client_configs.talosconfig_identity,
    "kubeconfig": client_configs.kubeconfig_identity,
}


@dataclass(frozen=True)
class Expiry:
    name: str
    expires: datetime
    # How to renew it. Without a remedy it is meant to expire, and is only listed.
    remedy: str = ""
    # For how long before its end it is reported.
    notice: timedelta = NOTICE
    # Whether the cluster depends on it, and not only a client.
    is_vital: bool = True


def notice_for(lifetime: timedelta) -> timedelta:
    """A kubelet has renewed its certificates by 90% of their lifetime, and credentials may last only hours."""
    return min(NOTICE, lifetime / 10)


def read_expiries(session: Session, *, ask_kubernetes: bool) -> list[Expiry]:
    if not (session.has_bundle or session.settings.has_given_credentials):
        return []
    add_ons = _add_on_authorities(session) if ask_kubernetes else ()
    return [*_cluster_authorities(session), *add_ons, *_given_credentials(session), *_written_credentials(session)]


def _cluster_authorities(session: Session) -> Iterator[Expiry]:
    def rotate(secret: str) -> str:
        return f"Replace it with {command('rotate', rotate=secret, confirm=session.cluster.name)}."

    yield Expiry("Talos CA", expiry_of(session.talos_identity.ca), rotate("talos_ca"))
    yield Expiry("Kubernetes CA", expiry_of(session.kubernetes_identity.ca), rotate("kubernetes_ca"))
    if not session.settings.has_given_credentials:
        yield Expiry(
            "Kubernetes aggregator CA", session.bundle.authority("k8saggregator").expires, rotate("aggregator_ca")
        )
        yield Expiry("etcd CA", session.bundle.authority("etcd").expires, rotate("etcd_ca"))


def _add_on_authorities(session: Session) -> Iterator[Expiry]:
    remedy = f"Run {command('site')}. If that does not renew it, docs/guides/linkerd.md says how to replace it."
    for add_on in session.presets.add_ons:
        with suppress(Unreadable, ValueError):
            for name, expires in add_on.authorities(session.kubernetes):
                yield Expiry(name, expires, remedy)


def _given_credentials(session: Session) -> Iterator[Expiry]:
    remedy = f"Issue another with {command('credentials')}."
    if session.settings.talosconfig:
        yield _of_client("talos_talosconfig", session.talos_identity, remedy)
    if session.settings.kubeconfig:
        yield _of_client("talos_kubeconfig", session.kubernetes_identity, remedy)


def _written_credentials(session: Session) -> Iterator[Expiry]:
    folder = session.cluster.folder
    for name, parse in CONFIG_READERS.items():
        issued = dict.fromkeys(sorted(folder.out.glob(f"credentials/*/{name}")), "")
        for path, remedy in {folder.out / name: f"Run {command('site')}, which renews it.", **issued}.items():
            with suppress(Refusal):
                yield _of_client(str(path.relative_to(folder.root)), parse(text_if_readable(path), name), remedy)


def _of_client(name: str, identity: ClientIdentity, remedy: str) -> Expiry:
    return Expiry(name, identity.expires, remedy, notice_for(lifetime_of(identity.certificate)), is_vital=False)
