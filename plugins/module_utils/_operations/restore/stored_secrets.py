"""Trying a secrets bundle's keys on a Secret as the API server stored it in etcd."""

from base64 import b64decode

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from nacl.exceptions import CryptoError
from nacl.secret import SecretBox

from ..._talos.bundle import Bundle

SECRETS = "/registry/secrets/"
PROTOBUF, ENCRYPTED = b"k8s\0", b"k8s:enc:"
# Under the names that Talos gives its keys.
SECRETBOX, AESCBC = ENCRYPTED + b"secretbox:v1:key2:", ENCRYPTED + b"aescbc:v1:key1:"
BLOCK = 16


def opens(bundle: Bundle, stored: bytes) -> bool | None:
    """Return whether the bundle decrypts it, or None if a provider of the user's own has encrypted it."""
    try:
        if stored.startswith(SECRETBOX):
            SecretBox(b64decode(bundle.secretbox_key or "")).decrypt(stored.removeprefix(SECRETBOX))
            return True
        if stored.startswith(AESCBC):
            blocks = stored.removeprefix(AESCBC)
            cipher = Cipher(algorithms.AES(b64decode(bundle.aescbc_key or "")), modes.CBC(blocks[:BLOCK]))
            return cipher.decryptor().update(blocks[BLOCK:]).startswith(PROTOBUF)
    except (CryptoError, ValueError):
        return False
    return None if stored.startswith(ENCRYPTED) else True
