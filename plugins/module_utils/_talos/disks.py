"""Which disk an install would erase, judged the way Talos picks it."""

import operator
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from .._base.errors import Problem

SIZE = re.compile(r"\s*(>=|<=|==|>|<)?\s*([0-9]+(?:\.[0-9]+)?)\s*(?:([kmgtp])(i?))?b?\s*", re.IGNORECASE)
COMPARISONS = {">=": operator.ge, "<=": operator.le, "==": operator.eq, ">": operator.gt, "<": operator.lt}
# Talos's prefixes for the partitions of user and raw volumes.
DATA_PARTITIONS = ("u-", "r-")
# What a user volume that takes a whole disk is formatted as.
DATA_FORMATS = ("xfs", "ext4", "extfs", "btrfs", "luks")


@dataclass(frozen=True)
class Disk:
    dev_path: str
    size: int = 0
    pretty_size: str = ""
    model: str = ""
    serial: str = ""
    modalias: str = ""
    uuid: str = ""
    wwid: str = ""
    bus_path: str = ""
    transport: str = ""
    rotational: bool = False
    readonly: bool = False
    cdrom: bool = False
    symlinks: Sequence[str] = ()
    partition_labels: Sequence[str] = ()
    # What the whole disk is formatted as, such as `gpt` or `xfs`.
    content: str = ""

    @property
    def is_physical(self) -> bool:
        """A disk behind a RAID controller or a hypervisor's SCSI adapter has no transport."""
        return not (self.readonly or self.cdrom or self.bus_path.startswith("/virtual") or self.transport == "iscsi")

    @property
    def is_blank(self) -> bool:
        return not self.partition_labels and self.content in ("", "gpt")

    def __str__(self) -> str:
        details = [self.pretty_size, self.transport, f"model {self.model or '?'}", f"serial {self.serial or '?'}"]
        return f"{self.dev_path} ({', '.join(filter(None, details))})"


class DiskSelector(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    size: str | None = None
    model: str | None = None
    serial: str | None = None
    modalias: str | None = None
    uuid: str | None = None
    wwid: str | None = None
    bus_path: str | None = Field(default=None, alias="busPath")
    type: Literal["ssd", "hdd", "nvme", "sd"] | None = None

    @field_validator("size")
    @classmethod
    def _is_a_size(cls, size: str) -> str:
        if not SIZE.fullmatch(size):
            raise ValueError(f"{size!r} is not a size such as '>= 500GB'")
        return size

    @model_validator(mode="after")
    def _selects(self) -> Self:
        if not self.as_written():
            raise ValueError("an empty selector would match any disk")
        return self

    def as_written(self) -> dict[str, str]:
        return self.model_dump(by_alias=True, exclude_none=True)

    @property
    def patterns(self) -> dict[str, str]:
        return self.model_dump(exclude={"size", "type"}, exclude_none=True)

    @property
    def size_condition(self) -> tuple[str, int] | None:
        match = SIZE.fullmatch(self.size or "")
        if not match:
            return None
        comparison, number, prefix, binary = match.groups(default="")
        unit = (1024 if binary else 1000) ** ("kmgtp".index(prefix.lower()) + 1 if prefix else 0)
        return comparison or "==", int(float(number) * unit)

    def matches(self, disk: Disk) -> bool:
        is_type = {
            None: True,
            "nvme": disk.transport == "nvme",
            "sd": disk.transport == "mmc",
            "hdd": disk.rotational,
            "ssd": not disk.rotational,
        }
        size = self.size_condition
        return (
            bool(disk.transport)
            and is_type[self.type]
            and (size is None or COMPARISONS[size[0]](disk.size, size[1]))
            # Only `*` is special in Talos's patterns.
            and all(
                fnmatchcase(getattr(disk, field), re.sub(r"([?\[])", r"[\1]", pattern))
                for field, pattern in self.patterns.items()
            )
        )


def _matching(wanted: str | DiskSelector, disks: Sequence[Disk]) -> tuple[str, list[Disk]]:
    if isinstance(wanted, str):
        return wanted, [disk for disk in disks if wanted in (disk.dev_path, *disk.symlinks)]
    return str(wanted.as_written()), [disk for disk in disks if wanted.matches(disk)]


def kept_disk_problems(wanted: str | DiskSelector, disks: Sequence[Disk], kept: str) -> Iterator[Problem]:
    name, found = _matching(wanted, disks)
    if kept not in (disk.dev_path for disk in found):
        cause = f"the machine has Talos on {kept}, so it would install nothing on {name}"
        remedy = f"Name {kept}, or erase that disk first. With install_disk in talos_allow it runs from {kept}."
        yield Problem("talos_install_disk", cause, remedy)


def install_disk_problems(wanted: str | DiskSelector, disks: Sequence[Disk], overridden: bool) -> Iterator[Problem]:
    usable = [disk for disk in disks if not disk.readonly and not disk.cdrom]
    name, found = _matching(wanted, usable)
    listing = f"The disks are: {'; '.join(map(str, usable)) or 'none'}."
    if not found:
        yield Problem("talos_install_disk", f"{name} matches no disk", listing)
    if overridden:
        return
    remedy = f"{listing} Name another, or add install_disk to talos_allow."
    if len(found) > 1:
        yield Problem("talos_install_disk", f"{name} matches {len(found)} disks", remedy)
    for disk in found:
        if disk.transport == "usb":
            yield Problem("talos_install_disk", f"{disk.dev_path} is a USB disk, perhaps the boot stick", remedy)
        if disk.content in DATA_FORMATS:
            yield Problem("talos_install_disk", f"{disk.dev_path} is one {disk.content} volume, with data", remedy)
        if volumes := [label for label in disk.partition_labels if label.startswith(DATA_PARTITIONS)]:
            yield Problem("talos_install_disk", f"{disk.dev_path} holds the user volume {', '.join(volumes)}", remedy)
