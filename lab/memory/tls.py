"""What a TLS handshake would conclude from the certificates alone. Whether a client holds its key is not checked."""

from __future__ import annotations

import functools
import ssl
from dataclasses import dataclass
from datetime import datetime
from enum import Enum

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.x509.oid import NameOID


class Flaw(Enum):
    """Why a certificate is refused, as OpenSSL says it of a server's, and as the alert that a client gets."""

    MISSING = ("", "TLSV13_ALERT_CERTIFICATE_REQUIRED")
    UNKNOWN_ISSUER = ("unable to get local issuer certificate", "TLSV1_ALERT_UNKNOWN_CA")
    NOT_YET_VALID = ("certificate is not yet valid", "SSLV3_ALERT_BAD_CERTIFICATE")
    EXPIRED = ("certificate has expired", "SSLV3_ALERT_CERTIFICATE_EXPIRED")
    WRONG_NAME = ("IP address mismatch", "")

    def of_server(self) -> ssl.SSLError:
        reason = f"[SSL: CERTIFICATE_VERIFY_FAILED] certificate verify failed: {self.value[0]}"
        return ssl.SSLCertVerificationError(ssl.SSL_ERROR_SSL, reason)

    def of_client(self) -> ssl.SSLError:
        return ssl.SSLError(ssl.SSL_ERROR_SSL, f"[SSL: {self.value[1]}] {self.value[1].lower().replace('_', ' ')}")


@dataclass(frozen=True)
class Facts:
    not_before: datetime
    not_after: datetime
    names: tuple[str, ...]
    # Talos's roles, and Kubernetes's groups.
    organisations: frozenset[str]


@functools.lru_cache(maxsize=1024)
def facts(pem: bytes) -> Facts:
    certificate = x509.load_pem_x509_certificate(pem)
    names = [
        str(name.value)
        for extension in certificate.extensions
        if isinstance(extension.value, x509.SubjectAlternativeName)
        for name in extension.value
    ]
    organisations = certificate.subject.get_attributes_for_oid(NameOID.ORGANIZATION_NAME)
    return Facts(
        certificate.not_valid_before_utc,
        certificate.not_valid_after_utc,
        tuple(names),
        frozenset(str(each.value) for each in organisations),
    )


def flaw_of(pem: bytes, authorities: bytes, now: datetime, name: str | None = None) -> Flaw | None:
    """`name` is the address that was dialled, if the certificate is a server's and the client checks it."""
    if not pem:
        return Flaw.MISSING
    known, issuer = facts(pem), _issuer_expiry(pem, authorities)
    if now < known.not_before:
        return Flaw.NOT_YET_VALID
    if now > known.not_after:
        return Flaw.EXPIRED
    if name is not None and name not in known.names:
        return Flaw.WRONG_NAME
    if issuer is None:
        return Flaw.UNKNOWN_ISSUER
    # The real talosctl dates a CA by the real clock, so only the end of a CA's validity can be judged.
    return Flaw.EXPIRED if now > issuer else None


@functools.lru_cache(maxsize=1024)
def _issuer_expiry(pem: bytes, authorities: bytes) -> datetime | None:
    certificate = x509.load_pem_x509_certificate(pem)
    for authority in x509.load_pem_x509_certificates(authorities):
        try:
            certificate.verify_directly_issued_by(authority)
        except (ValueError, TypeError, InvalidSignature):
            continue
        return authority.not_valid_after_utc
    return None
