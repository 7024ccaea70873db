"""Which etcd a config runs, and the flags that this version no longer takes."""

import re
from collections.abc import Iterator

from .._base.compatibility.etcd import NO_EXPERIMENTAL_FLAGS, REMOVED_FLAGS, SHIPPED, WITHOUT_EXPERIMENTAL_FLAGS
from .._base.errors import Problem
from .._base.versions import Minor, Version
from .._base.yaml_text import dig
from .._talos.machine_config import MAIN, MachineConfig
from .paths import Path

SECTION = (MAIN, "cluster", "etcd")
# Some registries' tags have no "v".
IMAGE_VERSION = re.compile(r":v?(\d+)\.(\d+)\.(\d+)[^/]*$")


def pinned_image(config: MachineConfig) -> str:
    return str(dig(config.documents, *SECTION, "image", default=""))


def pinned_version(config: MachineConfig) -> Version | None:
    tag = IMAGE_VERSION.search(pinned_image(config))
    return Version(int(tag[1]), int(tag[2]), int(tag[3])) if tag else None


def etcd_version(config: MachineConfig, talos: Version) -> Version | None:
    """Return the etcd that this Talos starts with the config, or None if neither the image nor our table tells.

    A Talos beyond the table gets the newest etcd in it, since it ships no older one.
    """
    if pinned_image(config):
        return pinned_version(config)
    if talos.series > max(SHIPPED).series:
        return SHIPPED[max(SHIPPED)]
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
