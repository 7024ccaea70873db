"""Where converted patches go. talhelper applies the cluster's patches last, and the collection applies them first."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from ...._config.patches.origins import touches
from ...._config.patches.patch import Origin, Patch, parse_patches
from ...._config.paths import Path
from ..drafts.draft import Host, group_folder

Level = Literal["cluster", "role", "node"]


@dataclass(frozen=True)
class Piece:
    """One patch file."""

    # Where talconfig.yaml has it.
    source: str
    level: Level
    file_name: str
    text: str = field(repr=False)
    # Rather than a patch of the user's, in which talhelper forgives no unknown key.
    is_from_fields: bool = False

    @cached_property
    def patches(self) -> list[Patch]:
        """None for a template, which holds what only SOPS can read."""
        return [] if self.file_name.endswith(".j2") else parse_patches(Origin(self.level, self.source), self.text)


def by_level(sequences: Mapping[Host, Sequence[Piece]], contested: Collection[Path] = ()) -> dict[str, str]:
    """Each patch once, at the level where talconfig.yaml has it. That changes the order in which they apply.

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
    """Each host with its own copy of every patch, in talhelper's order."""
    return _numbered({host.patch_folder: pieces for host, pieces in sequences.items()})


def _numbered(folders: Mapping[str, Sequence[Piece]]) -> dict[str, str]:
    return {
        f"{folder}/{number:0{max(2, len(str(len(pieces))))}}-{piece.file_name}": piece.text
        for folder, pieces in folders.items()
        for number, piece in enumerate(pieces, start=1)
    }
