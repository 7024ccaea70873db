"""Which talosctl can do what with which node. The manual prints this table."""

from collections.abc import Iterator
from dataclasses import dataclass

from .._base.errors import Problem
from .._base.versions import LIFECYCLE_API, Minor, Version


@dataclass(frozen=True)
class UpgradeMethod:
    """How to call `talosctl upgrade` so that it neither drains nor waits: the collection does both."""

    flags: tuple[str, ...]
    # Otherwise the call only installs, and the reboot is ours to ask for.
    reboots: bool
    # Gets past the node's own refusal to take one of two etcd members down.
    downtime_flags: tuple[str, ...] = ()


PLAIN = UpgradeMethod(("--wait=false",), reboots=True, downtime_flags=("--force",))
LEGACY = UpgradeMethod(("--legacy", "--drain=false", "--wait=false"), reboots=True, downtime_flags=("--force",))
INSTALL_ONLY = UpgradeMethod(("--no-reboot", "--drain=false"), reboots=False)


@dataclass(frozen=True)
class Clients:
    """The releases of talosctl from `first` until the next row's. Older nodes are those without the lifecycle API."""

    name: str
    first: Version
    upgrades_older: UpgradeMethod
    upgrades_newer: UpgradeMethod | None
    # Some ask for the version first, which an older node does not tell in maintenance mode.
    reads_older_in_maintenance: bool


CLIENTS = (
    Clients("up to 1.12", Version(0, 0, 0), PLAIN, None, reads_older_in_maintenance=True),
    Clients("1.13.7 and later", Version(1, 13, 7), LEGACY, INSTALL_ONLY, reads_older_in_maintenance=True),
    Clients("1.14", Version(1, 14, 0, "beta.0"), LEGACY, INSTALL_ONLY, reads_older_in_maintenance=False),
)
# What is downloaded for a minor version if no node names a release, or if that release's talosctl is not supported.
RELEASES = {
    release.series: release for release in map(Version.parse, ("1.10.9", "1.11.6", "1.12.6", "1.13.9", "1.14.0"))
}


def release_for(talos: Version | Minor) -> Version:
    """Return the release of talosctl to download for this version of Talos."""
    if isinstance(talos, Minor):
        return RELEASES.get(max(talos, min(RELEASES)), Version(talos.major, talos.minor, 0))
    return RELEASES[talos.series] if any(client_problems(talos)) else talos


def client_problems(client: Version) -> Iterator[Problem]:
    """The first releases of a minor version may lack flags that its row relies on."""
    for row in CLIENTS:
        if client.series == row.first.series and client < row.first:
            yield Problem("talosctl", f"{client} is not supported", _install(client.series))


def upgrade_method(client: Version, node: Version) -> UpgradeMethod | None:
    row = max((row for row in CLIENTS if row.first <= client), key=lambda row: row.first)
    return row.upgrades_newer if node.series >= LIFECYCLE_API else row.upgrades_older


def upgrade_problems(client: Version, node: Version, target: Version) -> Iterator[Problem]:
    if client.series < target.series:
        yield Problem("talosctl", f"{client} is too old to install Talos {target}", _install(target.series))
    elif upgrade_method(client, node) is None:
        cause = f"{client} cannot install on a node with Talos {node} and leave the reboot to us"
        yield Problem("talosctl", cause, _install(client.series))


def pipe_problems(client: Version, node: Version) -> Iterator[Problem]:
    """Check a pull or an upgrade on a system that can hand talosctl its config only once."""
    if client.series == LIFECYCLE_API or node.series < LIFECYCLE_API < client.series:
        cause = f"{client} opens its config twice for a node with Talos {node}, which needs Linux"
        yield Problem("talosctl", cause, "Run this playbook on Linux, in a container if need be.")


def maintenance_remedy() -> str:
    """Return the remedy for a machine in maintenance mode that did not report its version."""
    reader = [row for row in CLIENTS if row.reads_older_in_maintenance][-1].first
    return f"Boot it from an image of Talos {LIFECYCLE_API} or later, or install talosctl {reader.series} for this run."


def _install(series: Minor) -> str:
    first = next((row.first for row in CLIENTS if row.first.series == series and row.upgrades_newer), None)
    return f"Install talosctl {first if first and not first.prerelease else series} or later."
