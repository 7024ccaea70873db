"""A machine's disks, what they hold, and the selector by which Talos picks one for an install."""

import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal, Self

from pydantic import BaseModel, Field, field_validator, model_validator

SIZE = re.compile(r"\s*(>=|<=|==|>|<)?\s*([0-9]+(?:\.[0-9]+)?)\s*(?:([kmgtp])(i?))?b?\s*", re.IGNORECASE)
COMPARISONS = {">=": operator.ge, "<=": operator.le, "==": operator.eq, ">": operator.gt, "<": operator.lt}
# Talos's prefixes for the partitions of user and raw volumes.
DATA_PARTITIONS = ("u-", "r-")
# The GPT types of an EFI system partition, a BIOS boot partition and an extended boot loader partition.
BOOT_PARTITION_TYPES = (
    "c12a7328-f81f-11d2-ba4b-00a0c93ec93b",
    "21686148-6449-6e6f-744e-656564454649",
    "bc13c2ff-59e6-4262-a352-b275fd6f7172",
)
CEPH_SIGNATURE = "bluestore"


@dataclass(frozen=True)
class Partition:
    label: str = ""
    # Its signature, such as `xfs` or `lvm2-pv`. It is empty where Talos knows none.
    content: str = ""
    type: str = ""

    @property
    def is_data_volume(self) -> bool:
        """A data volume is a partition that no operating system creates for itself."""
        return self.label.startswith(DATA_PARTITIONS) or self.content == CEPH_SIGNATURE

    def __str__(self) -> str:
        if self.label.startswith(DATA_PARTITIONS):
            return f"the user volume {self.label}"
        name = f"the partition {self.label}" if self.label else "a partition"
        return f"{name} ({self.content or 'unknown content'})"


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
    partitions: Sequence[Partition] = ()
    # What the whole disk is formatted as, such as `gpt` or `xfs`.
    content: str = ""

    @property
    def is_physical(self) -> bool:
        """A disk behind a RAID controller or a hypervisor's SCSI adapter has no transport."""
        return not (self.readonly or self.cdrom or self.bus_path.startswith("/virtual") or self.transport == "iscsi")

    @property
    def partition_labels(self) -> list[str]:
        return [partition.label for partition in self.partitions]

    @property
    def is_blank(self) -> bool:
        return not self.partitions and self.content in ("", "gpt")

    @property
    def has_operating_system(self) -> bool:
        return any(partition.type.lower() in BOOT_PARTITION_TYPES for partition in self.partitions)

    @property
    def holds_data(self) -> bool:
        """Any signature or partition counts, unless it is part of an operating system."""
        if self.has_operating_system:
            return any(partition.is_data_volume for partition in self.partitions)
        return not self.is_blank

    @property
    def summary(self) -> str:
        """Describe what the disk holds."""
        if self.is_blank:
            return "nothing"
        if not self.partitions:
            return f"one {self.content} volume"
        partitions = ", ".join(map(str, self.partitions))
        return f"an operating system: {partitions}" if self.has_operating_system else partitions

    def __str__(self) -> str:
        details = [self.pretty_size, self.transport, f"model {self.model or '?'}", f"serial {self.serial or '?'}"]
        return f"{self.dev_path} ({', '.join(filter(None, details))})"


class DiskSelector(BaseModel, extra="forbid", frozen=True):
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
