"""The images that Talos pulls although no machine config names them, from `pkg/images` at each of Talos's tags."""

from collections.abc import Iterable
from typing import Literal

from .._base.versions import Version
from .image import repository_of

Part = Literal["etcd", "coredns", "pause", "flannel", "kube-network-policies"]
OLD_ETCD, ETCD = "gcr.io/etcd-development/etcd", "registry.k8s.io/etcd"
COREDNS, PAUSE = "registry.k8s.io/coredns/coredns", "registry.k8s.io/pause"
FLANNEL, POLICIES = "ghcr.io/siderolabs/flannel", "registry.k8s.io/networking/kube-network-policies"
PARTS: tuple[Part, ...] = ("etcd", "coredns", "pause", "flannel", "kube-network-policies")

# Each release that changed one of the tags, in the order of PARTS.
TAGS = {
    Version.parse(talos): tags
    for talos, *tags in (
        ("1.10.0", "v3.5.21", "v1.12.1", "3.10", "v0.26.7"),
        ("1.10.9", "v3.5.26", "v1.12.1", "3.10", "v0.26.7"),
        ("1.11.0", "v3.6.4", "v1.12.2", "3.10", "v0.27.2"),
        ("1.11.1", "v3.6.4", "v1.12.3", "3.10", "v0.27.2"),
        ("1.11.3", "v3.6.5", "v1.12.4", "3.10", "v0.27.4"),
        ("1.12.0", "v3.6.7", "v1.13.2", "3.10", "v0.27.4"),
        ("1.12.5", "v3.6.8", "v1.13.2", "3.10", "v0.27.4"),
        ("1.12.7", "v3.6.9", "v1.13.2", "3.10", "v0.27.4"),
        ("1.12.8", "v3.6.11", "v1.14.3", "3.10.1", "v0.27.4"),
        ("1.12.9", "v3.6.11", "v1.14.2", "3.10.1", "v0.27.4"),
        ("1.13.0", "v3.6.9", "v1.14.2", "3.10.1", "v0.28.4", "v1.0.0"),
        ("1.13.1", "v3.6.11", "v1.14.2", "3.10.1", "v0.28.4", "v1.0.0"),
        ("1.13.4", "v3.6.12", "v1.14.2", "3.10.1", "v0.28.5", "v1.0.0"),
        ("1.13.7", "v3.6.12", "v1.14.4", "3.10.1", "0.28.7", "v1.1.0"),
        ("1.13.8", "v3.6.12", "v1.14.6", "3.10.1", "0.28.8", "v1.1.0"),
        ("1.14.0-rc.1", "3.7.1", "v1.14.6", "3.10.2", "0.28.9", "v1.1.1"),
    )
}
# The last release of each minor version that was compared with the table.
LAST_KNOWN = {
    each.series: each for each in map(Version.parse, ("1.10.9", "1.11.6", "1.12.11", "1.13.9", "1.14.0-rc.1"))
}


def nearest_known(talos: Version) -> Version:
    """Return the release itself if the table covers it, or else the one whose images are likeliest to be its own."""
    if talos.series not in LAST_KNOWN:
        return max(TAGS) if talos > max(TAGS) else min(TAGS)
    first = min(each for each in TAGS if each.series == talos.series)
    return min(max(talos, first), LAST_KNOWN[talos.series])


def default_images(talos: Version) -> dict[Part, str]:
    """`talos` must be a release that the table covers."""
    repositories = (ETCD if talos >= Version(1, 12, 0) else OLD_ETCD, COREDNS, PAUSE, FLANNEL, POLICIES)
    tags = TAGS[max(each for each in TAGS if each <= talos)]
    return {part: f"{repository}:{tag}" for part, repository, tag in zip(PARTS, repositories, tags, strict=False)}


def by_part(references: Iterable[str]) -> dict[Part, str]:
    """Pick the same images from what `talosctl image k8s-bundle` prints."""
    named = {repository_of(each).rpartition("/")[2]: each for each in references}
    return {part: named[part] for part in PARTS if part in named}
