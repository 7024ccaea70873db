"""A cluster of one node, whose pod has a Longhorn volume. The CSI attacher has no other node to go to."""

import pytest

from lab.inventory import DATA_DISK
from support import workloads
from support.lab import wait_until
from support.rolling import BARE, running_cluster

pytestmark = pytest.mark.also_real


def test_a_single_node_whose_pod_has_a_longhorn_volume_is_rebooted_without_harm(tmp_path):
    storage = {"talos_storage_preset": "longhorn-v1", "talos_storage_disk_selector": DATA_DISK}
    with running_cluster(tmp_path, BARE | storage, controlplanes=1, workers=0) as cluster:
        lab = cluster.lab
        cluster.add_volume("data", "cp1")
        (before,) = lab.get("replicas.longhorn.io")
        lab.expect("quorum-lost")

        cluster.project.run("reboot", talos_nodes="cp1", talos_allow="downtime", talos_drain_timeout=60)

        assert cluster.restarted() == ["cp1"]
        assert cluster.out_of_service() == cluster.cordoned() == set()
        workloads.ready_pod(lab, "data")
        wait_until(lambda: workloads.attached(lab) == {"data": "cp1"}, "the volume to attach")
        cluster.wait_for_volumes()
        (after,) = lab.get("replicas.longhorn.io")
        assert (after["metadata"]["uid"], after["spec"].get("lastFailedAt")) == (before["metadata"]["uid"], None)
        assert lab.audit() == []
