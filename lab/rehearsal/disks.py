"""Disks that fit what the inventory says of a machine."""

from __future__ import annotations

import itertools
import string
from collections.abc import Iterator, Sequence
from typing import Any

from lab import chance
from lab.layout import LabError
from lab.rehearsal.inventory import Host
from lab.rehearsal.solver import changes_to_match
from lab.talos import cel
from lab.talos.config import dig
from lab.talos.disks import Disk, install_expression, parse_size

VOLUME_KINDS = ("VolumeConfig", "UserVolumeConfig", "RawVolumeConfig", "SwapVolumeConfig")
SYSTEM_SIZE, DATA_SIZE = 480_103_981_056, 2_000_398_934_016
# No two disks of a machine share one of these.
IDENTITIES = ("dev_path", "serial", "wwid", "uuid", "bus_path", "symlinks")


def disks_of(host: Host) -> list[Disk]:
    """Return a disk for the system, and one for each volume that does not ask for one of the earlier disks."""
    try:
        return _Bays(_install_selector(host), list(dict.fromkeys(_data_selectors(host)))).fill()
    except (cel.Unsupported, LabError) as error:
        raise LabError(f"the disks of {host.name} cannot be simulated: {error}") from None


def _at_path(path: str) -> str:
    return f"{path!r} in disk.symlinks" if path.startswith("/dev/disk/") else f"disk.dev_path == {path!r}"


def _install_selector(host: Host) -> str:
    wanted = host.values.get("talos_install_disk")
    for main in host.patches.mains:
        wanted = dig(main, "machine.install.diskSelector") or dig(main, "machine.install.disk") or wanted
    for document in host.patches.of_kind("UnattendedInstallConfig"):
        if expression := dig(document, "provisioning.diskSelector.match"):
            return str(expression)
    if not wanted:
        raise LabError("talos_install_disk is not set")
    return install_expression(wanted) if isinstance(wanted, dict) else _at_path(str(wanted).strip())


def _data_selectors(host: Host) -> Iterator[str]:
    if expression := host.text("talos_storage_disk_selector"):
        yield expression
    for volume in host.patches.of_kind(*VOLUME_KINDS):
        if expression := dig(volume, "provisioning.diskSelector.match"):
            least = parse_size(dig(volume, "provisioning.minSize", 0), 0)
            yield f"({expression}) && disk.size > {least + least // 32}" if least else expression
    for disk in host.patches.items("machine.disks"):
        yield _at_path(dig(disk, "device", ""))


class _Bays:
    def __init__(self, install: str, data: Sequence[str]) -> None:
        self._install, self._data = install, data
        self._disks: list[Disk] = []

    def fill(self) -> list[Disk]:
        if not (system := self._new(f"({self._install}) && disk.transport != ''", is_system=True)):
            raise LabError(f"the lab finds no install disk that matches {self._install}")
        self._disks.append(system)
        for index, selector in enumerate(self._data):
            self._add(selector, self._data[:index])
        return [Disk("loop0", 75_005_952, readonly=True), *self._disks]

    def _add(self, selector: str, earlier: Sequence[str]) -> None:
        def apart_from(*others: str) -> Disk | None:
            return self._new(" && ".join([f"({selector})", *(f"!({other})" for other in others)]), is_system=False)

        def is_served() -> bool:
            system = self._disks[0]
            return any(
                cel.matches(selector, {"disk": each.spec(), "system_disk": each is system}) for each in self._disks
            )

        disk = apart_from(self._install, *earlier) or apart_from(self._install)
        if not disk and is_served():
            return
        # The install disk's selector then matches two disks, as it would on the real machine.
        if not (disk := disk or apart_from()):
            raise LabError(f"the lab finds no disk that matches {selector}")
        self._disks.append(disk)

    def _new(self, selector: str, *, is_system: bool) -> Disk | None:
        """Return the SATA or NVMe disk whose name fits its transport, and that needs the fewest changes."""
        found = []
        for usual in self._usual_disks(is_system):
            spec = usual.spec()
            changes = changes_to_match(selector, "disk", spec, {"system_disk": is_system})
            if (change := next((each for each in changes if self._is_unique(spec | each)), None)) is not None:
                found.append((len(change), _changed(usual, change)))
        found.sort(key=lambda each: (each[1].name.startswith("nvme") != (each[1].transport == "nvme"), each[0]))
        return found[0][1] if found else None

    def _usual_disks(self, is_system: bool) -> Iterator[Disk]:
        sata = (f"sd{letter}" for letter in string.ascii_lowercase)
        nvme = (f"nvme{number}n1" for number in itertools.count())
        taken = " ".join([self._install, *self._data, *(disk.path for disk in self._disks)])
        for transport, names in (("sata", sata), ("nvme", nvme)):
            name = next((name for name in names if f"/dev/{name}" not in taken), "sdaa")
            size = SYSTEM_SIZE if is_system else DATA_SIZE
            yield Disk(name, size, f"LAB {transport.upper()}", f"LAB{chance.token_hex(8).upper()}", transport)

    def _is_unique(self, spec: dict[str, Any]) -> bool:
        return not any(
            spec[field] and spec[field] == disk.spec()[field] for disk in self._disks for field in IDENTITIES
        )


def _changed(usual: Disk, change: dict[str, Any]) -> Disk:
    spec = usual.spec() | change
    name = spec["dev_path"].removeprefix("/dev/")
    disk = Disk(name, spec["size"], spec["model"], spec["serial"], spec["transport"])
    disk.discards = not spec["rotational"]
    disk.traits = {field: value for field, value in change.items() if value != disk.spec()[field]}
    return disk
