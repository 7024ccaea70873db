"""The old and the new secrets bundle of a rotation."""

import hashlib
import json
from base64 import b64decode
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from cryptography.hazmat.primitives import serialization

from ..._base.yaml_text import dig
from ..._talos.bundle import PLACES, Bundle


@dataclass(frozen=True)
class Bundles:
    old: Bundle
    new: Bundle

    @classmethod
    def replacing(cls, old: Bundle, fresh: Bundle, secrets: Iterable[str]) -> "Bundles":
        data = deepcopy(old.data)
        for section, key in (place for name in secrets for place in PLACES[name]):
            if value := dig(fresh.data, section, key):
                data[section][key] = value
            else:
                data[section].pop(key, None)
        return cls(old, Bundle(data, "the new bundle"))

    @property
    def secrets(self) -> list[str]:
        """The names of the secrets that differ between the two."""
        return [name for name, places in PLACES.items() if any(self.old.at(at) != self.new.at(at) for at in places)]

    @property
    def fingerprint(self) -> str:
        """A digest of both bundles. It gives nothing away, so the record may hold it."""
        return hashlib.sha256(json.dumps([self.old.data, self.new.data], sort_keys=True).encode()).hexdigest()[:16]


def pem(encoded: str) -> str:
    return b64decode(encoded).decode()


def account_key(bundle: Bundle) -> Any:
    return _private_key(bundle.data["certs"]["k8sserviceaccount"]["key"])


# Checking an RSA key takes a third of a second.
@lru_cache(maxsize=4)
def _private_key(encoded: str) -> Any:
    return serialization.load_pem_private_key(b64decode(encoded), None)


def account_public_key(bundle: Bundle) -> str:
    # Of a lost bundle, only the public key may be known.
    if known := bundle.data["certs"]["k8sserviceaccount"].get("public"):
        return str(known)
    form = serialization.PublicFormat.SubjectPublicKeyInfo
    return str(account_key(bundle).public_key().public_bytes(serialization.Encoding.PEM, form).decode())
