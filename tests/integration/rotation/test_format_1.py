"""A rotation that format 1 has left unfinished lacks a few of today's passes and files, and repeats no work."""

from unittest import mock

import pytest
from integration.rotation.rotating import Interrupted, assert_settled, bundle_of, rotate

from ansible_collections.bronze.talos.plugins.module_utils._cluster.bundles.check import FINGERPRINT
from ansible_collections.bronze.talos.plugins.module_utils._operations.rotation import steps
from ansible_collections.bronze.talos.plugins.module_utils._operations.rotation.bundle_files import ENDING, BundleFiles
from ansible_collections.bronze.talos.plugins.module_utils._operations.rotation.progress import Rotation
from support.rolling import BARE, running_cluster


def test_the_passes_that_it_lacked_do_not_make_a_control_plane_reboot_again(tmp_path):
    record_reboot, rebooted = Rotation.record_reboot, []

    def stop_after_two(rotation, node):
        record_reboot(rotation, node)
        rebooted.append(node)
        if len(rebooted) == 2:
            raise Interrupted

    with running_cluster(tmp_path, BARE, workers=0, no_storage=True) as cluster:
        with (
            mock.patch.object(steps, "_disconnect", return_value=[]),
            mock.patch.object(Rotation, "record_reboot", stop_after_two),
            pytest.raises(Interrupted),
        ):
            rotate(cluster, "talos_ca,etcd_ca")

        rotate(cluster, "talos_ca,etcd_ca")

        assert sorted(cluster.restarted()) == sorted(["cp1", "cp2", "cp3"] * 3)
        assert_settled(cluster)


def test_one_that_failed_at_its_very_end_is_not_followed_by_another(tmp_path):
    with running_cluster(tmp_path, BARE, controlplanes=1, workers=0, no_storage=True) as cluster:
        with mock.patch.object(BundleFiles, "retire", side_effect=Interrupted), pytest.raises(Interrupted):
            rotate(cluster, "talos_ca")
        (cluster.lab.cluster_dir / "bundles" / "rotating" / ENDING).unlink()
        cluster.lab.kubectl("annotate", "configmap", "bronze-talos", "--namespace=kube-system", f"{FINGERPRINT}-")
        new = bundle_of(cluster)

        assert rotate(cluster, "talos_ca")["finished"]

        assert bundle_of(cluster) == new
        assert_settled(cluster)
