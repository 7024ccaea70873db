from base64 import b64encode

import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from nacl.secret import SecretBox

from ansible_collections.bronze.talos.plugins.module_utils._operations.restore.stored_secrets import opens
from ansible_collections.bronze.talos.plugins.module_utils._talos.bundle import Bundle

KEY, OTHER, PLAIN = b"k" * 32, b"o" * 32, b"k8s\0" + b"\x0c" * 12
BOXED = b"k8s:enc:secretbox:v1:key2:" + SecretBox(KEY).encrypt(PLAIN, nonce=bytes(24))
CHAINED = (
    b"k8s:enc:aescbc:v1:key1:" + bytes(16) + Cipher(algorithms.AES(KEY), modes.CBC(bytes(16))).encryptor().update(PLAIN)
)


@pytest.mark.parametrize(
    ("keys", "stored", "verdict"),
    [
        ({"secretbox": KEY}, BOXED, True),
        ({"secretbox": OTHER}, BOXED, False),
        ({"aescbc": KEY}, BOXED, False),
        ({"aescbc": KEY}, CHAINED, True),
        ({"aescbc": OTHER}, CHAINED, False),
        ({"secretbox": KEY}, CHAINED, False),
        ({}, PLAIN, True),
        ({"secretbox": KEY}, b"k8s:enc:kms:v2:vault:...", None),
    ],
)
def test_a_secret_opens_only_with_its_own_key(keys, stored, verdict):
    secrets = {f"{name}encryptionsecret": b64encode(key).decode() for name, key in keys.items()}
    assert opens(Bundle({"secrets": secrets}, "a test"), stored) is verdict
