from types import SimpleNamespace

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._inventory.cluster import ClusterFolder, Node
from ansible_collections.bronze.talos.plugins.module_utils._operations.destroy.destroy import (
    DestroyProgress,
    _unwipeable_problems,
)
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine import Access, Probe


@pytest.fixture
def folder(tmp_path):
    folder = ClusterFolder(tmp_path)
    DestroyProgress({"cp1": "a", "w1": "b", "w2": "c"}, sent={"w1", "w2"}, confirmed={"w1"}).write(folder)
    return folder


@pytest.mark.parametrize(
    ("running", "excused"),
    [({"cp1": "a"}, {"w1", "w2"}), ({"cp1": "new"}, set()), ({"cp1": "a", "w1": "new"}, set()), ({}, {"w2"})],
)
def test_the_marker_excuses_silent_machines_only_of_its_own_cluster(folder, running, excused):
    assert DestroyProgress.read(folder).for_cluster(running).sent == excused


@pytest.mark.parametrize(
    ("other", "confirm", "refused"),
    [(Access.MAINTENANCE, [], []), (Access.UNREACHABLE, [], ["w1", "w2"]), (Access.UNREACHABLE, ["w1", "w2"], [])],
)
def test_the_marker_excuses_nobody_while_no_machine_answers(other, confirm, refused):
    w1, w2 = (Node(f"w{number}", "worker", f"192.0.2.{number}", (), None) for number in (1, 2))
    probes = {w1: Probe(Access.UNREACHABLE, w1.address), w2: Probe(other, w2.address)}
    session = SimpleNamespace(settings=SimpleNamespace(confirm=confirm), warn=lambda problem: None)
    assert [problem.hosts[0] for problem in _unwipeable_problems(session, probes, {}, {"w1", "w2"})] == refused


@pytest.mark.parametrize(
    ("found", "confirm", "is_refused"),
    [
        (Probe(Access.UNTRUSTED, "192.0.2.1", "print"), [], True),
        (Probe(Access.UNTRUSTED, "192.0.2.1", "print"), ["w1"], False),
        (Probe(Access.UNREACHABLE, "192.0.2.1", "print", "the clocks differ", "Set both clocks."), ["w1"], True),
    ],
)
def test_a_machine_that_is_on_and_does_not_let_us_in_is_not_taken_for_gone(found, confirm, is_refused):
    session = SimpleNamespace(
        settings=SimpleNamespace(confirm=confirm),
        warn=lambda problem: None,
        has_bundle=True,
        bundle=SimpleNamespace(source="secrets.yaml"),
        bundle_check=SimpleNamespace(untrusted_remedy=lambda address: ""),
    )
    probes = {Node("w1", "worker", found.address, (), None): found}
    assert bool(list(_unwipeable_problems(session, probes, {}, {"w1"}))) is is_refused


def test_a_marker_without_node_ids_counts_for_no_running_cluster(folder):
    folder.journal.unlink()
    (folder.out / "destroyed").write_text("cp1\r\n\r\nw1\r\n")
    marker = DestroyProgress.read(folder)
    assert marker.for_cluster({"cp1": "a"}).sent == set()
    assert marker.for_cluster({}).sent == {"cp1", "w1"}
