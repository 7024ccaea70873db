from types import SimpleNamespace
from typing import NamedTuple

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.compatibility.etcd import REQUIRED
from ansible_collections.bronze.talos.plugins.module_utils._base.compatibility.talos import TALOS_SERIES
from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Minor, Version
from ansible_collections.bronze.talos.plugins.module_utils._config.etcd_version import (
    etcd_flag_problems,
    etcd_version,
)
from ansible_collections.bronze.talos.plugins.module_utils._operations.upgrade import etcd_step
from ansible_collections.bronze.talos.plugins.module_utils._operations.upgrade.etcd_step import Member, member_problems
from ansible_collections.bronze.talos.plugins.module_utils._talos.etcd import Etcd, EtcdMember, EtcdStatus
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine_config import MachineConfig

DEFAULT = MachineConfig("machine: {type: controlplane}")


class Host(NamedTuple):
    name: str
    address: str
    is_controlplane: bool = True


def remedies(wanted, *releases):
    talos = list(map(Version.parse, releases))
    members = [Member(f"cp{index}", etcd_version(DEFAULT, each), each) for index, each in enumerate(talos, 1)]
    return [problem.remedy for problem in member_problems("talos_version", members, wanted)]


@pytest.mark.parametrize(
    ("wanted", "releases", "first"),
    [
        (Minor(3, 7), ["1.12.7", "1.12.8", "1.12.11"], "v1.12.8"),
        (Minor(3, 7), ["1.13.9", "1.11.6"], "v1.12.8"),
        (Minor(3, 7), ["1.13.0", "1.13.0", "1.13.9"], "v1.13.2"),
        (Minor(3, 6), ["1.10.8"], "v1.10.9"),
    ],
)
def test_the_remedy_names_the_patch_release_to_take_first(wanted, releases, first):
    [remedy] = remedies(wanted, *releases)
    assert f"to Talos {first} or a later patch release" in remedy
    assert remedies(wanted, first) == []


def test_a_move_that_has_begun_may_be_finished():
    assert remedies(Minor(3, 7), "1.14.0", "1.12.6", "1.12.6") == []


def test_a_member_with_a_pinned_image_needs_another_image():
    [problem] = member_problems("talos_version", [Member("cp1", Version(3, 6, 4), None)], Minor(3, 7))
    assert problem.remedy.startswith("First set cluster.etcd.image to v3.6.11")


def test_the_tables_know_every_supported_talos():
    for talos, series in TALOS_SERIES.items():
        assert etcd_version(DEFAULT, Version(talos.major, talos.minor, 0, "rc.1")).series == series.etcd
    assert set(REQUIRED) == {series.etcd for series in TALOS_SERIES.values()} - {Minor(3, 5)}


@pytest.mark.parametrize(
    ("etcd", "refused_on"),
    [
        ("{extraArgs: {experimental-compaction-batch-limit: '1'}}", [14]),
        ("{extraArgs: {experimental-compaction-batch-limit: '1'}, image: 'etcd:v3.6.12'}", []),
        ("{extraArgs: {compaction-batch-limit: '1'}}", []),
        ("{extraArgs: {enable-v2: 'false'}}", [11, 12, 13, 14]),
        ("{extraArgs: {discovery-proxy: a}}", [14]),
        ("{image: 'etcd:3.7.1'}", [10, 11, 12, 13]),
    ],
)
def test_a_flag_is_refused_where_etcd_no_longer_has_it(etcd, refused_on):
    config = MachineConfig(f"cluster: {{etcd: {etcd}}}")
    assert [minor for minor in range(10, 15) if list(etcd_flag_problems(config, Minor(1, minor)))] == refused_on


def test_the_version_that_a_member_reports_counts_before_that_of_its_talos(monkeypatch):
    def machine(talos):
        return SimpleNamespace(config=DEFAULT, version=Version.parse(talos), node_name=None)

    cp1, cp2 = (Host(f"cp{index}", f"192.0.2.{index}") for index in (1, 2))
    members = tuple(
        EtcdMember(str(index), f"cp{index}", (f"https://192.0.2.{index}:2380",), False) for index in (1, 2, 3)
    )
    statuses = {"1": EtcdStatus("1", "1", "", version="3.6.10"), "3": EtcdStatus("3", "1", "", version="3.6.4")}
    monkeypatch.setattr(etcd_step, "read_etcd", lambda _: Etcd(members, statuses))
    state = SimpleNamespace(machines={cp1: machine("1.13.9"), cp2: machine("1.13.0")})
    node = SimpleNamespace(settings=SimpleNamespace(version=Version(1, 14, 0)))
    plan = SimpleNamespace(node=node, machine=state.machines[cp1], rendered=SimpleNamespace(config=DEFAULT))
    causes = [each.cause.partition("etcd is at ")[2] for each in etcd_step.etcd_step_problems(None, state, plan)]
    assert causes == ["v3.6.10 on cp1", "v3.6.9 on cp2", "v3.6.4 on cp3"]
