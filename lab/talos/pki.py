"""The certificates that a Talos machine makes for itself and for its administrators."""

from __future__ import annotations

import base64
import datetime
import hashlib
import ipaddress
import ssl
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from lab import clock
from lab.kube.pki import naming_issuer

PEM = serialization.Encoding.PEM
YEAR = datetime.timedelta(days=365)


@dataclass(frozen=True)
class Identity:
    """A certificate and its key."""

    certificate: x509.Certificate
    key: Any

    @classmethod
    def from_config(cls, pair: Mapping[str, str]) -> Identity:
        return cls.from_pem(base64.b64decode(pair["crt"]), base64.b64decode(pair["key"]))

    @classmethod
    def from_pem(cls, certificate: bytes, key: bytes) -> Identity:
        # Talos gives its Ed25519 keys a label of their own, but the content is PKCS#8.
        private = serialization.load_pem_private_key(key.replace(b"ED25519 PRIVATE", b"PRIVATE"), None)
        return cls(x509.load_pem_x509_certificate(certificate), private)

    @cached_property
    def certificate_pem(self) -> bytes:
        return self.certificate.public_bytes(PEM)

    @property
    def key_pem(self) -> bytes:
        return bytes(self.key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))

    @property
    def fingerprint(self) -> str:
        """What a machine in maintenance mode shows on its console."""
        public = self.certificate.public_key().public_bytes(
            serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
        )
        return base64.b64encode(hashlib.sha256(public).digest()).decode()


def _alternative_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name.encode("ascii", "replace").decode())


def issue(
    issuer: Identity | None,
    common_name: str,
    *,
    organisations: Iterable[str] = (),
    names: Iterable[str] = (),
    lifetime: datetime.timedelta = YEAR,
    start: datetime.datetime | None = None,
    key: Any = None,
) -> Identity:
    """A server certificate if it has names, else a client's; self-signed without an issuer."""
    key = key or ec.generate_private_key(ec.SECP256R1())
    attributes = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, name) for name in organisations]
    subject = x509.Name([*attributes, x509.NameAttribute(NameOID.COMMON_NAME, common_name[:64])])
    alternatives = [_alternative_name(name) for name in names]
    usage = ExtendedKeyUsageOID.SERVER_AUTH if alternatives else ExtendedKeyUsageOID.CLIENT_AUTH
    start = start or clock.now() - datetime.timedelta(seconds=10)
    builder = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer.certificate.subject if issuer else subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(start)
        .not_valid_after(start + lifetime)
        .add_extension(x509.ExtendedKeyUsage([usage]), critical=False)
    )
    if alternatives:
        builder = builder.add_extension(x509.SubjectAlternativeName(alternatives), critical=False)
    if issuer:
        builder = naming_issuer(builder, issuer.certificate)
    signer = issuer.key if issuer else key
    digest = None if isinstance(signer, ed25519.Ed25519PrivateKey) else hashes.SHA256()
    return Identity(builder.sign(signer, digest), key)


def _present(context: ssl.SSLContext, identity: Identity) -> None:
    with tempfile.TemporaryFile(buffering=0) as file:
        file.write(identity.certificate_pem + identity.key_pem)
        context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")


def server_context(identity: Identity, client_authorities: Iterable[str] = ()) -> ssl.SSLContext:
    """Demands a client certificate when given authorities, which are base64 as in a machine config."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.num_tickets = 0
    context.set_alpn_protocols(["h2"])
    _present(context, identity)
    for authority in client_authorities:
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(cadata=base64.b64decode(authority).decode())
    return context


def _admin(authority: Mapping[str, str]) -> Identity:
    return issue(Identity.from_config(authority), "admin", organisations=["system:masters"])


def admin_kubeconfig(authority: Mapping[str, str], cluster: str, server: str) -> str:
    admin = _admin(authority)
    user = f"admin@{cluster}"
    credentials = {
        "client-certificate-data": base64.b64encode(admin.certificate_pem).decode(),
        "client-key-data": base64.b64encode(admin.key_pem).decode(),
    }
    document = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": cluster, "cluster": {"server": server, "certificate-authority-data": authority["crt"]}}],
        "users": [{"name": user, "user": credentials}],
        "contexts": [{"name": user, "context": {"cluster": cluster, "namespace": "default", "user": user}}],
        "current-context": user,
    }
    return yaml.safe_dump(document, sort_keys=False)
