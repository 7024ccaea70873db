"""Finding values that a chart never reads. Its schema lets a misspelt key through."""

import re
import tarfile
from collections.abc import Iterator
from pathlib import Path

from ..._base import yaml_text
from ..._base.errors import Problem, did_you_mean
from ..._base.yaml_text import Document

REFERENCE = re.compile(r"\.Values((?:\.\w+)+)")


def unknown_values(archive: Path, values: Document, variable: str) -> Iterator[Problem]:
    defaults: Document = {}
    read: set[tuple[str, ...]] = set()
    with tarfile.open(archive) as members:
        for member in members:
            place = member.name.split("/")[1:]
            if place[:1] in (["values.yaml"], ["templates"]) and (file := members.extractfile(member)):
                text = file.read().decode(errors="replace")
                if place == ["values.yaml"]:
                    defaults = yaml_text.load(text) or {}
                else:
                    read |= {tuple(found[1:].split(".")) for found in REFERENCE.findall(text)}

    def unknown(given: Document, known: Document, parent: tuple[str, ...]) -> Iterator[Problem]:
        # Some keys have no default, and only the templates name them.
        named = {path[len(parent)] for path in read if path[: len(parent)] == parent and len(path) > len(parent)}
        # A mapping that the chart takes as a whole, such as a node selector, may hold anything.
        if parent in read and not named:
            return
        for key, value in given.items():
            path = (*parent, str(key))
            if key not in known and key not in named:
                hint = did_you_mean(str(key), {*map(str, known), *named})
                yield Problem(f"{variable}.{'.'.join(path)}", f"{archive.name} does not know this key", hint)
            elif isinstance(value, dict) and isinstance(known.get(key), dict) and known[key]:
                yield from unknown(value, known[key], path)

    return unknown(values, defaults, ())
