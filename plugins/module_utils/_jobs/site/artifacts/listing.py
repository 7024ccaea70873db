"""The list of all that a cluster needs from outside."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ...._config.kubernetes.images import qualified

Entry = dict[str, Any]


@dataclass
class Listing:
    # Each image with what uses it.
    images: dict[str, set[str]] = field(default_factory=dict)
    charts: list[Entry] = field(default_factory=list)
    manifests: list[str] = field(default_factory=list)
    boot_media: list[Entry] = field(default_factory=list)
    clients: list[Entry] = field(default_factory=list)
    # What the list lacks, each with the cause, and what it takes for granted.
    unknown: list[str] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)

    def add_images(self, references: Iterable[str], user: str) -> None:
        for reference in filter(None, references):
            self.images.setdefault(qualified(reference), set()).add(user)

    def as_data(self) -> Entry:
        return {
            "images": [{"reference": each, "used_by": sorted(self.images[each])} for each in sorted(self.images)],
            "charts": self.charts,
            "manifests": self.manifests,
            "boot_media": self.boot_media,
            "clients": self.clients,
            "unknown": list(dict.fromkeys(self.unknown)),
            "assumptions": list(dict.fromkeys(self.assumptions)),
        }
