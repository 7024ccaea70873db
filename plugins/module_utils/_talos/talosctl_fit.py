"""Which talosctl can do what with which node. The manual prints this table."""

from dataclasses import dataclass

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
PRINTS_SECRETS = Minor(1, 12)


@dataclass(frozen=True)
class Need:
    """What a job asks of talosctl."""

    job: str
    # The best client for it, which is downloaded if none at hand will do.
    release: Version
    oldest: Version | None = None
    newest: Minor | None = None
    # Plain calls also work with the first releases of a minor version, which are not supported.
    takes_unsupported: bool = False

    def is_met_by(self, client: Version) -> bool:
        if client.series < min(RELEASES):
            return False
        if self.oldest and client < self.oldest:
            return False
        if self.newest and client.series > self.newest:
            return False
        return self.takes_unsupported or is_supported(client)

    def rank(self, client: Version) -> tuple[bool, bool, bool, int, Version]:
        """The highest is the release itself. Then come its minor version, the nearest newer and the nearest older."""
        distance = abs(client.minor - self.release.minor)
        return is_supported(client), client == self.release, client.series >= self.release.series, -distance, client

    def __str__(self) -> str:
        if self.oldest and self.newest:
            return f"{self.job} needs talosctl {self.oldest} or a later {self.newest}"
        if self.oldest:
            return f"{self.job} needs talosctl {_first_supported(self.oldest.series)} or later"
        if self.newest:
            return f"{self.job} needs talosctl {self.newest} or older"
        return f"{self.job} needs a supported talosctl, {min(RELEASES)} or later"


def to_call(talos: Version | None) -> Need:
    return Need("the collection", release_for(talos or max(RELEASES)), takes_unsupported=True)


def to_generate_secrets(talos: Version | None) -> Need:
    """An older talosctl would not print the keys, but write them to a file named `-`."""
    release = to_call(talos).release
    if release.series < PRINTS_SECRETS:
        release = RELEASES[PRINTS_SECRETS]
    return Need("generating secrets", release, oldest=_start_of(PRINTS_SECRETS), takes_unsupported=True)


def to_read_older_in_maintenance(talos: Version | None) -> Need:
    """`talos` is the version that the machine is going to get, if that is known."""
    newest = max(row.first.series for row in CLIENTS if row.reads_older_in_maintenance)
    release = release_for(talos if talos and talos.series <= newest else newest)
    return Need("reading an older Talos in maintenance mode", release, newest=newest, takes_unsupported=True)


def to_read_configs(talos: Version) -> Need:
    return Need("reading a config", release_for(talos))


def to_render(contract: Minor, talos: Version) -> Need:
    """An older talosctl would silently write its own contract."""
    return Need(f"rendering contract {contract}", release_for(talos), oldest=_start_of(contract))


def to_judge(talos: Version) -> Need:
    """Even a patch release may add a key."""
    release = release_for(talos)
    return Need(f"checking a config for Talos {talos}", release, oldest=release, newest=release.series)


def to_install(target: Version) -> Need:
    return Need(f"installing Talos {target}", release_for(target), oldest=_start_of(target.series))


def release_for(talos: Version | Minor) -> Version:
    """Return the release of talosctl to download for this version of Talos."""
    if isinstance(talos, Minor):
        return RELEASES.get(max(talos, min(RELEASES)), Version(talos.major, talos.minor, 0))
    return talos if is_supported(talos) else RELEASES[talos.series]


def is_supported(client: Version) -> bool:
    """The first releases of a minor version may lack flags that its row relies on."""
    return not any(client.series == row.first.series and client < row.first for row in CLIENTS)


def upgrade_method(client: Version, node: Version) -> UpgradeMethod | None:
    row = max((row for row in CLIENTS if row.first <= client), key=lambda row: row.first)
    return row.upgrades_newer if node.series >= LIFECYCLE_API else row.upgrades_older


def _start_of(series: Minor) -> Version:
    """Return a version that comes before every pre-release of the minor version."""
    return Version(series.major, series.minor, 0, "0")


def _first_supported(series: Minor) -> Version | Minor:
    return next((row.first for row in CLIENTS if row.first.series == series and not row.first.prerelease), series)
