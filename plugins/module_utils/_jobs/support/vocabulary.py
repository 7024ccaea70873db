"""An allow-list for text that other programs wrote.

A log or a message may quote a secret that no run can know: the output of a probe, a Secret that has since changed or
that only Git has, or any Secret while the API is down. So such text keeps only the words that are known to be harmless.
"""

import re
from collections.abc import Iterator
from typing import Any

from ..._base.errors import certain
from ..._config.redaction import HIDDEN
from .patterns import DIGITS_IN_WORDS, SYLLABLES, TECHNICAL
from .words import WORDS

# The fields that hold another program's text, or may quote it.
FREE_TEXT = ("message", "errorMessage", "event", "cause", "evidence")
# No program can write a line with this facility.
KERNELS_OWN = "kern:"
# An escape sequence, or else what stands between white space and quotes.
PHRASE = re.compile(r'\\[nrt]|([^\s"\\]+)')
WORD = re.compile(r"[^\W_]+")
# What comes before a value, as in `key=`, `https://host/` or `[`.
LEAD = re.compile(r".*[=/:(\[{]|")
# A letter, a version, the date of klog or of RFC 3339, or a duration up to its decimal point.
SHORT_FORM = re.compile(r"[A-Za-z]|v\d{1,2}|[IWEF]\d{4}|\d\dT\d\d|\d+µs|(?:\d{1,4}[hm]){1,2}\d\d?|\d{1,3}[dy]")
LONGEST_NUMBER = 5
_WORDS = frozenset(WORDS.split())


class Vocabulary:
    def __init__(self, shown: Any) -> None:
        """`shown` is the data of the archive. Its names, such as those of hosts, pods and flags, are public anyway."""
        self._names = {word.lower() for text in _outside_free_text(shown) for word in WORD.findall(text)}

    def filter(self, text: str) -> str:
        lines = text.split("\n")
        return "\n".join(line if line.startswith(KERNELS_OWN) else PHRASE.sub(self._phrase, line) for line in lines)

    def _phrase(self, phrase: re.Match[str]) -> str:
        """Mask all of a value that has an unknown word, since the known ones around it belong to the same secret."""
        if not phrase[1]:
            return phrase[0]
        text = phrase.string
        for word in WORD.finditer(text, phrase.start(), phrase.end()):
            if not self._is_known(word):
                return certain(LEAD.match(text, phrase.start(), word.start()))[0] + HIDDEN
        return phrase[0]

    def _is_known(self, found: re.Match[str]) -> bool:
        word = found[0]
        if word.lower() in _WORDS or word.lower() in self._names:
            return True
        if word.isdigit():
            # A long number may be a PIN, unless it is a fraction or a number of JSON.
            return len(word) <= LONGEST_NUMBER or found.string.endswith((".", '":'), 0, found.start())
        if SHORT_FORM.fullmatch(word) or TECHNICAL.fullmatch(word):
            return True
        # A name such as RunPodSandbox or x509.
        letters = DIGITS_IN_WORDS.sub("", word)
        syllables = SYLLABLES.findall(letters)
        return "".join(syllables) == letters and _WORDS.issuperset(map(str.lower, syllables))


def _outside_free_text(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for key, child in value.items():
            yield str(key)
            if key not in FREE_TEXT:
                yield from _outside_free_text(child)
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from _outside_free_text(item)
    else:
        yield str(value)
