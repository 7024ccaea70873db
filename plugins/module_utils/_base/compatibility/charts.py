"""Each minor version of the charts that must keep step with Kubernetes. The keys are the systems' own names."""

from dataclasses import dataclass

from ..versions import Minor, Version

CILIUM_TESTS = "https://github.com/cilium/cilium/blob/{}/Documentation/network/kubernetes/requirements.rst"
LONGHORN_CHART = "https://github.com/longhorn/longhorn/blob/{}/chart/Chart.yaml"
ROOK_NEEDS = "https://github.com/rook/rook/blob/{}/Documentation/Getting-Started/Prerequisites/prerequisites.md"


@dataclass(frozen=True)
class ChartSeries:
    oldest_kubernetes: Minor
    # The newest that its makers test it with. None if they name no limit.
    newest_kubernetes: Minor | None
    # None if no release is known yet.
    last_release: Version | None
    source: str


CHART_SERIES = {
    "Cilium": {
        Minor(1, 18): ChartSeries(Minor(1, 30), Minor(1, 33), Version(1, 18, 12), CILIUM_TESTS.format("v1.18")),
        Minor(1, 19): ChartSeries(Minor(1, 31), Minor(1, 34), Version(1, 19, 6), CILIUM_TESTS.format("v1.19")),
        Minor(1, 20): ChartSeries(Minor(1, 33), Minor(1, 36), Version(1, 20, 0), CILIUM_TESTS.format("v1.20")),
    },
    "Longhorn": {
        Minor(1, 8): ChartSeries(Minor(1, 25), None, Version(1, 8, 2), LONGHORN_CHART.format("v1.8.2")),
        Minor(1, 9): ChartSeries(Minor(1, 25), None, Version(1, 9, 2), LONGHORN_CHART.format("v1.9.2")),
        Minor(1, 10): ChartSeries(Minor(1, 25), None, Version(1, 10, 2), LONGHORN_CHART.format("v1.10.2")),
        Minor(1, 11): ChartSeries(Minor(1, 25), None, Version(1, 11, 3), LONGHORN_CHART.format("v1.11.3")),
        Minor(1, 12): ChartSeries(Minor(1, 25), None, Version(1, 12, 1), LONGHORN_CHART.format("v1.12.1")),
        Minor(1, 13): ChartSeries(Minor(1, 34), None, None, LONGHORN_CHART.format("bb2f2223a6f7")),
    },
    "Rook": {
        Minor(1, 16): ChartSeries(Minor(1, 27), Minor(1, 32), Version(1, 16, 9), ROOK_NEEDS.format("v1.16.9")),
        Minor(1, 17): ChartSeries(Minor(1, 28), Minor(1, 33), Version(1, 17, 9), ROOK_NEEDS.format("v1.17.9")),
        Minor(1, 18): ChartSeries(Minor(1, 29), Minor(1, 34), Version(1, 18, 11), ROOK_NEEDS.format("v1.18.11")),
        Minor(1, 19): ChartSeries(Minor(1, 30), Minor(1, 35), Version(1, 19, 10), ROOK_NEEDS.format("v1.19.10")),
        Minor(1, 20): ChartSeries(Minor(1, 31), Minor(1, 36), Version(1, 20, 6), ROOK_NEEDS.format("v1.20.6")),
    },
}

# Single releases that need a newer Kubernetes than their minor version does.
NEEDS_KUBERNETES = {
    # Source: https://github.com/longhorn/longhorn/blob/master/CHANGELOG/CHANGELOG-1.11.3.md
    ("Longhorn", Version(1, 11, 3)): Minor(1, 34),
}

# The release that must run, or a later patch release, before the step to a minor version.
REQUIRED_BEFORE = {
    # Source: https://github.com/rook/rook/blob/v1.20.6/Documentation/Upgrade/rook-upgrade.md
    ("Rook", Minor(1, 20)): Version(1, 19, 5),
}

# The oldest Ceph that Rook takes, from each of these versions of Rook on.
# Source: https://github.com/rook/rook/blob/v1.20.6/pkg/operator/ceph/version/version.go, at each release's tag
OLDEST_CEPH = {Minor(1, 16): Version(18, 2, 0), Minor(1, 19): Version(19, 2, 0)}


def oldest_kubernetes(system: str, version: Version) -> Minor | None:
    """A release beyond the table needs at least as much as the last one in it. For one before it, return None."""
    if (system, version) in NEEDS_KUBERNETES:
        return NEEDS_KUBERNETES[system, version]
    rows = CHART_SERIES[system]
    return max((row.oldest_kubernetes for series, row in rows.items() if series <= version.series), default=None)
