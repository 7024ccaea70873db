"""The secrets that a machine config holds, in the form that they have in a secrets bundle."""

from base64 import b64decode, b64encode
from typing import Any

from .._base.yaml_text import Document, dig
from .bundle import END_OF_CERTIFICATE, Place
from .machine_config import MachineConfig

# The names that Talos gives its keys in an encryption config, by provider.
KEY_NAMES = {"secretbox": "key2", "aescbc": "key1"}


def secrets_in_use(config: MachineConfig) -> dict[Place, Any]:
    """Those that the node signs or encrypts with. A worker has only some, and its certificates have no keys."""
    machine, cluster = dig(config.main, "machine", default={}), dig(config.main, "cluster", default={})
    discovery = config.documents.get("DiscoveryIdentityConfig", {})
    account_key = dig(config.documents, "KubeServiceAccountConfig", "issuer", "privateKey")
    found = {
        ("certs", "os"): machine.get("ca"),
        ("certs", "k8s"): cluster.get("ca") or _issuing_ca(config, "KubeAPIServerCAConfig"),
        ("certs", "k8saggregator"): cluster.get("aggregatorCA") or _issuing_ca(config, "KubeAggregatorCAConfig"),
        ("certs", "k8sserviceaccount"): {"key": _encoded(account_key)}
        if account_key
        else cluster.get("serviceAccount"),
        ("certs", "etcd"): _first_of_chain(dig(cluster, "etcd", "ca")),
        ("secrets", "secretboxencryptionsecret"): next(iter(encryption_keys(config, "secretbox")), None),
        ("secrets", "bootstraptoken"): cluster.get("token"),
        ("trustdinfo", "token"): machine.get("token"),
        ("cluster", "id"): cluster.get("id") or discovery.get("clusterID"),
        ("cluster", "secret"): cluster.get("secret") or discovery.get("clusterSecret"),
    }
    return {place: value for place, value in found.items() if value}


def encryption_keys(config: MachineConfig, provider: str) -> list[str]:
    """The keys of `secretbox` or `aescbc` that Talos itself names, in the order in which the API server tries them."""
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
