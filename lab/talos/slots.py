"""The two images on a system disk."""

from __future__ import annotations

from lab.factory import Image


class Slots:
    def __init__(self, first: Image) -> None:
        self.images = {"A": first}
        # The file under which sd-boot lists each image.
        self.entries = {"A": f"Talos-{first.version}.efi"}
        self.broken: set[str] = set()
        self.default = "A"
        # None while the machine is off, or runs from its boot medium.
        self.running: str | None = None
        # The entry that the boot loader last started. A kexec bypasses the boot loader, and leaves this as it is.
        self.selected: str | None = None
        # Where Talos turns back to, until a boot after the install has been running and ready.
        self.fallback: str | None = None
        self.dropped_fallback_in_this_boot = False
        self._booted_since_install = False

    @property
    def other(self) -> str:
        return "B" if self.default == "A" else "A"

    def install(self, image: Image, *, is_broken: bool = False) -> Image | None:
        """Overwrite whichever slot is not the default. Gives the running image, if that was the one."""
        slot = self.other
        erased = self.images[slot] if slot == self.running else None
        self.images[slot], self.entries[slot] = image, self._next_entry(image.version)
        self.broken = self.broken | {slot} if is_broken else self.broken - {slot}
        self.fallback, self.default = self.default, slot
        self._booted_since_install = False
        return erased

    def _next_entry(self, version: str) -> str:
        """Talos numbers an image whose version is on the disk already."""
        names = (entry.removesuffix(".efi").partition("~") for entry in self.entries.values())
        numbers = [int(number or 0) for name, _, number in names if name == f"Talos-{version}"]
        return f"Talos-{version}~{max(numbers) + 1}.efi" if numbers else f"Talos-{version}.efi"

    def boot(self, slot: str, *, by_kexec: bool) -> Image:
        """Neither sd-boot nor GRUB remembers a choice in its menu, so the default stays."""
        self.running, self._booted_since_install, self.dropped_fallback_in_this_boot = slot, True, False
        if not by_kexec:
            self.selected = self.entries[slot]
        return self.images[slot]

    @property
    def is_on_trial(self) -> bool:
        return self.fallback is not None and self._booted_since_install

    def drop_fallback(self) -> None:
        """Talos does this once it is ready, whichever image runs."""
        self.fallback, self.dropped_fallback_in_this_boot = None, True

    def fall_back(self) -> None:
        self.default, self.fallback = self.fallback or self.default, None
