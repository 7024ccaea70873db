"""A project's secrets bundle, for a draft."""

from collections.abc import Iterator
from pathlib import Path

from ...._base import yaml_text
from ...._config.redaction import Redactor
from ...._talos.bundle import Bundle
from . import old_key
from .draft import Draft
from .layout import Piece, at, piece
from .sources import Sources


def take_bundle(draft: Draft, text: str, path: Path, sources: Sources, redactor: Redactor) -> Iterator[Piece]:
    """Gives the patch for an old encryption key, if there is one. `text` is the file's, with all filled in."""
    bundle = Bundle.parse(text, str(path))
    redactor.learn(bundle.data)
    draft.bundle, key = old_key.with_one_key(text), yaml_text.dig(bundle.data, "secrets", old_key.IN_BUNDLE)
    if origin := path if sources.read(path).ciphertext else sources.origin_of(text, bundle.data):
        for secret in (draft.bundle, key):
            sources.taint(secret, origin)
    yield from piece(old_key.IN_CONFIG, "cluster", [at(f"cluster.{old_key.IN_CONFIG}", key)])
