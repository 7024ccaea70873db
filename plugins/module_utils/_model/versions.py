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
    # With it, talosctl installs, drains and reboots in steps of its own, and nothing checks etcd.
    has_lifecycle_api: bool


TALOS_SERIES = {
    Minor(1, 10): TalosSeries(Minor(1, 28), Minor(1, 33), upgrades_from=Minor(1, 8), has_lifecycle_api=False),
    Minor(1, 11): TalosSeries(Minor(1, 29), Minor(1, 34), upgrades_from=Minor(1, 9), has_lifecycle_api=False),
    Minor(1, 12): TalosSeries(Minor(1, 30), Minor(1, 35), upgrades_from=Minor(1, 10), has_lifecycle_api=False),
    Minor(1, 13): TalosSeries(Minor(1, 31), Minor(1, 36), upgrades_from=Minor(1, 11), has_lifecycle_api=True),
    Minor(1, 14): TalosSeries(Minor(1, 32), Minor(1, 37), upgrades_from=Minor(1, 12), has_lifecycle_api=True),
}

# The cluster record is guarded by a ValidatingAdmissionPolicy, which is stable from this version.
OLDEST_KUBERNETES = Minor(1, 30)

# The first contracts that keep the hostname, and Kubernetes's settings, in documents of their own.
HOSTNAME_DOCUMENT_CONTRACT = Minor(1, 12)
KUBERNETES_DOCUMENTS_CONTRACT = Minor(1, 14)


@dataclass(frozen=True)
class UpgradeMethod:
    """How to call `talosctl upgrade` so that it neither drains nor waits: the collection does both."""

    flags: tuple[str, ...]
    # Otherwise the call only installs, and the reboot is ours to ask for.
    reboots: bool
    # Gets past the node's own refusal to take one of two etcd members down.
    downtime_flags: tuple[str, ...] = ()


# By whether the client, and the node, have the lifecycle API.
UPGRADE_METHODS = {
    (False, False): UpgradeMethod(("--wait=false",), reboots=True, downtime_flags=("--force",)),
    (True, False): UpgradeMethod(
        ("--legacy", "--drain=false", "--wait=false"), reboots=True, downtime_flags=("--force",)
    ),
    (True, True): UpgradeMethod(("--no-reboot", "--drain=false"), reboots=False),
}


def upgrade_method(client: Version, node: Version) -> UpgradeMethod:
    """For a client that is at least as new as the node's series."""
    first = min(minor for minor, series in TALOS_SERIES.items() if series.has_lifecycle_api)
    return UPGRADE_METHODS[client.series >= first, node.series >= first]


def pairing_problems(talos: Version, kubernetes: Version) -> Iterator[Problem]:
    series = TALOS_SERIES.get(talos.series)
    if series is None:
        yield Problem(
            "talos_version",
            f"Talos {talos} is unknown to this release of the collection",
            f"Use {min(TALOS_SERIES)} to {max(TALOS_SERIES)}.",
        )
    elif not series.oldest_kubernetes <= kubernetes.series <= series.newest_kubernetes:
        yield Problem(
            "talos_kubernetes_version",
            f"Talos {talos} does not support Kubernetes {kubernetes}",
            f"It supports {series.oldest_kubernetes} to {series.newest_kubernetes}.",
        )
