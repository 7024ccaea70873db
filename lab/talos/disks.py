"""A machine's disks, and the partitions that Talos makes on them."""

from __future__ import annotations

import fnmatch
import re
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from lab.talos import cel
from lab.talos.config import Config, dig

MIB = 1024**2
FIXED_PARTITIONS = {"EFI": 2101 * MIB, "META": MIB, "STATE": 100 * MIB}
SELECTOR_FIELDS = {"model": "model", "serial": "serial", "wwid": "wwid", "uuid": "uuid", "busPath": "bus_path"}


def parse_size(size: object, whole: int) -> int:
    """Bytes in `10GiB`, `500GB` or `80%`."""
    number, unit = re.findall(r"([\d.]+)\s*(\S*)", str(size))[0]
    if unit == "%":
        return int(whole * float(number) / 100)
    units = {name.lower().removesuffix("b"): factor for name, factor in cel.UNITS.items()}
    return int(float(number) * units.get(unit.lower().removesuffix("b"), 1))


def pretty_size(size: int) -> str:
    unit = next((unit for unit in ("TB", "GB", "MB") if size >= cel.UNITS[unit]), "KB")
    value = size / cel.UNITS[unit]
    return f"{value:.{0 if value >= 10 else 1}f} {unit.replace('K', 'k')}"


@dataclass(eq=False)
class Disk:
    name: str
    size: int
    model: str = ""
    serial: str = ""
    transport: str = ""
    readonly: bool = False
    partitions: dict[str, int] = field(default_factory=dict)
    wipes: int = 0

    @property
    def path(self) -> str:
        return f"/dev/{self.name}"

    @property
    def free(self) -> int:
        """What is left beside the partitions and their table."""
        return self.size - 2 * MIB - sum(self.partitions.values())

    @property
    def symlinks(self) -> list[str]:
        bus = "ata" if self.transport == "sata" else self.transport
        return [f"/dev/disk/by-id/{bus}-{self.model.replace(' ', '_')}_{self.serial}"] if self.serial else []

    def partition_index(self, label: str) -> int:
        return list(self.partitions).index(label) + 1

    def partition_path(self, label: str) -> str:
        return f"{self.path}{'p' if self.name[-1].isdigit() else ''}{self.partition_index(label)}"

    def spec(self) -> dict[str, Any]:
        """The fields of Talos's Disk resource, which selectors also see."""
        return {
            "dev_path": self.path,
            "size": self.size,
            "pretty_size": pretty_size(self.size),
            "io_size": 512,
            "sector_size": 512,
            "readonly": self.readonly,
            "cdrom": False,
            "model": self.model,
            "serial": self.serial,
            "modalias": "",
            "wwid": f"t10.{self.serial}" if self.serial else "",
            "uuid": "",
            "bus_path": f"/pci0000:00/{self.transport}/{self.name}" if self.transport else "/virtual",
            "sub_system": "/sys/class/block",
            "transport": self.transport,
            "rotational": False,
            "symlinks": self.symlinks,
        }

    def fits(self, selector: Mapping[str, Any]) -> bool:
        """Whether `machine.install.diskSelector` takes this disk."""
        spec = self.spec()
        patterns = ((spec[name], str(selector[key])) for key, name in SELECTOR_FIELDS.items() if selector.get(key))
        if self.readonly or not self.transport or not all(fnmatch.fnmatchcase(*pair) for pair in patterns):
            return False
        if size := str(selector.get("size") or ""):
            sign = re.findall(r"^\s*([<>=]*)", size)[0] or "=="
            if not cel.matches(f"{self.size} {sign} {parse_size(size, self.size)}", {}):
                return False
        return selector.get("type") in (None, "ssd", "nvme" if self.transport == "nvme" else None)


