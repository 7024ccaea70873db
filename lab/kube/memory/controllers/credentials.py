"""The controllers that hand out what is made from the cluster's secrets: CAs, tokens and certificates."""

import base64
from datetime import timedelta

from cryptography import x509

from lab.kube.memory.apiserver.access import LEGACY_ISSUER, signed_token
from lab.kube.memory.controllers.manager import Manager
from lab.kube.memory.objects.kinds import CONFIG_MAP, NAMESPACE, SECRET, SERVICE_ACCOUNT, SIGNING_REQUEST
from lab.kube.objects import Object, annotated, annotations_of, condition_of, is_terminating, name_of, namespace_of, new
from lab.kube.pki import Signer
from lab.kube.trust import Secrets

_ROOT_CA, _AUTHENTICATION = "kube-root-ca.crt", "extension-apiserver-authentication"
_SIGNERS = ("kubelet-serving", "kube-apiserver-client", "kube-apiserver-client-kubelet")


class Credentials:
    def __init__(self, manager: Manager, secrets: Secrets, signer: Signer) -> None:
        self._manager = manager
        self._store = manager.store
        manager.control(NAMESPACE, self._furnish)
        manager.control(SECRET, self._fill_token)
        manager.control(SIGNING_REQUEST, self._sign)
        manager.watch(CONFIG_MAP, self._furniture_changed)
        manager.watch(SERVICE_ACCOUNT, self._furniture_changed)
        self.take(secrets, signer)

    def take(self, secrets: Secrets, signer: Signer) -> None:
        self._secrets, self._signer = secrets, signer
        for namespace in self._store.find(NAMESPACE):
            self._furnish(namespace)
        self._manager.add_all(self._fill_token, SECRET)

    def _furniture_changed(self, old: Object | None, _new: Object | None) -> None:
        if old and name_of(old) in (_ROOT_CA, _AUTHENTICATION, "default"):
            self._manager.add(self._furnish, NAMESPACE, ("", namespace_of(old)))

    def _furnish(self, namespace: Object) -> None:
        if is_terminating(namespace):
            return
        name = name_of(namespace)
        if not self._store.get(SERVICE_ACCOUNT, "default", name):
            self._manager.create(SERVICE_ACCOUNT, new("v1", "ServiceAccount", "default", name))
        self._publish(_ROOT_CA, name, {"ca.crt": self._secrets.kubernetes.issuer})
        if name == "kube-system":
            self._publish_authorities()

    def _publish_authorities(self) -> None:
        """The API server adds the CAs that it trusts, and takes none out."""
        data = dict((self._store.get(CONFIG_MAP, _AUTHENTICATION, "kube-system") or {}).get("data", {}))
        trusts = {"client-ca-file": self._secrets.kubernetes, "requestheader-client-ca-file": self._secrets.aggregator}
        for key, trust in trusts.items():
            listed = data.get(key, "")
            data[key] = listed + "".join(each for each in trust.accepted if each not in listed)
        self._publish(_AUTHENTICATION, "kube-system", data | {"requestheader-allowed-names": '["front-proxy-client"]'})

    def _publish(self, name: str, namespace: str, data: Object) -> None:
        live = self._store.get(CONFIG_MAP, name, namespace)
        if not live:
            self._manager.create(CONFIG_MAP, new("v1", "ConfigMap", name, namespace, data=data))
        elif live.get("data") != data:
            self._manager.update(CONFIG_MAP, {**live, "data": data})

    def _fill_token(self, secret: Object) -> None:
        if secret.get("type") != "kubernetes.io/service-account-token":
            return
        name, namespace = annotations_of(secret).get("kubernetes.io/service-account.name", ""), namespace_of(secret)
        account = self._store.get(SERVICE_ACCOUNT, name, namespace)
        if not account:
            self._manager.delete(SECRET, secret)
            return
        uid, data = account["metadata"]["uid"], dict(secret.get("data", {}))
        data |= {"ca.crt": _encoded(self._secrets.kubernetes.issuer), "namespace": _encoded(namespace)}
        if not data.get("token"):
            facts = {"namespace": namespace, "secret.name": name_of(secret)}
            facts |= {"service-account.name": name, "service-account.uid": uid}
            claims = {f"kubernetes.io/serviceaccount/{key}": value for key, value in facts.items()}
            claims |= {"iss": LEGACY_ISSUER, "sub": f"system:serviceaccount:{namespace}:{name}"}
            data["token"] = _encoded(signed_token(self._secrets.service_account.key, claims))
        if data != secret.get("data"):
            self._manager.update(SECRET, annotated(secret, "kubernetes.io/service-account.uid", uid) | {"data": data})

    def _sign(self, request: Object) -> None:
        spec, status = request["spec"], request["status"]
        if "certificate" in status or condition_of(status, "Denied") or not condition_of(status, "Approved"):
            return
        if spec["signerName"].removeprefix("kubernetes.io/") not in _SIGNERS:
            return
        asked = x509.load_pem_x509_csr(base64.b64decode(spec["request"]))
        names = [each.value for each in asked.extensions if isinstance(each.value, x509.SubjectAlternativeName)]
        lifetime = timedelta(seconds=spec.get("expirationSeconds", 365 * 86400))
        certificate = self._signer.sign(asked.subject, asked.public_key(), next(iter(names), None), lifetime)
        self._manager.set_status(SIGNING_REQUEST, request, {**status, "certificate": _encoded(certificate.decode())})


def _encoded(text: str) -> str:
    return base64.b64encode(text.encode()).decode()
