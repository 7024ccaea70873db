"""A machine's disks, and the partitions that Talos makes on them."""

from __future__ import annotations

import functools
import re
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from lab import chance
from lab.talos import cel
from lab.talos.config import Config, dig

MIB = 1024**2
FIXED_PARTITIONS = {"EFI": 2101 * MIB, "META": MIB, "STATE": 100 * MIB}
EFI_SYSTEM, LINUX_DATA = "c12a7328-f81f-11d2-ba4b-00a0c93ec93b", "0fc63daf-8483-4772-8e79-3d69d8477de4"
SELECTOR_FIELDS = {key: key for key in ("model", "serial", "modalias", "wwid", "uuid")} | {"busPath": "bus_path"}
# What Talos makes of the selector's `type`.
DISK_TYPES = {
    "nvme": "disk.transport == 'nvme'",
    "sd": "disk.transport == 'mmc'",
    "hdd": "disk.rotational",
    "ssd": "!disk.rotational",
}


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


def install_expression(selector: Mapping[str, Any]) -> str:
    """Translate `machine.install.diskSelector` into CEL, as Talos does."""
    terms = ["disk.transport != ''", "!disk.readonly"]
    for key, name in SELECTOR_FIELDS.items():
        if selector.get(key):
            terms.append(f"glob({str(selector[key])!r}, disk.{name})")
    if size := str(selector.get("size") or ""):
        sign = re.findall(r"^\s*([<>=]*)", size)[0] or "=="
        terms.append(f"disk.size {sign} {parse_size(size, 0)}")
    if kind := selector.get("type"):
        terms.append(DISK_TYPES.get(kind, "false"))
    return " && ".join(terms)


@dataclass(eq=False)
class Disk:
    name: str
    size: int
    model: str = ""
    serial: str = ""
    transport: str = ""
    readonly: bool = False
    partitions: dict[str, int] = field(default_factory=dict)
    # How often its partition table was erased. The filesystems that are made on it afterwards have other UUIDs.
    wipes: int = 0
    # What Talos's prober finds on a disk without partitions, such as `bluestore`.
    signature: str = ""
    # The same for the partitions that hold something else than Talos puts there, by label.
    signatures: dict[str, str] = field(default_factory=dict)
    # Talos's prober does not know an MBR, so only the kernel sees the partitions of such a disk.
    has_mbr: bool = False
    # For each encrypted volume, the keys that open it: each one's passphrase or board, and its salt from STATE.
    key_slots: dict[str, set[tuple[str, str]]] = field(default_factory=dict)
    # Whether it supports TRIM, and how long it takes to overwrite.
    discards: bool = True
    seconds_to_zero: float = 0
    # The partitions in whose place BlueStore has left copies of its label, from 1 GiB on. Talos does not see those.
    label_copies: set[str] = field(default_factory=set)
    # The fields of Talos's Disk resource in which it differs from the lab's usual disks.
    traits: dict[str, Any] = field(default_factory=dict)

    def clear(self) -> None:
        self.partitions, self.signatures, self.key_slots = {}, {}, {}
        self.signature, self.has_mbr = "", False
        self.wipes += 1

    def wipe(self) -> None:
        """Talos's fast wipe asks for a discard, and overwrites only the first and the last MiB."""
        self.clear()
        if self.discards:
            self.label_copies.clear()

    @property
    def path(self) -> str:
        return f"/dev/{self.name}"

    @property
    def free(self) -> int:
        """What is left beside the partitions and their table."""
        return self.size - 2 * MIB - sum(self.partitions.values())

    @property
    def symlinks(self) -> list[str]:
        if "symlinks" in self.traits:
            return list(self.traits["symlinks"])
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
            "rotational": not self.discards,
            "symlinks": self.symlinks,
            **self.traits,
        }

    def fits(self, selector: Mapping[str, Any]) -> bool:
        """Whether `machine.install.diskSelector` takes this disk."""
        return cel.matches(install_expression(selector), {"disk": self.spec()})


@dataclass(frozen=True)
class Volume:
    """A partition that Talos wants mounted. It has no disk when it could not be provisioned."""

    label: str
    target: str
    disk: Disk | None = None
    error: str = ""
    is_whole_disk: bool = False

    @property
    def size(self) -> int:
        if not self.disk:
            return 0
        return self.disk.size if self.is_whole_disk else self.disk.partitions[self.label]

    @property
    def location(self) -> str:
        assert self.disk
        return self.disk.path if self.is_whole_disk else self.disk.partition_path(self.label)

    @property
    def uuid(self) -> str:
        return _uuid_of(f"{self.disk.serial} {self.disk.wipes} {self.label}") if self.disk else ""


@functools.cache
def _uuid_of(name: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, name))


def data_disk(serial: str) -> Disk:
    return Disk("nvme0n1", 1_000_204_886_016, "LAB NVMe 1TB", f"NV{serial}", "nvme")


