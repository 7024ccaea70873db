import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Version
from ansible_collections.bronze.talos.plugins.module_utils._clients.talosctl import Talosctl
from ansible_collections.bronze.talos.plugins.module_utils._talos.talosctl_fit import (
    CLIENTS,
    pipe_problems,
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


@pytest.mark.parametrize(
    ("client", "node", "reads_twice"),
    [("1.12.6", "1.12.6", False), ("1.13.9", "1.13.9", True), ("1.14.0", "1.12.6", True), ("1.14.0", "1.13.9", False)],
)
def test_without_linux_a_talosctl_that_reads_its_config_twice_is_refused(client, node, reads_twice):
    assert bool(list(pipe_problems(v(client), v(node)))) == reads_twice


@pytest.mark.parametrize("row", CLIENTS, ids=lambda row: row.name)
def test_the_manual_has_the_same_table(row):
    methods = (f"`{' '.join(each.flags)}`" if each else "no" for each in (row.upgrades_older, row.upgrades_newer))
    cells = [row.name, "yes" if row.reads_older_in_maintenance else "no", *methods]
    assert f"| {' | '.join(cells)} |" in (ROOT / "docs" / "talos-versions.md").read_text()


def talosctl_of(version, folder):
    program = folder / "talosctl"
    program.write_text(f"#!/bin/sh\necho Talos v{version}\n")
    program.chmod(0o755)
    return Talosctl({"PATH": str(folder)})


@pytest.mark.parametrize(
    ("client", "wanted"), [("1.13.0-beta.1", "v1.13.7"), ("1.13.6", "v1.13.7"), ("1.14.0-alpha.2", "v1.14")]
)
def test_an_unsupported_talosctl_is_refused_once_with_the_version_to_install(client, wanted, tmp_path):
    with pytest.raises(Refusal) as caught:
        _ = talosctl_of(client, tmp_path).version
    assert [(each.subject, each.remedy) for each in caught.value.problems] == [
        ("talosctl", f"Install talosctl {wanted} or later.")
    ]


@pytest.mark.parametrize("client", ["1.12.6", "1.13.7", "1.14.0-beta.0", "1.15.0-alpha.1"])
def test_every_other_talosctl_is_accepted(client, tmp_path):
    assert talosctl_of(client, tmp_path).version == v(client)
