"""The two images on a system disk."""

from __future__ import annotations

from lab.factory import Image


class Slots:
    def __init__(self, first: Image) -> None:
        self.images = {"A": first}
        self.default = "A"
        # None while the machine is off, or runs from its boot medium.
        self.running: str | None = None
        # Where Talos turns back to, until the new image has been running and ready.
        self.fallback: str | None = None

    @property
    def other(self) -> str:
        return "B" if self.default == "A" else "A"

    def install(self, image: Image) -> Image | None:
        """Overwrite whichever slot is not the default. Gives the running image, if that was the one."""
        erased = self.images[self.other] if self.other == self.running else None
        self.images[self.other] = image
        self.fallback, self.default = self.default, self.other
        return erased

    def boot(self) -> Image:
        self.running = self.default
        return self.images[self.default]

    @property
    def is_on_trial(self) -> bool:
        return self.fallback is not None and self.running == self.default

    def fall_back(self) -> None:
        self.default, self.fallback = self.fallback or self.default, None
