"""Certificates under the cluster's own authorities."""

import ipaddress
import ssl
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from lab import clock
from lab.kube.trust import Trust
from lab.seam import KubeError

PEM = serialization.Encoding.PEM


@dataclass(frozen=True)
class KeyPair:
    certificate: Path
    key: Path


def write_private(path: Path, content: bytes) -> Path:
    path.touch(mode=0o600)
    path.write_bytes(content)
    return path


def _subject(name: str, group: str) -> x509.Name:
    parts = ((NameOID.ORGANIZATION_NAME, group), (NameOID.COMMON_NAME, name))
    return x509.Name([x509.NameAttribute(oid, text) for oid, text in parts if text])


def _alternative_names(names: Iterable[str]) -> x509.SubjectAlternativeName | None:
    """cryptography 51 refuses an empty list of names."""

    def general(name: str) -> x509.GeneralName:
        try:
            return x509.IPAddress(ipaddress.ip_address(name))
        except ValueError:
            return x509.DNSName(name)

    listed = [general(name) for name in dict.fromkeys(names) if name]
    return x509.SubjectAlternativeName(listed) if listed else None


def naming_issuer(builder: x509.CertificateBuilder, issuer: x509.Certificate) -> x509.CertificateBuilder:
    """As Go does. All of Talos's CAs of one kind have the same name, and OpenSSL tells them apart only by this."""
    for extension in issuer.extensions:
        if isinstance(extension.value, x509.SubjectKeyIdentifier):
            identifier = x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(extension.value)
            return builder.add_extension(identifier, critical=False)
    return builder


class Signer:
    """A CA from the machine config."""

    def __init__(self, name: str, trust: Trust) -> None:
        if not trust.key:
            raise KubeError(f"the machine config has no key for the {name} CA; it must be a control plane's")
        self.pem = trust.issuer.encode()
        self._certificate = x509.load_pem_x509_certificate(self.pem)
        key = serialization.load_pem_private_key(trust.key.encode(), None)
        if not isinstance(key, ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey):
            raise KubeError(f"the {name} CA's key is neither ECDSA nor RSA")
        self._key = key

    def sign(
        self,
        subject: x509.Name,
        key: CertificatePublicKeyTypes,
        names: x509.SubjectAlternativeName | None,
        lifetime: timedelta = timedelta(days=365),
    ) -> bytes:
        usages = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH])
        builder = (
            x509.CertificateBuilder()
            .subject_name(subject)
            .issuer_name(self._certificate.subject)
            .public_key(key)
            .serial_number(x509.random_serial_number())
            .not_valid_before(clock.now() - timedelta(hours=1))
            .not_valid_after(clock.now() + lifetime)
            .add_extension(usages, critical=False)
        )
        builder = naming_issuer(builder, self._certificate)
        if names:
            builder = builder.add_extension(names, critical=False)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(PEM)

    def new_pair(self, name: str, group: str = "", hosts: Iterable[str] = ()) -> tuple[bytes, bytes]:
        """Return a certificate and its key, in PEM."""
        key = ec.generate_private_key(ec.SECP256R1())
        private = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        return self.sign(_subject(name, group), key.public_key(), _alternative_names(hosts)), private


class Authority(Signer):
    """A CA that keeps its files, and those that it issues, in one folder."""

    def __init__(self, folder: Path, name: str, trust: Trust) -> None:
        super().__init__(name, trust)
        self._folder = folder
        self.files = self._write(f"{name}-ca", self.pem, trust.key.encode())
        self.accepted = write_private(folder / f"{name}-accepted.crt", trust.file)

    def issue(self, name: str, group: str = "", hosts: Iterable[str] = ()) -> KeyPair:
        return self._write(name.replace(":", "-"), *self.new_pair(name, group, hosts))

    def client_context(self, name: str, group: str) -> ssl.SSLContext:
        return self.equip(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), self.issue(name, group))

    def server_context(self, name: str, address: str) -> ssl.SSLContext:
        return self.equip(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), self.issue(name, hosts=[address]))

    def equip(self, context: ssl.SSLContext, pair: KeyPair) -> ssl.SSLContext:
        context.load_verify_locations(self.files.certificate)
        context.load_cert_chain(pair.certificate, pair.key)
        return context

    def _write(self, name: str, certificate: bytes, key: bytes) -> KeyPair:
        return KeyPair(
            write_private(self._folder / f"{name}.crt", certificate), write_private(self._folder / f"{name}.key", key)
        )


def signing_request(name: str, group: str, hosts: Iterable[str]) -> bytes:
    builder = x509.CertificateSigningRequestBuilder().subject_name(_subject(name, group))
    if names := _alternative_names(hosts):
        builder = builder.add_extension(names, critical=False)
    return builder.sign(ec.generate_private_key(ec.SECP256R1()), hashes.SHA256()).public_bytes(PEM)