class Storage:
    """All the disks of one machine."""

    def __init__(self, serial: str) -> None:
        self.system: Disk | None = None
        # It stands for the board's UUID and TPM, to which every kind of key but a static one is tied.
        self.board = serial
        # What workloads have written to EPHEMERAL, by path.
        self.files: dict[str, bytes] = {}
        # Talos finds a volume once in a boot, so a new selector moves none before the next.
        self.whole_disks: dict[str, Disk] = {}
        self._renew_state()
        self.disks = [
            Disk("loop0", 75_005_952, readonly=True),
            data_disk(serial),
            Disk("sda", 240_057_409_536, "LAB SSD 240GB", f"SA{serial}", "sata"),
            Disk("sdb", 15_376_318_464, "LAB Flash Drive", f"US{serial}", "usb"),
        ]

    def _renew_state(self) -> None:
        """Talos makes both anew when it does not find them on STATE."""
        self.node_id, self.salt = chance.token_hex(22), chance.token_hex(32)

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
        disk.clear()
        disk.partitions = dict(FIXED_PARTITIONS)
        self.system = disk

    def wipe_system_disk(self) -> None:
        if self.system:
            self.system.clear()
        self.system = None
        self.files.clear()
        self._renew_state()

    def pull(self, disk: Disk) -> None:
        """Linux names disks in the order in which it finds them, so the first data disk gets the free name."""
        self.disks.remove(disk)
        if heir := next((each for each in self.disks if each.partitions or each.signature), None):
            heir.name = disk.name

    @property
    def osds(self) -> list[str]:
        prepared = ((disk, label) for disk in self.disks for label in disk.signatures)
        return [Volume(label, "", disk).uuid for disk, label in prepared if disk.signatures[label] == "bluestore"]

    def wipe_partition(self, label: str) -> None:
        if label == "STATE":
            self._renew_state()
        if label == "EPHEMERAL":
            self.files.clear()
        for disk in self.disks:
            if label not in FIXED_PARTITIONS:
                for table in (disk.partitions, disk.signatures, disk.key_slots):
                    table.pop(label, None)
                if disk.discards:
                    disk.label_copies.discard(label)

    def prepare_osd(self, label: str) -> bool:
        """ceph-volume takes a partition with any copy of a label for another cluster's OSD."""
        disk = next((each for each in self.disks if label in each.partitions), None)
        if not disk or label in disk.signatures or label in disk.label_copies:
            return False
        disk.signatures[label] = "bluestore"
        disk.label_copies.add(label)
        return True

    def provision(self, config: Config, stale: Mapping[str, Volume]) -> list[Volume]:
        """Make the partitions that the config asks for and that do not exist yet."""
        assert self.system
        limit = next((d for d in config.of_kind("VolumeConfig") if d["name"] == "EPHEMERAL"), {})
        wanted = parse_size(dig(limit, "provisioning.maxSize", "100%"), self.system.free)
        self.system.partitions.setdefault("EPHEMERAL", min(wanted, self.system.free))
        user = [d for d in config.of_kind("UserVolumeConfig", "RawVolumeConfig") if d.get("volumeType") != "directory"]
        volumes = (
            stale.get(f"u-{each['name']}") or self._unlock(self._provision_user_volume(each), each) for each in user
        )
        return [Volume("EPHEMERAL", "/var", self.system), *volumes]

    def _unlock(self, volume: Volume, document: Mapping[str, Any]) -> Volume:
        keys = dig(document, "encryption.keys", [])
        if not volume.disk:
            return volume
        if not volume.is_whole_disk and document["kind"] == "UserVolumeConfig":
            found = volume.disk.signatures.setdefault(volume.label, "luks" if keys else "xfs")
            if keys and found != "luks":
                return Volume(volume.label, volume.target, error=f"block dev type mismatch: {found} != luks")
            if not keys and found == "luks":
                return Volume(volume.label, volume.target, error="filesystem type mismatch: luks != xfs")
        if not keys:
            return volume
        if volume.is_whole_disk:
            volume.disk.signature = "luks"
        else:
            volume.disk.signatures[volume.label] = "luks"
        at_hand = {
            (dig(key, "static.passphrase", self.board), self.salt if key.get("lockToState") else "") for key in keys
        }
        if at_hand.isdisjoint(volume.disk.key_slots.get(volume.label, at_hand)):
            return Volume(volume.label, volume.target, error="error opening encrypted volume: no key opens it")
        # Once it is open, Talos enrols the config's keys and drops the others.
        volume.disk.key_slots[volume.label] = at_hand
        return volume

    def _take_whole_disk(self, label: str, target: str, matched: list[Disk]) -> Volume:
        """Nothing on the disk names the volume. Talos formats a blank disk, and mounts one that has the filesystem."""
        if label not in self.whole_disks:
            if len(matched) != 1:
                many = "multiple disks matched locator for disk volume"
                return Volume(label, target, error=many if matched else "no disks matched selector for volume")
            found = "gpt" if matched[0].partitions and not matched[0].has_mbr else matched[0].signature
            if found not in ("", "xfs", "luks"):
                return Volume(label, target, error=f"filesystem type mismatch: {found} != xfs")
            if not found:
                matched[0].clear()
                matched[0].signature = "xfs"
            self.whole_disks[label] = matched[0]
        return Volume(label, target, self.whole_disks[label], is_whole_disk=True)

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
        if document.get("volumeType") == "disk":
            return self._take_whole_disk(label, target, matched)
        for disk in (disk for disk in matched if not disk.signature):
            if disk.free >= max(MIB, parse_size(dig(document, "provisioning.minSize", 0), disk.size)):
                largest = parse_size(dig(document, "provisioning.maxSize", "100%"), disk.size)
                disk.partitions[label] = min(disk.free, largest)
                return Volume(label, target, disk)
        reason = f"no disks matched for volume ({len(matched)} matched selector): not enough space"
        return Volume(label, target, error=reason if matched else "no disks matched selector for volume")
