"""What a running machine shows of its boot loader."""

from __future__ import annotations

from lab.talos.machine import Machine

VARIABLE = "/sys/firmware/efi/efivars/{}-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f"
# efivarfs puts a variable's attributes before its value.
NON_VOLATILE, VOLATILE = b"\x07\0\0\0", b"\x06\0\0\0"


def efi_variables(machine: Machine) -> dict[str, bytes]:
    """GRUB keeps its default in a file on a partition that a running Talos does not mount."""
    slots = machine.slots
    if slots is None or "grub" in machine.faults:
        return {}
    found = {VARIABLE.format("LoaderEntryDefault"): NON_VOLATILE + _encoded(slots.entries[slots.default])}
    if slots.selected:
        found[VARIABLE.format("LoaderEntrySelected")] = VOLATILE + _encoded(slots.selected)
    return found


def _encoded(entry: str) -> bytes:
    return f"{entry}\0".encode("utf-16-le")
