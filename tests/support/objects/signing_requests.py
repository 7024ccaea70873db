"""Requests for kubelet serving certificates, right or wrong."""

import ipaddress
from base64 import b64encode

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def pkcs10(subject, names=(), addresses=(), other_names=(), extension=None):
    builder = x509.CertificateSigningRequestBuilder().subject_name(x509.Name.from_rfc4514_string(subject))
    asked = [*map(x509.DNSName, names), *(x509.IPAddress(ipaddress.ip_address(each)) for each in addresses)]
    if asked or other_names:
        builder = builder.add_extension(x509.SubjectAlternativeName([*asked, *other_names]), critical=False)
    if extension:
        builder = builder.add_extension(extension, critical=True)
    signed = builder.sign(ec.generate_private_key(ec.SECP256R1()), hashes.SHA256())
    return signed.public_bytes(serialization.Encoding.PEM)


def node_subject(node_name):
    return f"CN=system:node:{node_name},O=system:nodes"


def signing_request(name, pem, **spec):
    usual = {"signerName": "kubernetes.io/kubelet-serving", "usages": ["digital signature", "server auth"]}
    return {
        "apiVersion": "certificates.k8s.io/v1",
        "kind": "CertificateSigningRequest",
        "metadata": {"name": name},
        "spec": {**usual, "request": b64encode(pem).decode(), **spec},
    }
