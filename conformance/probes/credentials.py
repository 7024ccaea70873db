"""Administrator's certificates from every Kubernetes CA that the run's cluster has had, or is about to have."""

import ssl
import tempfile
import threading
from base64 import b64decode
from datetime import UTC, datetime, timedelta
from pathlib import Path

import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from .https import trusting


class Credentials:
    """A rotation stores its new secrets bundle before any node gets it, so one of these always fits."""

    def __init__(self, cluster_dir: Path) -> None:
        self._cluster_dir = cluster_dir
        self._lock = threading.Lock()
        self._identities: dict[str, bytes] = {}
        self._contexts: list[ssl.SSLContext] = []

    def contexts(self) -> list[ssl.SSLContext]:
        """Return one for each pair of a server's CA and a client's CA, the last that worked first."""
        with self._lock:
            return list(self._contexts)

    def prefer(self, context: ssl.SSLContext) -> None:
        with self._lock:
            self._contexts.sort(key=lambda each: each is not context)

    def refresh(self) -> None:
        with self._lock:
            for authority, key in self._stored_authorities().items():
                if authority in self._identities:
                    continue
                self._identities[authority] = _issue(authority, key)
                for trusted in self._identities:
                    for issuer, identity in self._identities.items():
                        if authority in (trusted, issuer):
                            self._contexts.append(self._context(trusted, identity))

    def _stored_authorities(self) -> dict[str, bytes]:
        found = {}
        for pattern in ("secrets.yaml", "bundles/*/secrets.yaml", "bundles/*/next/secrets.yaml"):
            try:
                for path in self._cluster_dir.glob(pattern):
                    pair = yaml.load(path.read_text(), yaml.CSafeLoader)["certs"]["k8s"]
                    found[b64decode(pair["crt"]).decode()] = b64decode(pair["key"])
            except FileNotFoundError:
                # A rotation has just moved it. The next refresh finds it in its new place.
                continue
        return found

    def _context(self, authority: str, identity: bytes) -> ssl.SSLContext:
        context = trusting(authority)
        with tempfile.NamedTemporaryFile(dir=self._cluster_dir.parent) as file:
            file.write(identity)
            file.flush()
            context.load_cert_chain(file.name)
        return context


def _issue(authority: str, authority_key: bytes) -> bytes:
    """Return a certificate in system:masters and its key, as PEM."""
    signer = serialization.load_pem_private_key(authority_key, None)
    if not isinstance(signer, ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey):
        raise OSError("the Kubernetes CA has neither an ECDSA nor an RSA key")
    issuer = x509.load_pem_x509_certificate(authority.encode())
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = [
        x509.NameAttribute(NameOID.ORGANIZATION_NAME, "system:masters"),
        x509.NameAttribute(NameOID.COMMON_NAME, "conformance"),
    ]
    certificate = (
        x509.CertificateBuilder(issuer.subject, x509.Name(subject), key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(hours=1))
        .not_valid_after(now + timedelta(days=2))
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH]), critical=False)
    )
    # The old CA and the new one have the same name, and a server that trusts both tells them apart by this.
    for extension in issuer.extensions:
        if isinstance(extension.value, x509.SubjectKeyIdentifier):
            key_id = x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(extension.value)
            certificate = certificate.add_extension(key_id, critical=False)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return certificate.sign(signer, hashes.SHA256()).public_bytes(pem) + private
