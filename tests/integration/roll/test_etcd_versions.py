"""An upgrade of Talos that moves etcd to its next minor version."""

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from support.lab import needs_talosctl
from support.rolling import BARE, running_cluster


@needs_talosctl(14)
def test_etcd_moves_only_once_its_members_report_the_patch_release_that_it_needs(tmp_path):
    variables = {**BARE, "talos_allow": "downtime"}
    with running_cluster(tmp_path, variables, controlplanes=1, workers=0, no_storage=True) as cluster:
        cluster.lab.expect("quorum-lost")
        with pytest.raises(Refusal, match=r"etcd is at v3\.6\.8 on cp1\. First upgrade .* to Talos v1\.12\.8"):
            cluster.module("talos_operation name=upgrade", talos_version="v1.14.0")
        assert cluster.new_writes() == []
        for version in ("v1.12.8", "v1.14.0"):
            cluster.module("talos_upgrade", "cp1", talos_version=version)
        assert cluster.rows()["cp1"]["talos"] == "v1.14.0"
