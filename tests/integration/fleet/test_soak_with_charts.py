"""A soak on a cluster with Cilium, Argo CD and a Longhorn volume."""

import json

import pytest

from support.rolling import running_cluster

pytestmark = pytest.mark.extended


def test_a_soak_is_stored_despite_the_records_admission_policy_and_counts_until_longhorn_moves(tmp_path):
    variables = {"talos_soak": "2m", "talos_soak_last": True}
    with running_cluster(tmp_path, {}, in_memory=True) as cluster:
        cluster.add_volume("data", "w1", "w2")

        def seconds():
            began, warnings = cluster.lab.clock.monotonic(), []
            assert cluster.module("talos_soak", warnings=warnings, **variables)["may_go_on"]
            assert warnings == []
            return cluster.lab.clock.monotonic() - began

        assert seconds() > 120 > seconds()
        manager = cluster.lab.get("daemonset", "longhorn-manager", "longhorn-system")
        container = manager["spec"]["template"]["spec"]["containers"][0]
        container["image"] = container["image"].rpartition(":")[0] + ":v1.99.0"
        patch = json.dumps({"spec": manager["spec"]})
        cluster.lab.kubectl(
            "patch", "daemonset", "longhorn-manager", "-n", "longhorn-system", "--type=merge", "-p", patch
        )
        assert seconds() > 120
