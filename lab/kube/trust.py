"""What a config's secrets make its machine sign with, and accept, in whichever form the contract holds them."""

from __future__ import annotations

import base64
import functools
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from cryptography.hazmat.primitives import serialization

BLOCK = re.compile(r"-----BEGIN .+?-----END [A-Z0-9 ]+-----", re.DOTALL)


def _blocks(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(block for text in texts for block in _blocks_in(text)))


@functools.lru_cache(maxsize=128)
def _blocks_in(text: str) -> tuple[str, ...]:
    return tuple(f"{block}\n" for block in BLOCK.findall(text))


def _decoded(text: str | None) -> str:
    return base64.b64decode(text or "").decode()


@dataclass(frozen=True)
class Trust:
    """All in PEM. `accepted` has certificates or public keys, and the first belongs to the key."""

    key: str = ""
    accepted: tuple[str, ...] = ()

    @property
    def issuer(self) -> str:
        return next(iter(self.accepted), "")

    @property
    def file(self) -> bytes:
        return "".join(self.accepted).encode()

    def agrees_with(self, other: Trust) -> bool:
        return self.issuer in other.accepted and other.issuer in self.accepted


@dataclass(frozen=True)
class Secrets:
    kubernetes: Trust
    aggregator: Trust
    service_account: Trust
    etcd: Trust
    # The `resources` of an EncryptionConfiguration, as JSON.
    encryption: str
    bootstrap_token: str

    @classmethod
    def of(cls, documents: Iterable[Mapping[str, Any]]) -> Secrets:
        by_kind = {each.get("kind"): each for each in documents}
        cluster = by_kind.get(None, {}).get("cluster") or {}
        return cls(
            _authority(by_kind.get("KubeAPIServerCAConfig"), cluster.get("ca"), cluster.get("acceptedCAs")),
            _authority(by_kind.get("KubeAggregatorCAConfig"), cluster.get("aggregatorCA")),
            _signer(by_kind.get("KubeServiceAccountConfig"), cluster.get("serviceAccount")),
            _authority(None, (cluster.get("etcd") or {}).get("ca")),
            json.dumps(_encryption(by_kind.get("KubeEtcdEncryptionConfig"), cluster), sort_keys=True),
            cluster.get("token") or "",
        )

    @property
    def of_api_server(self) -> tuple[object, ...]:
        return self.kubernetes, self.aggregator, self.service_account, self.etcd, self.encryption

    @property
    def of_static_pods(self) -> tuple[object, ...]:
        """A change of any of these restarts all three."""
        return self.kubernetes, self.aggregator, self.service_account, self.encryption, self.bootstrap_token

    def quarrels_with(self, other: Secrets) -> Iterator[str]:
        """What two API servers cannot take from each other."""
        for name in ("kubernetes", "aggregator", "service_account"):
            if not getattr(self, name).agrees_with(getattr(other, name)):
                yield name.replace("_", " ")
        ours, theirs = self._encryption_keys, other._encryption_keys
        if ours[0] not in theirs or theirs[0] not in ours:
            yield "encryption"

    @property
    def _encryption_keys(self) -> list[object]:
        providers = [provider for each in json.loads(self.encryption)[:1] for provider in each.get("providers", [])]
        kinds = [pair for provider in providers for pair in provider.items()]
        return [(kind, key) for kind, body in kinds for key in (body or {}).get("keys", [None])] or [None]


def _authority(document: Mapping[str, Any] | None, pair: Mapping[str, str] | None, others: Any = None) -> Trust:
    if document:
        issuing = document.get("issuingCA") or {}
        key, certificates = issuing.get("key", ""), [issuing.get("cert", ""), *document.get("acceptedCAs", [])]
    else:
        pair = pair or {}
        key, certificates = _decoded(pair.get("key")), [_decoded(each.get("crt")) for each in (pair, *(others or ()))]
    return Trust("".join(_blocks([key])), _blocks(certificates))


def _signer(document: Mapping[str, Any] | None, field: Mapping[str, str] | None) -> Trust:
    key = "".join(_blocks([document["issuer"]["privateKey"] if document else _decoded((field or {}).get("key"))]))
    others = ((document or {}).get("accepted") or {}).get("publicKeys", [])
    return Trust(key, _blocks([_public_key(key), *others])) if key else Trust()


@functools.lru_cache(maxsize=16)
def _public_key(key: str) -> str:
    private = serialization.load_pem_private_key(key.encode(), None, unsafe_skip_rsa_key_validation=True)
    form = serialization.PublicFormat.SubjectPublicKeyInfo
    return private.public_key().public_bytes(serialization.Encoding.PEM, form).decode()


def _encryption(document: Mapping[str, Any] | None, cluster: Mapping[str, Any]) -> Any:
    if document:
        return document["config"].get("resources", [])
    fields = ("secretbox", "key2", "secretboxEncryptionSecret"), ("aescbc", "key1", "aescbcEncryptionSecret")
    providers: list[Any] = [
        {kind: {"keys": [{"name": name, "secret": cluster[field]}]}}
        for kind, name, field in fields
        if cluster.get(field)
    ]
    return [{"resources": ["secrets"], "providers": [*providers, {"identity": {}}]}]
