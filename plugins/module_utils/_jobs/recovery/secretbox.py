"""Whether a key fits a NaCl secretbox. It only checks the box's tag, and decrypts nothing.

The tag is Poly1305 under the first block of XSalsa20, which `cryptography` lacks.
"""

import hmac
import struct

from cryptography.hazmat.primitives.poly1305 import Poly1305

KEY_SIZE, NONCE_SIZE, TAG_SIZE = 32, 24, 16
WORDS = struct.Struct("<16I")
MASK = 0xFFFFFFFF
COLUMNS = ((0, 4, 8, 12), (5, 9, 13, 1), (10, 14, 2, 6), (15, 3, 7, 11))
ROWS = ((0, 1, 2, 3), (5, 6, 7, 4), (10, 11, 8, 9), (15, 12, 13, 14))
SUBKEY_WORDS = (0, 5, 10, 15, 6, 7, 8, 9)


def is_sealed_with(box: bytes, key: bytes) -> bool:
    """Kubernetes stores the nonce, the tag and the ciphertext, in that order."""
    if len(key) != KEY_SIZE or len(box) < NONCE_SIZE + TAG_SIZE:
        return False
    nonce, tag, ciphertext = box[:NONCE_SIZE], box[NONCE_SIZE:][:TAG_SIZE], box[NONCE_SIZE + TAG_SIZE :]
    mixed = _rounds(_state(key, nonce[:16]))
    state = _state(struct.pack("<8I", *(mixed[index] for index in SUBKEY_WORDS)), nonce[16:] + bytes(8))
    block = WORDS.pack(*((before + after) & MASK for before, after in zip(state, _rounds(state), strict=True)))
    return hmac.compare_digest(Poly1305.generate_tag(block[:KEY_SIZE], ciphertext), tag)


def _state(key: bytes, middle: bytes) -> list[int]:
    return list(WORDS.unpack(b"expa" + key[:16] + b"nd 3" + middle + b"2-by" + key[16:] + b"te k"))


def _rounds(state: list[int]) -> list[int]:
    words = list(state)
    for quarter in (COLUMNS + ROWS) * 10:
        for place, shift in enumerate((7, 9, 13, 18), 1):
            total = (words[quarter[place - 1]] + words[quarter[place - 2]]) & MASK
            words[quarter[place % 4]] ^= (total << shift | total >> 32 - shift) & MASK
    return words
