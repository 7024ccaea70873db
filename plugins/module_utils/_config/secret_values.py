"""The values in a document, and which of them are too ordinary to be recognised as secrets in other text."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import yaml

from .patches.nodes import load_within_limits
from .paths import Path, leaves

# A shorter value is hidden where it stands, but not searched for: that would shred ordinary words.
SHORTEST_SEARCHED = 6
# Their values are Talos's and Kubernetes's own words, which messages need.
STRUCTURE = ("apiVersion", "kind", "$patch")
# A short word such as `enabled`, a system namespace, a version or a quantity.
COMMON = re.compile(r"[a-z]{1,8}|kube-[a-z-]+|[a-z]+-system|v?\d+\.\d+\.\d+|v\d+(?:alpha|beta)\d+|\d+[KMGT]i?B?")
WORD = re.compile(r"(?:[A-Z]?[a-z]+)+\d{0,2}|\d{1,5}|\w{1,3}")


def is_common(value: str) -> bool:
    """Return whether any inventory or message could hold this value by chance."""
    return len(value) < SHORTEST_SEARCHED or bool(COMMON.fullmatch(value))


def looks_generated(value: str) -> bool:
    """Return whether it looks like a key or a token, and not like a name, an address, a path or a sentence."""
    parts = re.findall(r"[A-Za-z0-9]+", value)
    return not is_common(value) and any(len(part) > 20 or not WORD.fullmatch(part) for part in parts)


def named_values(data: Any) -> Iterator[tuple[str, str]]:
    """Yield each scalar as text, with its key."""
    for path, value in deep_leaves(data):
        key = last_key(path)
        if key not in STRUCTURE and value not in (None, "", [], {}):
            yield key, str(value).strip()


def deep_leaves(data: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Yield all values, including those in embedded YAML or JSON, such as an inline manifest or Helm values."""
    for leaf_path, value in leaves(data, path):
        if documents := embedded_documents(value):
            for document in documents:
                yield from deep_leaves(document, leaf_path)
        else:
            yield leaf_path, value


def embedded_documents(value: Any) -> list[Any]:
    if isinstance(value, str) and ("\n" in value or value.startswith(('{"', "[{"))):
        with suppress(yaml.YAMLError):
            documents = load_within_limits(value)
            if all(isinstance(document, (dict, list)) for document in documents):
                return documents
    return []


def last_key(path: Path) -> str:
    return next((step for step in reversed(path) if isinstance(step, str)), "")