@dataclass(frozen=True)
class Volume:
    """A partition that Talos wants mounted. It has no disk when it could not be provisioned."""

    label: str
    target: str
    disk: Disk | None = None
    error: str = ""

    @property
    def size(self) -> int:
        return self.disk.partitions[self.label] if self.disk else 0

    @property
    def uuid(self) -> str:
        return (
            str(uuid.uuid5(uuid.NAMESPACE_OID, f"{self.disk.serial} {self.disk.wipes} {self.label}"))
            if self.disk
            else ""
        )


def data_disk(serial: str) -> Disk:
    return Disk("nvme0n1", 1_000_204_886_016, "LAB NVMe 1TB", f"NV{serial}", "nvme")


class Storage:
    """All the disks of one machine."""

    def __init__(self, serial: str) -> None:
        self.system: Disk | None = None
        self.disks = [
            Disk("loop0", 75_005_952, readonly=True),
            data_disk(serial),
            Disk("sda", 240_057_409_536, "LAB SSD 240GB", f"SA{serial}", "sata"),
            Disk("sdb", 15_376_318_464, "LAB Flash Drive", f"US{serial}", "usb"),
        ]

    def find(self, path: str) -> Disk | None:
        return next((disk for disk in self.disks if path == disk.path or path in disk.symlinks), None)

    def install_target(self, config: Config) -> Disk | None:
        """Of several disks that match, Talos takes the first."""
        if expression := dig(config.unattended_install, "provisioning.diskSelector.match"):
            return next((disk for disk in self.disks if cel.matches(expression, {"disk": disk.spec()})), None)
        if (selector := config.get("machine.install.diskSelector")) is not None:
            return next((disk for disk in self.disks if disk.fits(selector)), None)
        disk = self.find(config.get("machine.install.disk", ""))
        return None if disk and disk.readonly else disk

    def install(self, disk: Disk) -> None:
        disk.partitions = dict(FIXED_PARTITIONS)
        self.system = disk

    def wipe_system_disk(self) -> None:
        if self.system:
            self.system.partitions = {}
        self.system = None

    def wipe_partition(self, label: str) -> None:
        for disk in self.disks:
            if label not in FIXED_PARTITIONS:
                disk.partitions.pop(label, None)

    def provision(self, config: Config, stale: Mapping[str, Volume]) -> list[Volume]:
        """Make the partitions that the config asks for and that do not exist yet."""
        assert self.system
        limit = next((d for d in config.of_kind("VolumeConfig") if d["name"] == "EPHEMERAL"), {})
        wanted = parse_size(dig(limit, "provisioning.maxSize", "100%"), self.system.free)
        self.system.partitions.setdefault("EPHEMERAL", min(wanted, self.system.free))
        user = [d for d in config.of_kind("UserVolumeConfig", "RawVolumeConfig") if d.get("volumeType") != "directory"]
        volumes = (stale.get(f"u-{each['name']}") or self._provision_user_volume(each) for each in user)
        return [Volume("EPHEMERAL", "/var", self.system), *volumes]

    def _provision_user_volume(self, document: Mapping[str, Any]) -> Volume:
        name, is_raw = document["name"], document["kind"] == "RawVolumeConfig"
        label, target = (f"r-{name}", "") if is_raw else (f"u-{name}", f"/var/mnt/{name}")
        if existing := next((disk for disk in self.disks if label in disk.partitions), None):
            return Volume(label, target, existing)
        selector = dig(document, "provisioning.diskSelector.match", "false")
        try:
            matched = [
                disk
                for disk in self.disks
                if not disk.readonly
                and cel.matches(selector, {"disk": disk.spec(), "system_disk": disk is self.system})
            ]
        except cel.Unsupported as error:
            return Volume(label, target, error=str(error))
        for disk in matched:
            if disk.free >= max(MIB, parse_size(dig(document, "provisioning.minSize", 0), disk.size)):
                largest = parse_size(dig(document, "provisioning.maxSize", "100%"), disk.size)
                disk.partitions[label] = min(disk.free, largest)
                return Volume(label, target, disk)
        reason = f"no disks matched for volume ({len(matched)} matched selector): not enough space"
        return Volume(label, target, error=reason if matched else "no disks matched selector for volume")
