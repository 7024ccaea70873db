"""Where converted patches go. talhelper and topf may apply them in another order than the collection's layers."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from ...._base.yaml_text import Document, nest
from ...._config.patches.origins import touches
from ...._config.patches.patch import Origin, Patch, parse_patches
from ...._config.paths import Path
from .draft import Host, group_folder
from .texts import patch_text

Level = Literal["cluster", "role", "node"]


@dataclass(frozen=True)
class Piece:
    """One patch file."""

    # Where the project has it.
    source: str
    level: Level
    file_name: str
    text: str = field(repr=False)
    # Rather than a patch of the user's, in which talhelper forgives no unknown key.
    is_from_fields: bool = False
    # For a template: each host, with what it gives there.
    results: tuple[tuple[str, str], ...] = field(default=(), repr=False)

    @cached_property
    def patches(self) -> list[Patch]:
        return [patch for host in dict(self.results) or [""] for patch in self.patches_for(host)]

    def patches_for(self, host: str) -> list[Patch]:
        return parse_patches(Origin(self.level, self.source), dict(self.results).get(host, self.text))


def by_level(sequences: Mapping[Host, Sequence[Piece]], contested: Collection[Path] = ()) -> dict[str, str]:
    """Write each patch once, at the level where the project has it. That changes the order in which they apply.

    Those that touch a contested path keep their order, so each host gets its own copy of them.
    """

    def folder_of(piece: Piece, host: Host) -> str:
        if any(touches(patch, path) for path in contested for patch in piece.patches):
            return host.patch_folder
        for role in {"cluster": (None, host.role), "role": (host.role,), "node": ()}[piece.level]:
            if all(piece in own for other, own in sequences.items() if role in (None, other.role)):
                return group_folder(role)
        return host.patch_folder

    folders: dict[str, dict[Piece, None]] = {}
    for host, pieces in sequences.items():
        for piece in pieces:
            folders.setdefault(folder_of(piece, host), {})[piece] = None
    return _numbered({folder: list(pieces) for folder, pieces in folders.items()})


def in_order(sequences: Mapping[Host, Sequence[Piece]]) -> dict[str, str]:
    """Give each host its own copy of every patch, in the other tool's order."""
    return _numbered({host.patch_folder: pieces for host, pieces in sequences.items()})


def _numbered(folders: Mapping[str, Sequence[Piece]]) -> dict[str, str]:
    return {
        f"{folder}/{number:0{max(2, len(str(len(pieces))))}}-{piece.file_name}": piece.text
        for folder, pieces in folders.items()
        for number, piece in enumerate(pieces, start=1)
    }


def piece(source: str, level: Level, documents: Iterable[Document]) -> Iterator[Piece]:
    if listed := [each for each in documents if each]:
        yield Piece(source, level, f"{source.rpartition('.')[2]}.yaml", patch_text(listed), is_from_fields=True)


def at(path: str, value: Any) -> Document:
    return dict(nest(path.split("."), value)) if value else {}
