"""Keys that Talos does not know, within fields of its own types. talhelper drops them, and talosctl would not."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from ...._base.errors import Problem
from ...._clients.talosctl import ConfigRejected, Talosctl
from ...._config.patches.introduced_in import release_needed
from ...._config.patches.merge import MOST_PATCHES_A_CALL
from ...._config.patches.patch import Patch
from ...._config.patches.talosctl_errors import key_name, unknown_keys
from ...._config.paths import Path
from ..drafts.layout import Piece
from ..drafts.texts import patch_text

EMPTY_CONFIG = "version: v1alpha1\nmachine: {}\ncluster: {}\n"


def without_unknown_keys(talosctl: Talosctl, pieces: Iterable[Piece], leftovers: list[Problem]) -> dict[Piece, Piece]:
    """The replacement for each piece that has any. What is left out is added to the list."""
    replacements = {}
    for piece in _suspects(talosctl, [each for each in dict.fromkeys(pieces) if each.is_from_fields]):
        documents = []
        for patch in piece.patches:
            document = patch.data
            for key in _outsiders(talosctl, patch):
                document = _without(document, key)
                cause = f"Talos does not know the key {key_name(key)}, so it is left out, as talhelper does"
                leftovers.append(Problem(piece.source, cause))
            documents.append(document)
        replacements[piece] = replace(piece, text=patch_text(documents))
    return replacements


def _suspects(talosctl: Talosctl, pieces: Sequence[Piece]) -> Iterator[Piece]:
    """Most projects have no such key, which one call shows for many pieces."""
    for start in range(0, len(pieces), MOST_PATCHES_A_CALL):
        batch = pieces[start : start + MOST_PATCHES_A_CALL]
        if _error_text(talosctl, [each.text for each in batch]):
            yield from (each for each in batch if unknown_keys(_error_text(talosctl, [each.text])))


def _outsiders(talosctl: Talosctl, patch: Patch) -> list[Path]:
    """Not those of a newer Talos, which talhelper may well know. A key counts in every item of a list."""
    keys = unknown_keys(_error_text(talosctl, [patch.text]))
    strange = (key for key in keys if not release_needed(patch.target, [key], talosctl.version.series))
    return list(dict.fromkeys(tuple(step for step in key if isinstance(step, str)) for key in strange))


def _error_text(talosctl: Talosctl, texts: Sequence[str]) -> str:
    try:
        talosctl.patch(EMPTY_CONFIG, texts)
    except ConfigRejected as error:
        return str(error)
    return ""


def _without(value: Any, key: Path) -> Any:
    """What this empties goes too, since the unknown key may be any of those that lead to the value."""
    if isinstance(value, list):
        return [kept for item in value if (kept := _without(item, key)) != {}]
    if not isinstance(value, dict):
        return value
    result = {}
    for name, child in value.items():
        if str(name) != key[0]:
            result[name] = child
        elif key[1:] and (kept := _without(child, key[1:])):
            result[name] = kept
    return result
