"""Which etcd a config runs, what that version needs of the other members, and the flags that it no longer takes."""

import re
from collections.abc import Iterator

from .._base.errors import Problem
from .._base.versions import Minor, Version
from .._base.yaml_text import dig
from .._talos.machine_config import MAIN, MachineConfig
from .paths import Path

SECTION = (MAIN, "cluster", "etcd")
# Some registries' tags have no "v".
IMAGE_VERSION = re.compile(r":v?(\d+)\.(\d+)\.(\d+)[^/]*$")

# Each Talos release that changed its default etcd, from DefaultEtcdVersion at Talos's tags.
SHIPPED = {
    Version.parse(talos): Version.parse(etcd)
    for talos, etcd in (
        *(("1.10.0", "3.5.21"), ("1.10.9", "3.5.26")),
        *(("1.11.0", "3.6.4"), ("1.11.3", "3.6.5")),
        *(("1.12.0", "3.6.7"), ("1.12.5", "3.6.8"), ("1.12.7", "3.6.9"), ("1.12.8", "3.6.11")),
        *(("1.13.0", "3.6.9"), ("1.13.1", "3.6.11"), ("1.13.4", "3.6.12")),
        ("1.14.0", "3.7.1"),
    )
}
# What every member must run before the first one moves to a minor version, and the Talos releases to take for it.
# etcd now advises 3.5.32 before 3.6, but no Talos ships that. Talos 1.13.1 was withdrawn.
REQUIRED = {
    Minor(3, 6): (Version(3, 5, 26), (Version(1, 10, 9),)),
    Minor(3, 7): (Version(3, 6, 11), (Version(1, 12, 8), Version(1, 13, 2))),
}

NO_EXPERIMENTAL_FLAGS = Minor(3, 7)
REMOVED_FLAGS = {
    Minor(3, 6): """
        enable-v2 experimental-enable-v2v3 proxy proxy-dial-timeout proxy-failure-wait proxy-read-timeout
        proxy-refresh-interval proxy-write-timeout
    """.split(),
    Minor(3, 7): ["discovery", "discovery-proxy"],
}
# Talos passes experimental flags of its own to etcd before this version.
WITHOUT_EXPERIMENTAL_FLAGS = Minor(1, 14)


def pinned_image(config: MachineConfig) -> str:
    return str(dig(config.documents, *SECTION, "image", default=""))


def pinned_version(config: MachineConfig) -> Version | None:
    tag = IMAGE_VERSION.search(pinned_image(config))
    return Version(int(tag[1]), int(tag[2]), int(tag[3])) if tag else None


def etcd_version(config: MachineConfig, talos: Version) -> Version | None:
    """Return the etcd that this Talos starts with the config, or None if neither the image nor our table tells."""
    if pinned_image(config):
        return pinned_version(config)
    of_series = [release for release in SHIPPED if release.series == talos.series]
    if not of_series:
        return None
    return SHIPPED[max((release for release in of_series if release <= talos), default=of_series[0])]


def etcd_flag_problems(config: MachineConfig, talos: Minor) -> Iterator[tuple[Path, Problem]]:
    """Yield each flag with which etcd would exit, and the path at fault."""
    version = etcd_version(config, Version(talos.major, talos.minor, 0))
    if version is None:
        return
    etcd = version.series
    if etcd >= NO_EXPERIMENTAL_FLAGS and talos < WITHOUT_EXPERIMENTAL_FLAGS:
        cause = f"Talos {talos} passes experimental flags that etcd {etcd} no longer has, so etcd would not start"
        remedy = f"Upgrade to Talos {WITHOUT_EXPERIMENTAL_FLAGS} first."
        yield (*SECTION, "image"), Problem("cluster.etcd.image", cause, remedy)
    removed = [flag for since, flags in REMOVED_FLAGS.items() if etcd >= since for flag in flags]
    for flag in dig(config.documents, *SECTION, "extraArgs", default=()):
        if flag in removed:
            remedy = "Remove it."
        elif etcd >= NO_EXPERIMENTAL_FLAGS and str(flag).startswith("experimental-"):
            remedy = "Remove it, or use the flag that replaces it since etcd 3.6, which etcd's upgrade guide names."
        else:
            continue
        cause = f"etcd {etcd} no longer has this flag, and would not start"
        yield (*SECTION, "extraArgs", flag), Problem(flag, cause, remedy)
