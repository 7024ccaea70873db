"""The last step for everything in an archive: masking secrets, giving pseudonyms, and masking unknown words."""

import re
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from ..._config.redaction import HIDDEN
from .known_secrets import Search
from .patterns import secret_spans
from .pseudonyms import Pseudonyms
from .vocabulary import FREE_TEXT, Vocabulary


class Scrubber:
    def __init__(self, known: Search, pseudonyms: Pseudonyms, folders: Mapping[str, str], words: Vocabulary) -> None:
        """`folders` are the controller's, which often have the user's name in them, each with its replacement."""
        self._known, self._pseudonyms, self._folders, self._words = known, pseudonyms, folders, words
        self.text = cache(self._text)

    def _text(self, text: str) -> str:
        # Both search the same text, since each would miss a secret of which the other has masked a part.
        text = _without(text, [*self._known.spans(text), *secret_spans(text)])
        for folder, replacement in self._folders.items():
            text = re.sub(rf"(?<![\w/]){re.escape(folder)}(?![\w-])", replacement, text)
        return self._pseudonyms.replace(text)

    def free_text(self, text: str) -> str:
        return self._words.filter(self.text(text))

    def data(self, value: Any, is_free_text: bool = False) -> Any:
        if isinstance(value, dict):
            scrubbed: dict[str, Any] = {}
            for key, child in value.items():
                scrubbed[unused_name(self.text(str(key)), scrubbed)] = self.data(child, key in FREE_TEXT)
            return scrubbed
        if isinstance(value, (list, tuple)):
            return [self.data(item, is_free_text) for item in value]
        if value is None or isinstance(value, (int, float)):
            return value
        return self.free_text(str(value)) if is_free_text else self.text(str(value))


def _without(text: str, spans: Iterable[tuple[int, int]]) -> str:
    parts, shown_from = [], 0
    for start, end in sorted(spans):
        if start >= shown_from:
            parts += [text[shown_from:start], HIDDEN]
        shown_from = max(shown_from, end)
    return "".join([*parts, text[shown_from:]])


def unused_name(name: str, taken: Mapping[str, Any]) -> str:
    """Two names may have become one by their masking."""
    while name in taken:
        name += "_"
    return name
