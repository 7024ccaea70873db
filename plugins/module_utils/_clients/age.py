"""Encryption in the age format. No error quotes a key, since a private one may have been given by mistake."""

from collections.abc import Sequence
from typing import Any

import pyrage

from .._base.errors import Problem, Refusal, refuse_if_any

HEADERS = (b"age-encryption.org/", b"-----BEGIN AGE ENCRYPTED FILE-----")


class Recipients:
    def __init__(self, keys: Sequence[str]) -> None:
        self._recipients = [_recipient(key) for key in keys]
        remedy = "Give a public key that starts with age1, ssh-ed25519 or ssh-rsa."
        refuse_if_any(
            Problem("talos_backup_recipients", f"entry {number} is not a public key", remedy)
            for number, recipient in enumerate(self._recipients, 1)
            if recipient is None
        )

    def __bool__(self) -> bool:
        return bool(self._recipients)

    def encrypt(self, content: bytes) -> bytes:
        return bytes(pyrage.encrypt(content, self._recipients))


def is_encrypted(content: bytes) -> bool:
    return content.startswith(HEADERS)


def decrypt(content: bytes, identity_file: str, source: str) -> bytes:
    identities = _identities(identity_file)
    try:
        return bytes(pyrage.decrypt(content, identities))
    # Damage after the header shows as a failed read.
    except (pyrage.DecryptError, OSError) as error:
        remedy = "Either it is damaged, or talos_backup_identity fits none of its recipients."
        raise Refusal(Problem(source, f"it cannot be decrypted: {error}", remedy)) from None


def _recipient(key: str) -> Any:
    try:
        return (pyrage.ssh if key.startswith("ssh-") else pyrage.x25519).Recipient.from_str(key)
    except pyrage.RecipientError:
        return None


def _identities(text: str) -> list[Any]:
    try:
        if text.startswith("-----BEGIN"):
            return [pyrage.ssh.Identity.from_buffer(f"{text}\n".encode())]
        lines = (line.strip() for line in text.splitlines())
        return [pyrage.x25519.Identity.from_str(line) for line in lines if line and not line.startswith("#")]
    except pyrage.IdentityError:
        cause = "it is neither an age identity nor an SSH private key without a passphrase"
        remedy = "Give the key's text, not its path: use the file lookup."
        raise Refusal(Problem("talos_backup_identity", cause, remedy)) from None
