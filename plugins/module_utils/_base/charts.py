"""Helm charts, pinned by version and digest."""

from dataclasses import dataclass
from pathlib import Path

from .errors import Problem, Refusal
from .versions import Version

PINS = {
    "cilium": {
        "1.18.0": "7f9557f24b944ab06a0a661a1be236eedf0966341deb6ecd326209d6ab116a85",
        "1.18.12": "5923f9d9fcb11bc4692ad52353cc791b935d96e09ba0c535c5a8b88ea8a37572",
        "1.19.6": "21c43cf53841f9ab0375047d95aa4c64051ea52bbd2c679416e6408f5f1c9179",
        "1.20.0": "c5f013912360d1a334f44ef25f36da59ba3414cdb48f466ee12d0c4fdff27883",
    },
    "argo-cd": {
        "10.1.1": "a677dfa6ca7e9f9a71fe9bf54ea86a9011d5c7db8e137c5171e78c4493af20e5",
    },
}


@dataclass(frozen=True)
class Chart:
    name: str
    version: Version
    repository: str
    # What this chart's variables start with, such as `talos_cilium`.
    variables: str
    archive: Path | None = None
    sha256: str | None = None

    @property
    def file_name(self) -> str:
        return f"{self.name}-{self.version.bare}.tgz"

    @property
    def pin(self) -> str | None:
        """The digest that the collection or the inventory gives it."""
        pin = PINS.get(self.name, {}).get(self.version.bare)
        if pin and self.sha256 not in (None, pin):
            cause = f"{self.file_name} is pinned to the digest {pin}, not {self.sha256}"
            raise Refusal(Problem(f"{self.variables}_sha256", cause, "Remove the variable."))
        return pin or self.sha256
