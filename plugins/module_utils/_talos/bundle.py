"""The secrets bundle in talosctl's own format, and where a machine config holds the same secrets."""

import hashlib
import json
from base64 import b64decode, b64encode
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import yaml

from .._base import yaml_text
from .._base.certificates import Authority
from .._base.errors import Problem, Refusal
from .._base.yaml_text import Document, dig
from .machine_config import MachineConfig

REQUIRED = (
    "cluster.id",
    "cluster.secret",
    "secrets.bootstraptoken",
    "trustdinfo.token",
    "certs.k8sserviceaccount.key",
    *(f"certs.{name}.{part}" for name in ("os", "k8s", "k8saggregator", "etcd") for part in ("crt", "key")),
)
END_OF_CERTIFICATE = "-----END CERTIFICATE-----"
# A section of the bundle, and a key in it.
Place = tuple[str, str]
# Where each secret is, by its name in `talos_rotate`.
PLACES: dict[str, list[Place]] = {
    "talos_ca": [("certs", "os")],
    "kubernetes_ca": [("certs", "k8s")],
    "aggregator_ca": [("certs", "k8saggregator")],
    "service_account": [("certs", "k8sserviceaccount")],
    "secretbox": [("secrets", "secretboxencryptionsecret"), ("secrets", "aescbcencryptionsecret")],
    "etcd_ca": [("certs", "etcd")],
    "tokens": [("secrets", "bootstraptoken"), ("trustdinfo", "token")],
    "discovery": [("cluster", "id"), ("cluster", "secret")],
}

# The names that Talos gives its keys in an encryption config, by provider.
KEY_NAMES = {"secretbox": "key2", "aescbc": "key1"}


def normalized(value: Any) -> str:
    """Return a secret in a form that does not depend on line wrapping. A certificate stands for its key."""
    if not isinstance(value, dict):
        return str(value or "").strip()
    pem = b64decode(value.get("crt") or value.get("key") or "").decode()
    # Of a chain, Talos signs with the first certificate.
    return "".join(pem.partition(END_OF_CERTIFICATE)[0].split())


@dataclass(frozen=True)
class Bundle:
    data: Document = field(repr=False)
    source: str
    # A throw-away one, for work that configures no node.
    is_stand_in: bool = False
    # What a rotation knows of a lost bundle, if that lacks some of its secrets.
    is_partial: bool = False

    @classmethod
    def parse(cls, content: str | dict[str, Any], source: str) -> "Bundle":
        remedy = "It must be the output of `talosctl gen secrets`. Restore it from your backup."
        try:
            data = yaml_text.load(content) if isinstance(content, str) else content
        except yaml.YAMLError as error:
            raise Refusal(yaml_text.problem_of(error, source, remedy)) from None
        if dig(data, "sops"):
            remedy = "Remove the variable, and keep the file as secrets.sops.yaml in the cluster folder."
            raise Refusal(Problem(source, "the bundle is encrypted with SOPS", remedy))
        if missing := [path for path in REQUIRED if not dig(data, *path.split("."))]:
            cause = "it is not a secrets bundle" if len(missing) == len(REQUIRED) else f"it lacks {', '.join(missing)}"
            raise Refusal(Problem(source, cause, remedy))
        for section, key in (place for places in PLACES.values() for place in places):
            try:
                normalized(dig(data, section, key))
            except (ValueError, TypeError):
                raise Refusal(Problem(source, f"{section}.{key} is not base64-encoded PEM", remedy)) from None
        return cls(data, source)

    @classmethod
    def stand_in(cls, text: str) -> "Bundle":
        return cls(yaml_text.load(text), "the throw-away bundle", is_stand_in=True)

    @property
    def text(self) -> str:
        return yaml_text.dump(self.data)

    def at(self, place: Place) -> str:
        return normalized(dig(self.data, *place))

    @cached_property
    def fingerprint(self) -> str:
        """Hash all secrets together, so that none can be derived from the result. The cluster record stores it."""
        values = {".".join(place): self.at(place) for places in PLACES.values() for place in places}
        return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]

    @property
    def cluster_id(self) -> str:
        return str(self.data["cluster"]["id"])

    @property
    def bootstrap_token(self) -> str:
        return str(self.data["secrets"]["bootstraptoken"])

    @property
    def bootstrap_secret_name(self) -> str:
        return f"bootstrap-token-{self.bootstrap_token.partition('.')[0]}"

    @property
    def secretbox_key(self) -> str | None:
        key: str | None = self.data["secrets"].get("secretboxencryptionsecret")
        return key

    @property
    def aescbc_key(self) -> str | None:
        """Only clusters that began before Talos 1.3 have one."""
        key: str | None = self.data["secrets"].get("aescbcencryptionsecret")
        return key

    @cached_property
    def talos_ca(self) -> Authority:
        return self.authority("os")

    @cached_property
    def kubernetes_ca(self) -> Authority:
        return self.authority("k8s")

    def certificate(self, name: str) -> bytes:
        """Return the certificate of a CA, in PEM. Unlike `authority`, this needs no key."""
        if self.data["certs"][name].get("key"):
            return self.authority(name).pem
        return b64decode(self.data["certs"][name]["crt"])

    def authority(self, name: str) -> Authority:
        pair = self.data["certs"][name]
        try:
            return Authority.from_pem(b64decode(pair["crt"]), b64decode(pair["key"]))
        except (ValueError, TypeError):
            cause = f"certs.{name} is not a certificate with its key"
            raise Refusal(Problem(self.source, cause, "Restore the bundle from your backup.")) from None


