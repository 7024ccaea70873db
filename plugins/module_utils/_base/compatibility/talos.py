"""Each minor version of Talos: what it installs over, what it runs, and its releases."""

from dataclasses import dataclass

from ..versions import Minor, Version

RULES = "https://github.com/siderolabs/talos/tree/{tag}/pkg/machinery/compatibility"


@dataclass(frozen=True)
class TalosSeries:
    oldest_kubernetes: Minor
    newest_kubernetes: Minor
    upgrades_from: Minor
    etcd: Minor
    last_release: Version
    source: str


TALOS_SERIES = {
    Minor(1, 10): TalosSeries(
        oldest_kubernetes=Minor(1, 28),
        newest_kubernetes=Minor(1, 33),
        upgrades_from=Minor(1, 8),
        etcd=Minor(3, 5),
        last_release=Version(1, 10, 9),
        source=RULES.format(tag="v1.10.9"),
    ),
    Minor(1, 11): TalosSeries(
        oldest_kubernetes=Minor(1, 29),
        newest_kubernetes=Minor(1, 34),
        upgrades_from=Minor(1, 9),
        etcd=Minor(3, 6),
        last_release=Version(1, 11, 6),
        source=RULES.format(tag="v1.11.6"),
    ),
    Minor(1, 12): TalosSeries(
        oldest_kubernetes=Minor(1, 30),
        newest_kubernetes=Minor(1, 35),
        upgrades_from=Minor(1, 10),
        etcd=Minor(3, 6),
        last_release=Version(1, 12, 11),
        source=RULES.format(tag="v1.12.11"),
    ),
    Minor(1, 13): TalosSeries(
        oldest_kubernetes=Minor(1, 31),
        newest_kubernetes=Minor(1, 36),
        upgrades_from=Minor(1, 11),
        etcd=Minor(3, 6),
        last_release=Version(1, 13, 9),
        source=RULES.format(tag="v1.13.9"),
    ),
    Minor(1, 14): TalosSeries(
        oldest_kubernetes=Minor(1, 32),
        newest_kubernetes=Minor(1, 37),
        upgrades_from=Minor(1, 12),
        etcd=Minor(3, 7),
        last_release=Version(1, 14, 0),
        source=RULES.format(tag="v1.14.0-rc.1"),
    ),
}
NEWEST_TALOS = max(TALOS_SERIES)

# The releases that Sidero Labs has taken back, each with its source. The Image Factory may know of more.
WITHDRAWN = {Version(1, 13, 1): "https://github.com/siderolabs/talos/issues/13312"}


def installs_over(talos: Minor) -> Minor:
    """Return the oldest Talos that this one can be installed over. Beyond the table, it is two minor versions back."""
    if talos in TALOS_SERIES:
        return TALOS_SERIES[talos].upgrades_from
    return _ahead(TALOS_SERIES[NEWEST_TALOS].upgrades_from, talos)


def supported_kubernetes(talos: Minor) -> tuple[Minor, Minor | None]:
    """Return the oldest and the newest Kubernetes. Beyond the table, the newest is unknown.

    Every Talos so far has dropped one more version of Kubernetes, so a later one is taken to do the same.
    """
    if talos in TALOS_SERIES:
        return TALOS_SERIES[talos].oldest_kubernetes, TALOS_SERIES[talos].newest_kubernetes
    return _ahead(TALOS_SERIES[NEWEST_TALOS].oldest_kubernetes, talos), None


def _ahead(of_newest: Minor, talos: Minor) -> Minor:
    if talos.major != NEWEST_TALOS.major:
        return of_newest
    return Minor(of_newest.major, of_newest.minor + talos.minor - NEWEST_TALOS.minor)
