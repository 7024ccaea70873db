"""A talosctl command line, taken apart."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

SHORT_FLAGS = {
    "e": "endpoints",
    "n": "nodes",
    "o": "output",
    "f": "file",
    "i": "insecure",
    "k": "kubernetes",
    "m": "mode",
    "p": "patch",
}
SWITCHES = frozenset(
    {"insecure", "kubernetes", "wait", "force", "graceful", "reboot", "dry-run", "stage", "preserve"}
    | {"long", "legacy", "drain", "no-reboot", "recover-skip-hash-check"}
)
SECONDS_PER_UNIT = {"h": 3600, "m": 60, "s": 1}


class NotSimulatedError(Exception):
    """The real talosctl may well know this command line, but the interpreter does not."""


@dataclass
class Arguments:
    words: list[str] = field(default_factory=list)
    flags: dict[str, list[str]] = field(default_factory=dict)
    # What the caller has piped in, by the path that stands for it.
    piped: Mapping[str, bytes] = field(default_factory=dict)

    @classmethod
    def parse(cls, argv: Sequence[str], piped: Mapping[str, bytes]) -> Arguments:
        parsed, rest = cls(piped=piped), iter(argv)
        for argument in rest:
            if not argument.startswith("-"):
                parsed.words.append(argument)
                continue
            name, has_value, value = argument.lstrip("-").partition("=")
            name = SHORT_FLAGS.get(name, name)
            if not has_value:
                value = "true" if name in SWITCHES else next(rest)
            parsed.flags.setdefault(name, []).append(value)
        return parsed

    def text(self, name: str, default: str = "") -> str:
        return self.flags.get(name, [default])[-1]

    def switch(self, name: str, default: bool = False) -> bool:
        return self.text(name) == "true" if name in self.flags else default

    def items(self, name: str) -> list[str]:
        return [item for value in self.flags.get(name, []) for item in value.split(",") if item]

    def seconds(self, name: str, default: str) -> int:
        parts = re.findall(r"(\d+)([hms])", self.text(name, default))
        return sum(int(count) * SECONDS_PER_UNIT[unit] for count, unit in parts)

    def read(self, path: str) -> bytes:
        return self.piped[path] if path in self.piped else Path(path).read_bytes()
