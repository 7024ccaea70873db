"""Giving Linkerd its namespace, its trust roots and an issuer, and renewing that issuer."""

from base64 import b64decode, b64encode
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from ..._base.certificates import Authority, expiry_of, parse_anchor
from ..._base.commands import again
from ..._base.errors import Problem, Refusal, refuse_if_any
from ..._base.text import is_vaulted
from ..._base.yaml_text import Document, dig, merged
from ..._clients.files import write_secret
from ..._clients.kubernetes import CONFIG_MAP, NAMESPACE, SECRET
from ..._cluster.durability import require_durable
from ..._cluster.session import Session
from . import pki
from . import preset as linkerd
from .pki import ec_key_pem

CERT_MANAGER_ANNOTATION = "cert-manager.io/certificate-name"
WEBHOOK_NOTICE = timedelta(days=60)
VARIABLE = "talos_linkerd_trust_anchor"


@dataclass(frozen=True)
class MeshIdentity:
    changes: list[str]
    anchor_expires: datetime
    issuer_expires: datetime


def ensure_identity(session: Session) -> MeshIdentity:
    kubernetes, lifetime = session.kubernetes, session.settings.linkerd_issuer_lifetime
    secret = kubernetes.get(SECRET, pki.ISSUER_SECRET, pki.NAMESPACE)
    config_map = kubernetes.get(CONFIG_MAP, pki.TRUST_ROOTS, pki.NAMESPACE)
    roots: bytes | None = dig(config_map, "data", pki.TRUST_ROOTS_KEY, default="").encode() if config_map else None
    live, now = _live_issuer(secret), kubernetes.now()

    stored = read_anchor(session)
    anchor = stored or _first_anchor(session, now, mesh_exists=bool(secret or config_map))
    refuse_if_any(pki.trust_problems(anchor, anchor_source(session), roots, live, now))
    if live and not pki.is_due(anchor, live, now, lifetime):
        issuer = Authority.from_pem(live.certificate, live.key)
    else:
        issuer = pki.new_issuer(anchor, now, lifetime)

    wanted = {
        NAMESPACE: linkerd.namespace(anchor.expires, issuer.expires),
        CONFIG_MAP: _trust_roots(roots or anchor.pem),
        SECRET: _issuer_secret(issuer, roots or anchor.pem),
    }
    found = {NAMESPACE: kubernetes.get(NAMESPACE, pki.NAMESPACE), CONFIG_MAP: config_map, SECRET: secret}
    changes = [] if stored else ["created the trust anchor"]
    # The namespace's dates are to follow the Secret, so it goes last unless the others need it first.
    for kind in (CONFIG_MAP, SECRET, NAMESPACE) if found[NAMESPACE] else wanted:
        body = merged(found[kind] or {}, wanted[kind])
        if body == found[kind]:
            continue
        changes.append(f"{'updated' if found[kind] else 'created'} {body['kind']} {body['metadata']['name']}")
        if not session.check_mode:
            # Either fails if the object is no longer what was judged above.
            path = kubernetes.path_of(body)
            kubernetes.request(*(("PUT", path) if found[kind] else ("POST", path.rpartition("/")[0])), body)
    _warn_of_expiry(session, anchor, now)
    return MeshIdentity(changes, anchor.expires, issuer.expires)


def _live_issuer(secret: Document | None) -> pki.LiveIssuer | None:
    if secret is None:
        return None
    is_cert_managers = CERT_MANAGER_ANNOTATION in dig(secret, "metadata", "annotations", default={})
    return pki.LiveIssuer(secret["type"], _data(secret, "tls.crt"), _data(secret, "tls.key"), is_cert_managers)


def _data(secret: Document, key: str) -> bytes:
    return b64decode(dig(secret, "data", key, default=""))


def _first_anchor(session: Session, now: datetime, mesh_exists: bool) -> Authority:
    if mesh_exists:
        cause = "it does not exist, but the cluster already has an issuer or trust roots for Linkerd"
        remedy = f"Restore it or set {VARIABLE}. No running proxy would trust a new one."
        raise Refusal(Problem(anchor_source(session), cause, remedy))
    if not session.check_mode:
        session.before_write()
    anchor = pki.new_anchor(now)
    store_anchor(session, anchor)
    return anchor


