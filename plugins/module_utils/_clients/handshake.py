"""Who listens on a machine's ports, and whom they let in. A handshake takes a millisecond, and talosctl seventy."""

import hashlib
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

import urllib3
from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from .._base import clock
from .._base.certificates import ClientIdentity
from .._base.errors import ClockSkew, Unreachable, Unreadable
from .program import Program
from .talos_api import HungUp, TalosApi
from .transport import TALOS_PORT, Transport

TIMEOUT = 10
ETCD_PORT = 2379
# The first bytes of an HTTP/2 client: the fixed preface, and an empty SETTINGS frame (RFC 9113, section 3.4).
HTTP2_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes.fromhex("000000 04 00 00000000")
# How Go reports that the server has rejected a certificate.
GO_ALERT = "remote error: tls:"
# How often a certificate is tried on a node that hangs up before its alert can be read.
ATTEMPTS = 5
ALERTS = ("UNKNOWN_CA", "BAD_CERTIFICATE", "CERTIFICATE_REQUIRED", "DECRYPT_ERROR")


@dataclass(frozen=True)
class Listener:
    certificate: x509.Certificate

    @property
    def fingerprint(self) -> str:
        """Return the fingerprint that the machine shows on its console."""
        key = self.certificate.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
        return b64encode(hashlib.sha256(key).digest()).decode()

    def clock_skew(self, address: str) -> ClockSkew | None:
        """A node's certificate begins at its own "now", at each boot and change of address."""
        now, certificate = clock.now(), self.certificate
        if now < certificate.not_valid_before_utc:
            return ClockSkew(address, (certificate.not_valid_before_utc - now).total_seconds())
        if now > certificate.not_valid_after_utc:
            return ClockSkew(address, (certificate.not_valid_after_utc - now).total_seconds())
        return None

    def is_signed_by(self, authorities: bytes) -> bool:
        return _is_signed_by(self.certificate, authorities)


# A wait probes the same certificate again and again.
@lru_cache(maxsize=256)
def _is_signed_by(certificate: x509.Certificate, authorities: bytes) -> bool:
    for authority in x509.load_pem_x509_certificates(authorities):
        with suppress(ValueError, TypeError, InvalidSignature):
            certificate.verify_directly_issued_by(authority)
            return True
    return False


def read_listener(transport: Transport, address: str, timeout: float = TIMEOUT) -> Listener:
    # Nothing is trusted here: talosctl verifies the node on every call that follows.
    try:
        return Listener(x509.load_der_x509_certificate(transport.server_certificate(address, TALOS_PORT, timeout)))
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise Unreachable(f"nothing answers at {address} on port {TALOS_PORT} ({cause})") from None


def talos_admits(transport: Transport, talosctl: Program, address: str, identity: ClientIdentity) -> bool:
    """Return whether the node accepts the certificate. All `*_admits` raise Unreadable if that is unknown."""
    # A closed connection is no proof of a refusal, since a node that restarts its API closes connections too.
    for _ in range(ATTEMPTS - 1):
        with suppress(HungUp):
            return _try_certificate(transport, talosctl, address, identity)
    return _try_certificate(transport, talosctl, address, identity)


def _try_certificate(transport: Transport, talosctl: Program, address: str, identity: ClientIdentity) -> bool:
    try:
        return bool(TalosApi(transport, talosctl, identity, None).get(address, "version", timeout=2 * TIMEOUT))
    except Unreachable as error:
        if GO_ALERT in str(error):
            return False
        raise


def kubernetes_admits(
    transport: Transport, server: str, identity: ClientIdentity, headers: Mapping[str, str] | None = None
) -> bool:
    """A 403 counts too, since the server forbids something only to a user whom it has authenticated."""
    with transport.https(identity) as pool:
        try:
            status = pool.request("GET", f"{server}/api", headers=headers, timeout=TIMEOUT).status
        except urllib3.exceptions.HTTPError as error:
            raise Unreachable(f"{server} does not answer ({error.__cause__ or error})") from None
    if status not in (200, 401, 403):
        raise Unreadable(f"{server} answers with status {status}")
    return status != 401


def kubernetes_admits_token(transport: Transport, server: str, authorities: bytes, token: str) -> bool:
    anonymous = ClientIdentity(authorities, b"", b"")
    return kubernetes_admits(transport, server, anonymous, {"Authorization": f"Bearer {token}"})


def etcd_admits(transport: Transport, address: str, identity: ClientIdentity) -> bool:
    """In TLS 1.3 a refusal comes only after the handshake, so the certificate counts once the server has answered.

    It speaks HTTP/2, because from Talos 1.14 on the port serves only gRPC and hangs up on other clients.
    """
    cause = "it hung up"
    for _ in range(ATTEMPTS):
        try:
            if transport.first_reply(address, ETCD_PORT, identity, HTTP2_PREFACE, TIMEOUT):
                return True
        except OSError as error:
            if any(alert in str(error) for alert in ALERTS):
                return False
            cause = error.strerror or str(error)
            break
    raise Unreachable(f"etcd does not answer at {address} on port {ETCD_PORT} ({cause})")


def listens(transport: Transport, address: str, port: int, timeout: float = TIMEOUT) -> bool:
    try:
        transport.connect(address, port, timeout)
    except OSError:
        return False
    return True
