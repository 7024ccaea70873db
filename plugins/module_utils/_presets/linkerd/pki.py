"""Linkerd's trust anchor, the issuer under it, and whether a cluster's present ones may be touched."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import NameOID

from ..._base.certificates import CLOCK_SKEW, UNREADABLE_PEM, Authority, key_usage
from ..._base.errors import Problem

NAMESPACE = "linkerd"
ISSUER_SECRET = "linkerd-identity-issuer"
ISSUER_SCHEME = "kubernetes.io/tls"
TRUST_ROOTS, TRUST_ROOTS_KEY = "linkerd-identity-trust-roots", "ca-bundle.crt"
ANCHOR_NAME, ISSUER_NAME = "root.linkerd.cluster.local", "identity.linkerd.cluster.local"
ANCHOR_LIFETIME = timedelta(days=3650)
SECRET_TITLE = f"Secret {NAMESPACE}/{ISSUER_SECRET}"


@dataclass(frozen=True)
class LiveIssuer:
    secret_type: str
    certificate: bytes
    key: bytes = field(repr=False)
    is_cert_managers: bool = False


def new_anchor(now: datetime) -> Authority:
    return _new_authority(ANCHOR_NAME, None, now, now + ANCHOR_LIFETIME)


def new_issuer(anchor: Authority, now: datetime, lifetime: timedelta) -> Authority:
    return _new_authority(ISSUER_NAME, anchor, now, min(now + lifetime, anchor.expires))


def _new_authority(name: str, parent: Authority | None, now: datetime, until: datetime) -> Authority:
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
    certificate = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(parent.certificate.subject if parent else subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - CLOCK_SKEW)
        .not_valid_after(until)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0 if parent else 1), critical=True)
        .add_extension(key_usage("key_cert_sign", "crl_sign"), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .sign(parent.key if parent else key, hashes.SHA256())
    )
    return Authority(certificate, key)


def ec_key_pem(authority: Authority) -> bytes:
    return authority.key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())


def trust_problems(
    anchor: Authority, source: str, roots: bytes | None, issuer: LiveIssuer | None, now: datetime
) -> Iterator[Problem]:
    """Proxies trust only the roots that they started with, so another anchor would split the mesh."""
    remedy = "Give the anchor that the mesh was set up with. To replace it, follow docs/guides/linkerd.md."
    if anchor.expires <= now:
        yield Problem(source, f"the trust anchor expired on {anchor.expires:%Y-%m-%d}", "See docs/guides/linkerd.md.")
    if roots is not None and anchor.certificate not in _certificates(roots):
        yield Problem(f"ConfigMap {NAMESPACE}/{TRUST_ROOTS}", f"it does not hold the trust anchor of {source}", remedy)
    if issuer is None:
        return
    if issuer.is_cert_managers:
        yield Problem(SECRET_TITLE, "cert-manager renews it", "Delete its Certificate and the Secret, to hand it over.")
    elif issuer.secret_type != ISSUER_SCHEME:
        cause = f"its type is {issuer.secret_type}, not {ISSUER_SCHEME}, so another installation of Linkerd owns it"
        yield Problem(SECRET_TITLE, cause, "Unset talos_linkerd_version, or remove that installation.")
    elif not anchor.has_issued(issuer.certificate):
        yield Problem(SECRET_TITLE, f"its issuer is not signed by the trust anchor of {source}", remedy)


def is_due(anchor: Authority, issuer: LiveIssuer, now: datetime, lifetime: timedelta) -> bool:
    """Renew once a third of the lifetime is left, unless the anchor ends too soon for a new issuer to last longer."""
    try:
        expires = Authority.from_pem(issuer.certificate, issuer.key).expires
    except UNREADABLE_PEM:
        return True
    return expires - now < lifetime / 3 and expires < anchor.expires


def _certificates(pem: bytes) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(pem)
    except ValueError:
        return []
