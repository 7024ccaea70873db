import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.compatibility.talos import TALOS_SERIES
from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Version
from ansible_collections.bronze.talos.plugins.module_utils._talos.talosctl_fit import (
    CLIENTS,
    is_supported,
    release_for,
    upgrade_method,
)
from support.paths import ROOT

v = Version.parse


@pytest.mark.parametrize(
    ("client", "node", "flags", "reboots"),
    [
        ("1.12.6", "1.11.0", "--wait=false", True),
        ("1.13.7", "1.12.6", "--legacy --drain=false --wait=false", True),
        ("1.13.7", "1.13.2", "--no-reboot --drain=false", False),
        ("1.14.0-rc.1", "1.13.2", "--no-reboot --drain=false", False),
        ("1.15.0", "1.14.0", "--no-reboot --drain=false", False),
    ],
)
def test_talosctl_is_never_left_to_drain_or_wait(client, node, flags, reboots):
    method = upgrade_method(v(client), v(node))
    assert (" ".join(method.flags), method.reboots) == (flags, reboots)


@pytest.mark.parametrize("row", CLIENTS, ids=lambda row: row.name)
def test_the_manual_has_the_same_table(row):
    methods = (f"`{' '.join(each.flags)}`" if each else "no" for each in (row.upgrades_older, row.upgrades_newer))
    cells = [row.name, "yes" if row.reads_older_in_maintenance else "no", *methods]
    assert f"| {' | '.join(cells)} |" in (ROOT / "docs/reference/talos-versions.md").read_text()


@pytest.mark.parametrize(
    ("talos", "release"),
    [("1.13.0-beta.1", "1.13.9"), ("1.13.6", "1.13.9"), ("1.14.0-alpha.2", "1.14.0")]
    + [(each, each) for each in ("1.12.3", "1.13.7", "1.14.0-beta.0", "1.15.0-alpha.1")],
)
def test_a_node_gets_the_talosctl_of_its_own_release_unless_that_is_not_supported(talos, release):
    assert release_for(v(talos)) == v(release)


def test_every_known_minor_version_has_a_supported_release():
    assert [release_for(series).series for series in TALOS_SERIES] == list(TALOS_SERIES)
    assert all(is_supported(release_for(series)) for series in TALOS_SERIES)
