"""A project's files. Whatever comes out of an encrypted one goes into no plain one."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...._base import yaml_text
from ...._base.errors import Problem, Refusal
from ...._config.paths import leaves
from ...._config.redaction import Redactor
from ...._config.secret_values import SHORTEST_SEARCHED
from ...._config.user_files import UserFile, UserFiles
from ...._talos.bundle import Bundle
from .draft import Draft
from .layout import Piece, at, piece

SEALED = ".sops.yaml"

IN_CONFIG = "aescbcEncryptionSecret"
IN_BUNDLE = "aescbcencryptionsecret"
NEWER_KEY = "secretboxencryptionsecret"


@dataclass(repr=False)
class Sources:
    files: UserFiles
    # Each with the encrypted file that it is from, whose creation rule then encrypts what holds it.
    secrets: dict[str, Path] = field(default_factory=dict)
    # By their plain text, so that one which does not change is copied as it is.
    ciphertexts: dict[str, str] = field(default_factory=dict)
    # The files that Ansible Vault has encrypted. What holds a value of theirs is written as a private file.
    vaulted: set[str] = field(default_factory=set)

    def read(self, path: Path) -> UserFile:
        file = self.files.read(path)
        if file.ciphertext and path.suffix.lower() in (".yaml", ".yml"):
            self.ciphertexts[file.text] = file.ciphertext
        if file.is_vaulted:
            self.vaulted.add(str(path))
        return file

    def taint(self, text: str, path: Path) -> str:
        if text:
            self.secrets[text] = path
        return text

    def origin_of(self, text: str, data: object = None) -> Path | None:
        """Return the encrypted file whose secret is in the text, or in the data, where it has no quotes or escapes."""
        texts = [text, *(str(value) for _, value in leaves(data))]
        origins = (path for secret, path in self.secrets.items() if any(_holds(each, secret) for each in texts))
        return next(origins, None)

    def marked(self, piece: Piece) -> Piece:
        """Give a piece that has to be encrypted the file name that says so."""
        if piece.results or not (origin := self.origin_of(piece.text, [each.data for each in piece.patches])):
            return piece
        if any(patch.is_json_patch for patch in piece.patches):
            cause = f"it holds a value from {origin.name}, and SOPS cannot encrypt a JSON6902 list"
            raise Refusal(Problem(piece.source, cause, "Write it as a strategic merge patch."))
        self.taint(piece.text, origin)
        return replace(piece, file_name=piece.file_name.removesuffix(".yaml") + SEALED)

    def seal(self, text: str, target: Path) -> str:
        """In a patch, a secret may have been changed beyond recognition, so none of its values may stay readable."""
        is_patch = target.name != "secrets.sops.yaml" and text in self.secrets
        return self.ciphertexts.get(text) or self.files.seal(text, self.origin_of(text) or target, wholly=is_patch)

    def read_plain(self, path: Path, tool: str) -> str:
        if (file := self.read(path)).ciphertext:
            raise Refusal(Problem(str(path), f"it is encrypted with SOPS, and {tool} does not decrypt this file"))
        return file.text


def _holds(text: str, secret: str) -> bool:
    """A short secret counts only as a word of its own, since `10` is in every other patch."""
    if len(secret) >= SHORTEST_SEARCHED:
        return secret in text
    return bool(re.search(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", text))


def take_bundle(draft: Draft, text: str, path: Path, sources: Sources, redactor: Redactor) -> Iterator[Piece]:
    """Put the secrets bundle in the draft, and yield the patch for an old encryption key, if it has one."""
    bundle = Bundle.parse(text, str(path))
    redactor.learn(bundle.data)
    draft.bundle, key = with_one_key(text), yaml_text.dig(bundle.data, "secrets", IN_BUNDLE)
    if origin := path if sources.read(path).ciphertext else sources.origin_of(text, bundle.data):
        for secret in (draft.bundle, key):
            sources.taint(secret, origin)
    yield from piece(IN_CONFIG, "cluster", [at(f"cluster.{IN_CONFIG}", key)])


def with_one_key(bundle: str) -> str:
    """Drop the AES-CBC key that a cluster from before Talos 1.3 may have beside its newer one.

    talosctl refuses a bundle with both keys, and no longer writes the old one to a config. So a patch carries that.
    """
    data = yaml_text.load(bundle)
    if not (data["secrets"].get(IN_BUNDLE) and data["secrets"].get(NEWER_KEY)):
        return bundle
    del data["secrets"][IN_BUNDLE]
    return yaml_text.dump(data)
