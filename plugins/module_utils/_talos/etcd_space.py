"""How large an etcd member's database is, and how large it may become."""

import re
from dataclasses import dataclass

from .._base.yaml_text import dig
from .machine_config import MachineConfig

QUOTA_FLAG = "quota-backend-bytes"
DEFAULT_QUOTA = 2 * 1024**3
# etcd takes any negative quota for none.
NO_QUOTA = -1
UNITS = ("B", "kB", "MB", "GB", "TB")
# Pods may run an etcd too, but only Talos's own has its certificate in this folder.
ETCD_PROCESS = re.compile(r"/usr/local/bin/etcd (.*--cert-file=/system/secrets/etcd/.*)")


@dataclass(frozen=True)
class Space:
    """One member's database, in bytes. talosctl rounds sizes to two digits, so they may be off by 5%."""

    # The size of the file, which is what etcd compares with its quota.
    size: int
    # What a defragmentation would keep. It includes the revisions that have not been compacted yet.
    in_use: int
    # The quota with which the member was started, NO_QUOTA if it is turned off, or None if it cannot be read.
    quota: int | None

    @property
    def limit(self) -> int | None:
        """Return the quota, if there is one and it is known."""
        return None if self.quota == NO_QUOTA else self.quota

    def __str__(self) -> str:
        if self.limit:
            quota = f"{self.size / self.limit:.0%} of its quota of {size_text(self.limit)}"
        else:
            quota = "no quota" if self.quota == NO_QUOTA else "quota unknown"
        return f"{size_text(self.size)} with {size_text(self.in_use)} in use, {quota}"


def parse_size(text: str) -> int:
    """Read a cell of `talosctl etcd status`, such as `21 MB` or `6.0 MB (29.08%)`."""
    number, unit, *_ = text.split()
    return round(float(number) * 1000.0 ** UNITS.index(unit))


def size_text(size: float) -> str:
    """Write a size as talosctl does, so that the two can be compared."""
    power = min(max(len(str(int(size))) - 1, 0) // 3, len(UNITS) - 1)
    value = size / 1000**power
    digits = 1 if power and round(value, 1) < 10 else 0
    return f"{value:.{digits}f} {UNITS[power]}"


def configured_quota(config: MachineConfig | None) -> int:
    """Return the quota that etcd would get at its next start. Of a list of values, the last one counts."""
    stated = dig(config and config.main, "cluster", "etcd", "extraArgs", QUOTA_FLAG)
    if isinstance(stated, list) and stated:
        stated = stated[-1]
    return _quota(str(stated))


def running_quota(processes: str) -> int | None:
    """Find the quota in the output of `talosctl processes`. Talos takes a new one live, but never restarts etcd."""
    if not (process := ETCD_PROCESS.search(processes)):
        return None
    stated = re.findall(rf"--{QUOTA_FLAG}=(\S+)", process[1])
    return _quota(stated[-1]) if stated else DEFAULT_QUOTA


def _quota(stated: str) -> int:
    try:
        quota = int(stated, 0)
    except ValueError:
        return DEFAULT_QUOTA
    return NO_QUOTA if quota < 0 else quota or DEFAULT_QUOTA
