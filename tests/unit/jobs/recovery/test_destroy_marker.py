import pytest

from ansible_collections.bronze.talos.plugins.module_utils._inventory.cluster import ClusterFolder
from ansible_collections.bronze.talos.plugins.module_utils._jobs.recovery.destroy_marker import DestroyMarker


@pytest.fixture
def folder(tmp_path):
    folder = ClusterFolder(tmp_path)
    DestroyMarker({"cp1": "a", "w1": "b", "w2": "c"}, sent={"w1", "w2"}, confirmed={"w1"}).write(folder)
    return folder


@pytest.mark.parametrize(
    ("running", "excused"),
    [({"cp1": "a"}, {"w1", "w2"}), ({"cp1": "new"}, set()), ({"cp1": "a", "w1": "new"}, set()), ({}, {"w2"})],
)
def test_the_marker_excuses_silent_machines_only_of_its_own_cluster(folder, running, excused):
    assert DestroyMarker.read(folder).for_cluster(running).sent == excused


def test_a_marker_without_node_ids_counts_for_no_running_cluster(folder):
    folder.destroyed.write_text("cp1\r\n\r\nw1\r\n")
    marker = DestroyMarker.read(folder)
    assert marker.for_cluster({"cp1": "a"}).sent == set()
    assert marker.for_cluster({}).sent == {"cp1", "w1"}
