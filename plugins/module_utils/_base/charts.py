"""Helm charts, pinned by version and digest."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from .errors import Problem, Refusal
from .versions import Version


@dataclass(frozen=True)
class Chart:
    name: str
    version: Version
    repository: str
    # What this chart's variables start with, such as `talos_cilium`.
    variables: str
    archive: Path | None = None
    sha256: str | None = None
    # The collection's own digests, by version.
    pins: Mapping[str, str] = field(default_factory=dict, compare=False)

    @property
    def file_name(self) -> str:
        return f"{self.name}-{self.version.bare}.tgz"

    @property
    def pin(self) -> str | None:
        """Return the digest that the collection or the inventory gives the chart."""
        pin = self.pins.get(self.version.bare)
        if pin and self.sha256 not in (None, pin):
            cause = f"{self.file_name} is pinned to the digest {pin}, not {self.sha256}"
            raise Refusal(Problem(f"{self.variables}_sha256", cause, "Remove the variable."))
        return pin or self.sha256
