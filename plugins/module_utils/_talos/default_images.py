"""The images that Talos pulls although no machine config names them."""

from collections.abc import Iterable
from typing import Literal

from .._base.compatibility.images import LAST_KNOWN, TAGS
from .._base.versions import Version
from .image import repository_of

Part = Literal["etcd", "coredns", "pause", "flannel", "kube-network-policies"]
OLD_ETCD, ETCD = "gcr.io/etcd-development/etcd", "registry.k8s.io/etcd"
COREDNS, PAUSE = "registry.k8s.io/coredns/coredns", "registry.k8s.io/pause"
FLANNEL, POLICIES = "ghcr.io/siderolabs/flannel", "registry.k8s.io/networking/kube-network-policies"
# In the order of their tags in the table.
PARTS: tuple[Part, ...] = ("etcd", "coredns", "pause", "flannel", "kube-network-policies")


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