def secrets_in_use(config: MachineConfig) -> dict[Place, Any]:
    """Return the secrets that the node signs or encrypts with. A worker has only some, and no CA keys."""
    machine, cluster = dig(config.main, "machine", default={}), dig(config.main, "cluster", default={})
    discovery = config.documents.get("DiscoveryIdentityConfig", {})
    account_key = dig(config.documents, "KubeServiceAccountConfig", "issuer", "privateKey")
    account = {"key": _encoded(account_key)} if account_key else cluster.get("serviceAccount")
    found = {
        ("certs", "os"): machine.get("ca"),
        ("certs", "k8s"): cluster.get("ca") or _issuing_ca(config, "KubeAPIServerCAConfig"),
        ("certs", "k8saggregator"): cluster.get("aggregatorCA") or _issuing_ca(config, "KubeAggregatorCAConfig"),
        ("certs", "k8sserviceaccount"): account,
        ("certs", "etcd"): _first_of_chain(dig(cluster, "etcd", "ca")),
        ("secrets", "secretboxencryptionsecret"): next(iter(encryption_keys(config, "secretbox")), None),
        ("secrets", "bootstraptoken"): cluster.get("token"),
        ("trustdinfo", "token"): machine.get("token"),
        ("cluster", "id"): cluster.get("id") or discovery.get("clusterID"),
        ("cluster", "secret"): cluster.get("secret") or discovery.get("clusterSecret"),
    }
    return {place: value for place, value in found.items() if value}


def encryption_keys(config: MachineConfig, provider: str) -> list[str]:
    """Return the `secretbox` or `aescbc` keys that Talos itself names, in the API server's order."""
    if key := dig(config.main, "cluster", f"{provider}EncryptionSecret"):
        return [key]
    return [
        key["secret"]
        for entry in dig(config.documents, "KubeEtcdEncryptionConfig", "config", "resources", default=[])
        for each in dig(entry, "providers", default=[])
        for key in dig(each, provider, "keys", default=[])
        if key.get("name") == KEY_NAMES[provider]
    ]


def _issuing_ca(config: MachineConfig, kind: str) -> Document | None:
    issuer = dig(config.documents, kind, "issuingCA")
    return {"crt": _encoded(issuer["cert"]), "key": _encoded(issuer.get("key", ""))} if issuer else None


def _first_of_chain(pair: Document | None) -> Document | None:
    """During a rotation etcd's field holds two certificates, and Talos signs with the first."""
    if not pair:
        return None
    first, end, _ = b64decode(pair["crt"]).decode().partition(END_OF_CERTIFICATE)
    return {**pair, "crt": _encoded(f"{first}{end}\n")}


def _encoded(pem: str) -> str:
    return b64encode(pem.encode()).decode()
