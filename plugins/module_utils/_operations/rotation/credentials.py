"""Making credentials from a secrets bundle, and trying them on one node."""

import json
import uuid
from base64 import urlsafe_b64encode
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, padding, utils

from ..._base import clock
from ..._base.certificates import ClientIdentity
from ..._base.errors import Unreadable
from ..._base.yaml_text import Document
from ..._clients import handshake
from ..._clients.kubernetes import Kind
from ..._cluster.machines.observe import read_config
from ..._cluster.session import Session
from ..._inventory.cluster import Node
from ..._talos.bundle import PLACES, Bundle
from .edits import Level, Levels
from .secrets import Bundles, account_key

LIFETIME = timedelta(minutes=30)
USER = "bronze-talos"
ACCOUNT, NAMESPACE, NAME = Kind("v1", "serviceaccounts"), "kube-system", "default"
CREDENTIALS = {
    "talos_ca": "Talos client certificate",
    "kubernetes_ca": "Kubernetes client certificate",
    "aggregator_ca": "front proxy's certificate",
    "service_account": "service-account token",
    "bootstrap_token": "bootstrap token",
    "etcd_ca": "etcd client certificate",
}


def trial_blockers(session: Session, bundles: Bundles, node: Node, levels: Levels) -> Iterator[str]:
    """Unless the new credential gets in, a refusal of the old one proves nothing."""
    for part, level in levels.items():
        if part not in CREDENTIALS or not (node.is_controlplane or part == "talos_ca"):
            continue
        if not admits(session, bundles.new, node, part):
            yield f"{node.name} refuses the new {CREDENTIALS[part]}"
        elif can_try(bundles.old, part) and admits(session, bundles.old, node, part) != (level is not Level.DROP):
            yield f"{node.name} {'still accepts' if level is Level.DROP else 'refuses'} the old {CREDENTIALS[part]}"
    is_issued = levels.get("talos_ca") in (Level.ISSUE, Level.DROP)
    new_ca = bundles.new.talos_ca.pem
    if is_issued and not handshake.read_listener(session.transport, node.address).is_signed_by(new_ca):
        yield f"{node.name} still shows a certificate from the old Talos CA"


def can_try(bundle: Bundle, part: str) -> bool:
    """Return False if the bundle was lost, and no node still had the private part of this secret."""
    if part == "bootstrap_token":
        return bool(bundle.bootstrap_token.partition(".")[2])
    ((section, name),) = PLACES[part]
    return bool(bundle.data[section][name].get("key"))


def admits(session: Session, bundle: Bundle, node: Node, part: str) -> bool:
    def certificate(authority: str, user: str, group: str, server: str) -> ClientIdentity:
        return replace(bundle.authority(authority).issue(user, group, LIFETIME), ca=session.trusted(server))

    if part == "talos_ca":
        reader = certificate("os", USER, "os:reader", "os")
        return handshake.talos_admits(session.transport, session.talos.program_for(node.address), node.address, reader)
    if part == "etcd_ca":
        return handshake.etcd_admits(session.transport, node.address, certificate("etcd", USER, USER, "etcd"))
    server = session.api_servers.url(node)
    if part == "kubernetes_ca":
        return handshake.kubernetes_admits(session.transport, server, certificate("k8s", USER, USER, "k8s"))
    if part == "aggregator_ca":
        proxy = certificate("k8saggregator", "front-proxy-client", USER, "k8s")
        return handshake.kubernetes_admits(session.transport, server, proxy, {"X-Remote-User": USER})
    token = bundle.bootstrap_token if part == "bootstrap_token" else _account_token(session, bundle, node)
    return handshake.kubernetes_admits_token(session.transport, server, session.trusted("k8s"), token)


def _account_token(session: Session, bundle: Bundle, node: Node) -> str:
    config, account = read_config(session.talos, node.address), session.kubernetes.get(ACCOUNT, NAME, NAMESPACE)
    if account is None:
        raise Unreadable(f"there is no ServiceAccount {NAMESPACE}/{NAME} to try a token of")
    now = int(clock.now().timestamp())
    claims = {
        "iss": config.token_issuers[0],
        "aud": config.token_audiences,
        "sub": f"system:serviceaccount:{NAMESPACE}:{NAME}",
        "exp": now + int(LIFETIME.total_seconds()),
        # The API server remembers its verdict on a token.
        "jti": str(uuid.uuid4()),
        "kubernetes.io": {"namespace": NAMESPACE, "serviceaccount": {"name": NAME, "uid": account["metadata"]["uid"]}},
    }
    return signed_token(bundle, claims)


def signed_token(bundle: Bundle, claims: Document) -> str:
    """Talos made P-256 keys before it made RSA keys."""
    key = account_key(bundle)
    is_elliptic = isinstance(key, ec.EllipticCurvePrivateKey)
    parts = ({"alg": "ES256" if is_elliptic else "RS256"}, claims)
    body = b".".join(_encoded(json.dumps(part).encode()) for part in parts)
    if is_elliptic:
        numbers = utils.decode_dss_signature(key.sign(body, ec.ECDSA(hashes.SHA256())))
        signature = b"".join(number.to_bytes(32) for number in numbers)
    else:
        signature = key.sign(body, padding.PKCS1v15(), hashes.SHA256())
    return (body + b"." + _encoded(signature)).decode()


def _encoded(data: bytes) -> bytes:
    return urlsafe_b64encode(data).rstrip(b"=")
