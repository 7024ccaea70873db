"""Who listens on a machine's Talos port. A TLS handshake tells in a millisecond, where talosctl takes seventy."""

import hashlib
import socket
import ssl
from base64 import b64encode
from dataclasses import dataclass
from datetime import UTC, datetime

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from .._base.errors import ClockSkew, Unreachable

TALOS_PORT = 50000
TIMEOUT = 10


@dataclass(frozen=True)
class Listener:
    certificate: x509.Certificate

    @property
    def fingerprint(self) -> str:
        """As the machine shows it on its console."""
        key = self.certificate.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
        return b64encode(hashlib.sha256(key).digest()).decode()

    def clock_skew(self, address: str) -> ClockSkew | None:
        """A node's certificate begins at its own "now", at each boot and change of address."""
        now, first, last = (
            datetime.now(UTC),
            self.certificate.not_valid_before_utc,
            self.certificate.not_valid_after_utc,
        )
        return (
            None
            if first <= now <= last
            else ClockSkew(address, ((first if now < first else last) - now).total_seconds())
        )

    def is_signed_by(self, authorities: bytes) -> bool:
        for authority in x509.load_pem_x509_certificates(authorities):
            try:
                self.certificate.verify_directly_issued_by(authority)
            except (ValueError, TypeError, InvalidSignature):
                continue
            return True
        return False


def greet(address: str, timeout: float = TIMEOUT) -> Listener:
    # Nothing is sent, and nothing trusted: talosctl verifies the node on every call that follows.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    context.set_alpn_protocols(["h2"])
    try:
        with socket.create_connection((address, TALOS_PORT), timeout) as plain, context.wrap_socket(plain) as tls:
            return Listener(x509.load_der_x509_certificate(tls.getpeercert(binary_form=True) or b""))
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise Unreachable(f"nothing answers at {address} on port {TALOS_PORT} ({cause})") from None
