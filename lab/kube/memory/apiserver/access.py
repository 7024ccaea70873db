"""Authentication by certificate and by token, and authorization by RBAC."""

import base64
import json
from collections.abc import Iterator, Mapping
from functools import lru_cache

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa, utils
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from lab import clock
from lab.kube.memory import errors
from lab.kube.memory.apiserver.call import User
from lab.kube.memory.errors import StatusError, Unsupported
from lab.kube.memory.objects.kinds import BUILT_IN, SECRET, SERVICE_ACCOUNT, SIGNING_REQUEST, Kind
from lab.kube.memory.storage.store import Store
from lab.kube.objects import Object, dig, namespace_of, now
from lab.kube.trust import Secrets

AUTHENTICATED = "system:authenticated"
LEGACY_ISSUER = "kubernetes/serviceaccount"
# The rules of the built-in roles that the lab knows. A binding to any other built-in role is unsupported.
_BUILT_IN_ROLES: Mapping[str, list[Object]] = {
    "cluster-admin": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}],
    "system:node-bootstrapper": [
        {
            "apiGroups": [SIGNING_REQUEST.group],
            "resources": [SIGNING_REQUEST.plural],
            "verbs": ["create", "get", "list", "watch"],
        }
    ],
}


class Access:
    def __init__(self, store: Store, secrets: Secrets, issuer: str) -> None:
        self.secrets = secrets
        self._store = store
        self._issuer = issuer

    def authenticate(self, headers: Mapping[str, str], certificate: bytes | None) -> User:
        """The names of the headers are in lower case."""
        user = None
        if certificate and "x-remote-user" in headers:
            proxy = _holder(certificate, self.secrets.aggregator.accepted)
            if proxy and proxy.name == "front-proxy-client":
                user = User(headers["x-remote-user"], (*headers.get("x-remote-group", "").split(), AUTHENTICATED))
        if certificate and not user:
            user = _holder(certificate, self.secrets.kubernetes.accepted)
        if not user and headers.get("authorization", "").startswith("Bearer "):
            user = self.bearer(headers["authorization"].removeprefix("Bearer "))
        if not user:
            raise StatusError(401, "Unauthorized", "Unauthorized")
        return user

    def bearer(self, token: str) -> User | None:
        try:
            return self._account(token) if token.count(".") == 2 else self._bootstrapper(token)
        except ValueError:
            return None

    def _bootstrapper(self, token: str) -> User | None:
        identifier, _, secret = token.partition(".")
        found = self._store.get(SECRET, f"bootstrap-token-{identifier}", "kube-system")
        if not found or found["type"] != "bootstrap.kubernetes.io/token":
            return None
        data = {key: base64.b64decode(value).decode() for key, value in found.get("data", {}).items()}
        wanted = {"token-id": identifier, "token-secret": secret, "usage-bootstrap-authentication": "true"}
        if not wanted.items() <= data.items() or data.get("expiration", now()) < now():
            return None
        groups = filter(None, data.get("auth-extra-groups", "").split(","))
        return User(f"system:bootstrap:{identifier}", ("system:bootstrappers", *groups, AUTHENTICATED))

    def _account(self, token: str) -> User | None:
        signed, _, signature = token.rpartition(".")
        keys = self.secrets.service_account.accepted
        if not any(_has_signed(key, signed.encode(), _decoded(signature)) for key in keys):
            return None
        claims = json.loads(_decoded(signed.partition(".")[2]))
        if claims.get("iss") == LEGACY_ISSUER:
            prefix = "kubernetes.io/serviceaccount/"
            namespace, name = claims[f"{prefix}namespace"], claims[f"{prefix}service-account.name"]
            uid = claims[f"{prefix}service-account.uid"]
            holder = self._store.get(SECRET, claims[f"{prefix}secret.name"], namespace)
            is_valid = base64.b64decode(dig(holder, "data", "token", default="")).decode() == token
        else:
            namespace = dig(claims, "kubernetes.io", "namespace")
            name, uid = (dig(claims, "kubernetes.io", "serviceaccount", key) for key in ("name", "uid"))
            audiences = claims["aud"] if isinstance(claims.get("aud"), list) else [claims.get("aud")]
            is_for_us = claims.get("iss") == self._issuer and self._issuer in audiences
            is_valid = is_for_us and claims.get("exp", float("inf")) + 60 > clock.timestamp()
        account = self._store.get(SERVICE_ACCOUNT, name, namespace)
        if not is_valid or not account or account["metadata"]["uid"] != uid:
            return None
        groups = "system:serviceaccounts", f"system:serviceaccounts:{namespace}", AUTHENTICATED
        return User(f"system:serviceaccount:{namespace}:{name}", groups)

    def authorize(self, user: User, verb: str, kind: Kind, subresource: str, namespace: str, name: str) -> None:
        if "system:masters" in user.groups:
            return
        if "system:nodes" in user.groups and user.name.startswith("system:node:"):
            if kind is SIGNING_REQUEST and verb in ("create", "get", "list") and not subresource:
                return
            raise Unsupported("the Node authorizer, for anything but certificate requests")
        resource = f"{kind.plural}/{subresource}".rstrip("/")
        for rule in self._rules(user, namespace):
            asked = {"verbs": verb, "apiGroups": kind.group, "resources": resource}
            is_covered = all(not {"*", value}.isdisjoint(rule.get(key, ())) for key, value in asked.items())
            if is_covered and name in rule.get("resourceNames", [name]):
                return
        scope = f'in the namespace "{namespace}"' if namespace else "at the cluster scope"
        cause = f'User "{user.name}" cannot {verb} resource "{resource}" in API group "{kind.group}" {scope}'
        raise errors.forbidden(kind.resource, name, cause)

    def _rules(self, user: User, namespace: str) -> Iterator[Object]:
        bindings = self._store.find(BUILT_IN["ClusterRoleBinding"])
        if namespace:
            bindings += self._store.find(BUILT_IN["RoleBinding"], namespace)
        for binding in bindings:
            if not any(_is_subject(user, each) for each in binding.get("subjects", ())):
                continue
            kind, name = BUILT_IN[binding["roleRef"]["kind"]], binding["roleRef"]["name"]
            role = self._store.get(kind, name, namespace_of(binding) if kind.namespaced else "")
            if role and "aggregationRule" not in role:
                yield from role.get("rules", ())
            elif name in _BUILT_IN_ROLES:
                yield from _BUILT_IN_ROLES[name]
            elif role or name in ("admin", "edit", "view") or name.startswith("system:"):
                raise Unsupported(f"the rules of the role {name}")


