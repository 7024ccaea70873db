"""Versions, and those from which Talos behaves differently. What fits what is in `compatibility`."""

import re
from dataclasses import dataclass
from functools import total_ordering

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


# The cluster record is guarded by a ValidatingAdmissionPolicy, which is stable from this version.
OLDEST_KUBERNETES = Minor(1, 30)

# The first contracts that keep the hostname, and Kubernetes's settings, in documents of their own.
HOSTNAME_DOCUMENT_CONTRACT = Minor(1, 12)
KUBERNETES_DOCUMENTS_CONTRACT = Minor(1, 14)

# From here on, a machine rejects a config with a Kubernetes that its Talos does not support.
CHECKS_KUBERNETES = Minor(1, 11)
# The first version that reads a volume's size in per cent.
RELATIVE_SIZES = Minor(1, 12)
# From here on, an upgrade is an install that checks no etcd, and maintenance mode tells its version.
LIFECYCLE_API = Minor(1, 13)
# From here on, Talos restarts containerd for new credentials and the kubelet for new taints.
RESTARTS_FOR_MORE = Minor(1, 14)
