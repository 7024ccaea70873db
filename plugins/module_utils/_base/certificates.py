"""Client certificates, issued from the cluster's own authorities without asking a node."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from . import clock

SigningKey = ed25519.Ed25519PrivateKey | ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey

# A new machine's clock is often behind until NTP has set it.
CLOCK_SKEW = timedelta(hours=1)
UNREADABLE_PEM = (ValueError, TypeError, UnsupportedAlgorithm)
# Talos writes and expects its own PEM label around what is plain PKCS#8.
TALOS_KEY_LABEL, KEY_LABEL = b"ED25519 PRIVATE KEY", b"PRIVATE KEY"


@dataclass(frozen=True)
class ClientIdentity:
    """A client's trusted CAs, certificate and key, in PEM."""

    ca: bytes
    certificate: bytes
    key: bytes = field(repr=False)

    @property
    def expires(self) -> datetime:
        return expiry_of(self.certificate)

    def checked(self) -> "ClientIdentity":
        """Raises ValueError or TypeError unless each part is what it claims to be."""
        x509.load_pem_x509_certificates(self.ca)
        key_of(x509.load_pem_x509_certificate(self.certificate), self.key)
        return self


@dataclass(frozen=True)
class Authority:
    certificate: x509.Certificate
    key: SigningKey = field(repr=False)

    @classmethod
    def from_pem(cls, certificate: bytes, key: bytes) -> "Authority":
        loaded = x509.load_pem_x509_certificate(certificate)
        return cls(loaded, key_of(loaded, key))

    @property
    def pem(self) -> bytes:
        return self.certificate.public_bytes(Encoding.PEM)

    def has_issued(self, certificate: bytes) -> bool:
        try:
            x509.load_pem_x509_certificate(certificate).verify_directly_issued_by(self.certificate)
        except (ValueError, TypeError, InvalidSignature):
            return False
        return True

    @property
    def expires(self) -> datetime:
        return self.certificate.not_valid_after_utc

    def issue(self, user: str, group: str, lifetime: timedelta) -> ClientIdentity:
        is_ed25519 = isinstance(self.key, ed25519.Ed25519PrivateKey)
        key = ed25519.Ed25519PrivateKey.generate() if is_ed25519 else ec.generate_private_key(ec.SECP256R1())
        subject = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group), x509.NameAttribute(NameOID.COMMON_NAME, user)]
        now = clock.now()
        certificate = (
            self._naming_itself(x509.CertificateBuilder())
            .subject_name(x509.Name(subject))
            .issuer_name(self.certificate.subject)
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - CLOCK_SKEW)
            .not_valid_after(now + lifetime)
            .add_extension(key_usage("digital_signature"), critical=True)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH]), critical=False)
            .sign(self.key, None if is_ed25519 else hashes.SHA256())
        )
        return ClientIdentity(self.pem, certificate.public_bytes(Encoding.PEM), key_pem(key))

    def _naming_itself(self, builder: x509.CertificateBuilder) -> x509.CertificateBuilder:
        """An authority and its successor have the same name, so a server that trusts both needs the key's ID."""
        for extension in self.certificate.extensions:
            if isinstance(extension.value, x509.SubjectKeyIdentifier):
                identifier = x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(extension.value)
                return builder.add_extension(identifier, critical=False)
        return builder


def key_of(certificate: x509.Certificate, key: bytes) -> SigningKey:
    private = serialization.load_pem_private_key(key.replace(TALOS_KEY_LABEL, KEY_LABEL), password=None)
    if not isinstance(private, SigningKey) or private.public_key() != certificate.public_key():
        raise ValueError("the key does not belong to the certificate")
    return private


def expiry_of(certificate: bytes) -> datetime:
    return x509.load_pem_x509_certificate(certificate).not_valid_after_utc


def lifetime_of(certificate: bytes) -> timedelta:
    loaded = x509.load_pem_x509_certificate(certificate)
    return loaded.not_valid_after_utc - loaded.not_valid_before_utc


def key_pem(key: SigningKey) -> bytes:
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())


def key_usage(*allowed: str) -> x509.KeyUsage:
    usages = "digital_signature content_commitment key_encipherment data_encipherment key_agreement".split()
    usages += "key_cert_sign crl_sign encipher_only decipher_only".split()
    return x509.KeyUsage(**{usage: usage in allowed for usage in usages})


def timestamp(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


def parse_anchor(pem: bytes) -> Authority:
    """Parse a certificate and its key from one text. A ValueError says why it is no trust anchor for a mesh."""
    try:
        anchor = Authority.from_pem(pem, pem)
    except UNREADABLE_PEM:
        raise ValueError("it must hold a certificate and that certificate's unencrypted key, both in PEM") from None
    if not (isinstance(anchor.key, ec.EllipticCurvePrivateKey) and isinstance(anchor.key.curve, ec.SECP256R1)):
        raise ValueError("its key must be ECDSA P-256")
    if not isinstance(anchor.certificate.signature_hash_algorithm, hashes.SHA256):
        raise ValueError("it must be signed with SHA-256")
    extensions = [each.value for each in anchor.certificate.extensions]
    is_ca = any(isinstance(each, x509.BasicConstraints) and each.ca and each.path_length != 0 for each in extensions)
    if not is_ca or any(isinstance(each, x509.KeyUsage) and not each.key_cert_sign for each in extensions):
        raise ValueError("it must be a CA that may sign another CA")
    return anchor
