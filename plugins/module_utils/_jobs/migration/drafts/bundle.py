"""A project's secrets bundle, for a draft."""

from collections.abc import Iterator
from pathlib import Path

from ...._base import yaml_text
from ...._config.redaction import Redactor
from ...._talos.bundle import Bundle
from .draft import Draft
from .layout import Piece, at, piece
from .sources import Sources

IN_CONFIG = "aescbcEncryptionSecret"
IN_BUNDLE = "aescbcencryptionsecret"
NEWER_KEY = "secretboxencryptionsecret"


def take_bundle(draft: Draft, text: str, path: Path, sources: Sources, redactor: Redactor) -> Iterator[Piece]:
    """Gives the patch for an old encryption key, if there is one. `text` is the file's, with all filled in."""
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
