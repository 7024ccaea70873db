"""Encryption at rest. Objects remember their key, and are only really encrypted for a database file."""

import base64
import hashlib
import json
from typing import NamedTuple

from cryptography.hazmat.primitives import padding
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from nacl.exceptions import CryptoError
from nacl.secret import SecretBox

from lab.kube.memory.errors import Unsupported

ENCRYPTED = b"k8s:enc:"
_BLOCK = 16


class Key(NamedTuple):
    provider: str
    name: str = ""
    secret: str = ""

    @property
    def prefix(self) -> bytes:
        return ENCRYPTED + f"{self.provider}:v1:{self.name}:".encode()

    def seal(self, plain: bytes) -> bytes:
        if self == IDENTITY:
            return plain
        secret, nonce = base64.b64decode(self.secret), hashlib.sha256(plain).digest()
        if self.provider == "secretbox":
            return self.prefix + SecretBox(secret).encrypt(plain, nonce[: SecretBox.NONCE_SIZE])
        padder = padding.PKCS7(_BLOCK * 8).padder()
        encryptor = Cipher(algorithms.AES(secret), modes.CBC(nonce[:_BLOCK])).encryptor()
        return self.prefix + nonce[:_BLOCK] + encryptor.update(padder.update(plain) + padder.finalize())

    def open(self, stored: bytes) -> bytes | None:
        """Return None if another key has encrypted it."""
        if self == IDENTITY:
            return None if stored.startswith(ENCRYPTED) else stored
        if not stored.startswith(self.prefix):
            return None
        secret, sealed = base64.b64decode(self.secret), stored.removeprefix(self.prefix)
        try:
            if self.provider == "secretbox":
                return SecretBox(secret).decrypt(sealed)
            padded = Cipher(algorithms.AES(secret), modes.CBC(sealed[:_BLOCK])).decryptor().update(sealed[_BLOCK:])
            unpadder = padding.PKCS7(_BLOCK * 8).unpadder()
            plain = unpadder.update(padded) + unpadder.finalize()
        except (CryptoError, ValueError):
            return None
        return plain if plain.startswith((b"k8s\0", b'{"')) else None


IDENTITY = Key("identity")


class Encryption:
    def __init__(self, resources: str) -> None:
        """`resources` is that list of an EncryptionConfiguration, as JSON."""
        self._keys: dict[str, list[Key]] = {}
        for group in json.loads(resources):
            keys = []
            for provider, settings in (pair for each in group["providers"] for pair in each.items()):
                if provider == "identity":
                    keys.append(IDENTITY)
                elif provider in ("secretbox", "aescbc"):
                    keys += [Key(provider, each["name"], each["secret"]) for each in settings["keys"]]
                else:
                    raise Unsupported(f"the encryption provider {provider}")
            for resource in group["resources"]:
                if "*" in resource:
                    raise Unsupported(f"encrypting {resource}")
                self._keys.setdefault(resource, keys)

    def keys_of(self, resource: str) -> list[Key]:
        """The first one encrypts, and all of them decrypt."""
        return self._keys.get(resource) or [IDENTITY]
