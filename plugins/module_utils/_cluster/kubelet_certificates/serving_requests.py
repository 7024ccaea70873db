"""Whether a kubelet's request for a serving certificate may be approved.

The signer is the cluster's own CA, so an approved name can be impersonated to every client of the cluster.
"""

from base64 import b64decode
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.x509.oid import NameOID

from ..._base.yaml_text import Document, dig

SIGNER = "kubernetes.io/kubelet-serving"
NODE_USER_PREFIX = "system:node:"
NODE_GROUP = "system:nodes"
USAGES = frozenset({"digital signature", "server auth"})
# Only a kubelet with an RSA key asks for it.
OPTIONAL_USAGE = "key encipherment"
UNPARSABLE = (ValueError, UnsupportedAlgorithm, x509.InvalidVersion, x509.DuplicateExtension)


@dataclass(frozen=True)
class NodeIdentity:
    """What the Talos API says of one host of the inventory."""

    host: str
    node_name: str
    dns_names: frozenset[str]
    addresses: frozenset[str]
    # Names and addresses that the inventory gives to something else, each with its owner. A node's word loses to it.
    reserved: Mapping[str, str] = field(default_factory=dict)
    # Why this machine's word counts for nothing.
    warnings: Sequence[str] = ()


def is_pending(request: Document) -> bool:
    return not dig(request, "status", "conditions")


def is_for_serving(request: Document) -> bool:
    return bool(request["spec"]["signerName"] == SIGNER)


def requesting_node(request: Document) -> str | None:
    """The API server fills in user and groups from the connection, so a requester cannot choose them."""
    user: str = request["spec"].get("username", "")
    is_node = user.startswith(NODE_USER_PREFIX) and NODE_GROUP in request["spec"].get("groups", ())
    return user.removeprefix(NODE_USER_PREFIX) if is_node else None


def reasons_against(request: Document, identities: Sequence[NodeIdentity]) -> list[str]:
    """Return all reasons not to approve the request. Without any, it may be approved."""
    spec, node_name = request["spec"], requesting_node(request)
    claimants = [each for each in identities if each.node_name == node_name]
    reasons = [*_purpose_reasons(spec), *_requester_reasons(spec, node_name, claimants)]
    try:
        parsed = _parse(spec["request"])
        reasons += _content_reasons(parsed, spec.get("username", ""))
        if len(claimants) == 1:
            reasons += _claim_reasons(parsed, claimants[0])
    except (*UNPARSABLE, x509.UnsupportedGeneralNameType):
        reasons.append("it does not hold exactly one well-formed PKCS#10 request")
    return reasons


def _parse(encoded: str) -> x509.CertificateSigningRequest:
    pem = b64decode(encoded)
    # Otherwise the signer might read another block than the one that was checked.
    if pem.count(b"-----BEGIN") != 1:
        raise ValueError
    return x509.load_pem_x509_csr(pem)


def _purpose_reasons(spec: Document) -> Iterator[str]:
    if spec["signerName"] != SIGNER:
        yield f"its signer is {spec['signerName']}, not {SIGNER}"
    usages = set(spec.get("usages", ()))
    if usages - {OPTIONAL_USAGE} != USAGES:
        yield f"its usages are [{', '.join(sorted(usages))}], not [{', '.join(sorted(USAGES))}]"


def _requester_reasons(spec: Document, node_name: str | None, claimants: Sequence[NodeIdentity]) -> Iterator[str]:
    if node_name is None:
        yield f"its requester {spec.get('username')} is not a node"
    elif not claimants:
        yield f"no host of the inventory that answers on the Talos API is named {node_name}"
    elif len(claimants) > 1:
        yield f"{' and '.join(each.host for each in claimants)} share the name {node_name}"
    else:
        yield from claimants[0].warnings
        if owner := claimants[0].reserved.get(node_name):
            yield f"{claimants[0].host} calls itself {node_name}, which belongs to {owner}"


def _content_reasons(parsed: x509.CertificateSigningRequest, user: str) -> Iterator[str]:
    if not parsed.is_signature_valid:
        yield "its signature is invalid"
    subject = [(part.oid, part.value) for part in parsed.subject]
    wanted = {(NameOID.ORGANIZATION_NAME, NODE_GROUP), (NameOID.COMMON_NAME, user)}
    if len(subject) != len(wanted) or set(subject) != wanted:
        yield f"its subject is {parsed.subject.rfc4514_string()!r}, not 'CN={user},O={NODE_GROUP}'"
    for extension in parsed.extensions:
        if not isinstance(extension.value, x509.SubjectAlternativeName):
            yield f"it asks for the extension {extension.oid.dotted_string}"
    names = _alternative_names(parsed)
    if not names:
        yield "it asks for no name or address"
    for name in names:
        if not isinstance(name, x509.DNSName | x509.IPAddress):
            yield f"it asks for {name.value!r}, which is neither a DNS name nor an address"


def _claim_reasons(parsed: x509.CertificateSigningRequest, identity: NodeIdentity) -> Iterator[str]:
    for name in _alternative_names(parsed):
        if not isinstance(name, x509.DNSName | x509.IPAddress):
            continue
        text = str(name.value).lower()
        noun, own = ("name", identity.dns_names) if isinstance(name, x509.DNSName) else ("address", identity.addresses)
        if owner := identity.reserved.get(text):
            yield f"it asks for the {noun} {text!r}, which belongs to {owner}"
        elif text not in own:
            yield f"it asks for the {noun} {text!r}, which Talos does not report for {identity.host}"


def _alternative_names(parsed: x509.CertificateSigningRequest) -> list[x509.GeneralName]:
    lists = (each.value for each in parsed.extensions if isinstance(each.value, x509.SubjectAlternativeName))
    return [name for names in lists for name in names]