def _trust_roots(roots: bytes) -> Document:
    return {**_object("ConfigMap", pki.TRUST_ROOTS), "data": {pki.TRUST_ROOTS_KEY: roots.decode()}}


def _issuer_secret(issuer: Authority, roots: bytes) -> Document:
    parts = {"tls.crt": issuer.pem, "tls.key": pki.ec_key_pem(issuer), "ca.crt": roots}
    data = {key: b64encode(pem).decode() for key, pem in parts.items()}
    return {**_object("Secret", pki.ISSUER_SECRET), "type": pki.ISSUER_SCHEME, "data": data}


def _object(kind: str, name: str) -> Document:
    labels = {"linkerd.io/control-plane-component": "identity", "linkerd.io/control-plane-ns": pki.NAMESPACE}
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": pki.NAMESPACE, "labels": labels}}


def _warn_of_expiry(session: Session, anchor: Authority, now: datetime) -> None:
    if anchor.expires - now < session.settings.linkerd_issuer_lifetime:
        cause = f"the trust anchor expires on {anchor.expires:%Y-%m-%d}, and no issuer can outlast it"
        session.warn(Problem(anchor_source(session), cause, "To replace it, follow docs/guides/linkerd.md."))
    for name in linkerd.WEBHOOK_SECRETS:
        secret = session.kubernetes.get(SECRET, name, pki.NAMESPACE) or {}
        with suppress(ValueError):
            if (expires := expiry_of(_data(secret, "tls.crt"))) - now < WEBHOOK_NOTICE:
                cause = f"the webhook's certificate expires on {expires:%Y-%m-%d}"
                remedy = "Hard-refresh the Application linkerd-control-plane, and sync all of it."
                session.warn(Problem(f"Secret {pki.NAMESPACE}/{name}", cause, remedy))


def anchor_path(session: Session) -> Path:
    return session.cluster.folder.root / "linkerd-trust-anchor.pem"


def anchor_source(session: Session) -> str:
    return VARIABLE if session.settings.linkerd_trust_anchor else str(anchor_path(session))


def read_anchor(session: Session) -> Authority | None:
    path, given = anchor_path(session), session.settings.linkerd_trust_anchor
    # A broken link is an anchor that cannot be read, never a missing one.
    if not (given or path.exists() or path.is_symlink()):
        return None
    try:
        return parse_anchor(given.encode() if given else session.controller.read(path))
    except ValueError as error:
        raise Refusal(Problem(anchor_source(session), str(error), "Restore it from your backup.")) from None


def store_anchor(session: Session, anchor: Authority) -> None:
    path = anchor_path(session)
    require_durable(session, path, "Linkerd's trust anchor", f"Create it elsewhere, and pass it as {VARIABLE}.")
    content = anchor.pem + ec_key_pem(anchor)
    if _must_encrypt(session):
        content = session.controller.encrypt(content)
    if session.check_mode:
        return
    if not write_secret(path, content):
        raise Refusal(Problem(str(path), "another run has just created it", f"Run {again('site')}."))
    session.say(f"created {path}. Guard it and back it up like the secrets bundle")


def _must_encrypt(session: Session) -> bool:
    """The trust anchor is never stored less safely than the secrets bundle."""
    if session.settings.encrypt_secrets is True:
        return True
    bundle, is_given = session.cluster.folder.secrets, session.settings.secrets is not None
    if is_given or (bundle.is_file() and session.files.read(bundle).ciphertext):
        store = "talos_secrets" if is_given else "SOPS"
        cause = f"the bundle comes from {store}, so a new trust anchor would be the only key in a plain file"
        raise Refusal(Problem(VARIABLE, cause, "Set it from the same store, or set talos_encrypt_secrets to true."))
    return bundle.is_file() and is_vaulted(bundle)