def _is_subject(user: User, subject: Object) -> bool:
    if subject["kind"] == "ServiceAccount":
        return user.name == f"system:serviceaccount:{subject.get('namespace')}:{subject['name']}"
    return subject["name"] in (user.groups if subject["kind"] == "Group" else [user.name])


def _holder(certificate: bytes, authorities: tuple[str, ...]) -> User | None:
    found = _verified(certificate, authorities)
    return found[0] if found and found[1] <= clock.timestamp() <= found[2] else None


@lru_cache(maxsize=64)
def _verified(pem: bytes, authorities: tuple[str, ...]) -> tuple[User, float, float] | None:
    """Return the certificate's user, and when it begins and ends."""
    certificate = x509.load_pem_x509_certificate(pem)
    for usages in (each.value for each in certificate.extensions):
        if isinstance(usages, x509.ExtendedKeyUsage) and ExtendedKeyUsageOID.CLIENT_AUTH not in usages:
            return None
    for authority in authorities:
        try:
            certificate.verify_directly_issued_by(x509.load_pem_x509_certificate(authority.encode()))
        except (ValueError, TypeError, InvalidSignature):
            continue
        names, groups = (
            [str(each.value) for each in certificate.subject.get_attributes_for_oid(oid)]
            for oid in (NameOID.COMMON_NAME, NameOID.ORGANIZATION_NAME)
        )
        period = certificate.not_valid_before_utc.timestamp(), certificate.not_valid_after_utc.timestamp()
        return (User(names[0], (*groups, AUTHENTICATED)), *period) if names else None
    return None


def _decoded(part: str) -> bytes:
    return base64.urlsafe_b64decode(part + "==")


def _has_signed(public_key: str, signed: bytes, signature: bytes) -> bool:
    key = serialization.load_pem_public_key(public_key.encode())
    try:
        if isinstance(key, rsa.RSAPublicKey):
            key.verify(signature, signed, padding.PKCS1v15(), hashes.SHA256())
        elif isinstance(key, ec.EllipticCurvePublicKey):
            numbers = int.from_bytes(signature[:32]), int.from_bytes(signature[32:])
            key.verify(utils.encode_dss_signature(*numbers), signed, ec.ECDSA(hashes.SHA256()))
        else:
            return False
    except InvalidSignature:
        return False
    return True


def signed_token(private_key: str, claims: Object) -> str:
    def encoded(data: bytes) -> bytes:
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    key = serialization.load_pem_private_key(private_key.encode(), None, unsafe_skip_rsa_key_validation=True)
    header = {"alg": "RS256" if isinstance(key, rsa.RSAPrivateKey) else "ES256"}
    signed = b".".join(encoded(json.dumps(part).encode()) for part in (header, claims))
    if isinstance(key, rsa.RSAPrivateKey):
        signature = key.sign(signed, padding.PKCS1v15(), hashes.SHA256())
    elif isinstance(key, ec.EllipticCurvePrivateKey):
        numbers = utils.decode_dss_signature(key.sign(signed, ec.ECDSA(hashes.SHA256())))
        signature = b"".join(number.to_bytes(32) for number in numbers)
    else:
        raise Unsupported("a service-account key that is neither RSA nor ECDSA")
    return (signed + b"." + encoded(signature)).decode()
