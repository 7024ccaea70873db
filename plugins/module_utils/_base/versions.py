"""Versions, and the one table of what depends on the Talos version."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import total_ordering

from .errors import Problem

RELEASE = re.compile(r"v?(\d+)\.(\d+)\.(\d+)(?:-([0-9a-z.-]+))?(?:\+[0-9a-z.-]+)?", re.IGNORECASE)


@dataclass(frozen=True, order=True)
class Minor:
    major: int
    minor: int

    def __str__(self) -> str:
        return f"v{self.major}.{self.minor}"


@total_ordering
@dataclass(frozen=True)
class Version:
    major: int
    minor: int
    patch: int
    prerelease: str = ""

    @classmethod
    def parse(cls, text: str) -> "Version":
        match = RELEASE.fullmatch(text.strip())
        if not match:
            raise ValueError(f"{text!r} is not a version with three parts, such as 1.2.3")
        return cls(int(match[1]), int(match[2]), int(match[3]), (match[4] or "").lower())

    @property
    def series(self) -> Minor:
        return Minor(self.major, self.minor)

    @property
    def bare(self) -> str:
        return f"{self.major}.{self.minor}.{self.patch}" + (f"-{self.prerelease}" if self.prerelease else "")

    def __str__(self) -> str:
        return f"v{self.bare}"

    def __lt__(self, other: "Version") -> bool:
        return self._precedence() < other._precedence()

    def _precedence(self) -> tuple[int, int, int, bool, list[str]]:
        parts = [part.zfill(9) if part.isdigit() else part for part in self.prerelease.split(".")]
        return self.major, self.minor, self.patch, not self.prerelease, parts


@dataclass(frozen=True)
class TalosSeries:
    oldest_kubernetes: Minor
    newest_kubernetes: Minor
    upgrades_from: Minor
    etcd: Minor


TALOS_SERIES = {
    Minor(1, 10): TalosSeries(Minor(1, 28), Minor(1, 33), upgrades_from=Minor(1, 8), etcd=Minor(3, 5)),
    Minor(1, 11): TalosSeries(Minor(1, 29), Minor(1, 34), upgrades_from=Minor(1, 9), etcd=Minor(3, 6)),
    Minor(1, 12): TalosSeries(Minor(1, 30), Minor(1, 35), upgrades_from=Minor(1, 10), etcd=Minor(3, 6)),
    Minor(1, 13): TalosSeries(Minor(1, 31), Minor(1, 36), upgrades_from=Minor(1, 11), etcd=Minor(3, 6)),
    Minor(1, 14): TalosSeries(Minor(1, 32), Minor(1, 37), upgrades_from=Minor(1, 12), etcd=Minor(3, 7)),
}

# The cluster record is guarded by a ValidatingAdmissionPolicy, which is stable from this version.
OLDEST_KUBERNETES = Minor(1, 30)

# The first contracts that keep the hostname, and Kubernetes's settings, in documents of their own.
HOSTNAME_DOCUMENT_CONTRACT = Minor(1, 12)
KUBERNETES_DOCUMENTS_CONTRACT = Minor(1, 14)

# The first version that reads a volume's size in per cent.
RELATIVE_SIZES = Minor(1, 12)
# From here on, an upgrade is an install that checks no etcd, and maintenance mode tells its version.
LIFECYCLE_API = Minor(1, 13)
# From here on, Talos restarts containerd for new credentials and the kubelet for new taints.
RESTARTS_FOR_MORE = Minor(1, 14)


def pairing_problems(talos: Version, kubernetes: Version) -> Iterator[Problem]:
    series = TALOS_SERIES.get(talos.series)
    if series is None:
        cause = f"Talos {talos} is unknown to this release of the collection"
        yield Problem("talos_version", cause, f"Use {min(TALOS_SERIES)} to {max(TALOS_SERIES)}.")
    elif not series.oldest_kubernetes <= kubernetes.series <= series.newest_kubernetes:
        remedy = f"It supports {series.oldest_kubernetes} to {series.newest_kubernetes}."
        yield Problem("talos_kubernetes_version", f"Talos {talos} does not support Kubernetes {kubernetes}", remedy)
