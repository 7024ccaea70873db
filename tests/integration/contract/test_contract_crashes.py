"""A move to another contract is killed after one of its writes and run again."""

import json
import shutil

import pytest

from support.crashes import crash_and_rerun, points, writes_of
from support.lab import needs_talosctl
from support.rolling import BARE, running_cluster

pytestmark = [pytest.mark.long, pytest.mark.extended]
ORDER = ["w1", "cp1", "w2"]
PATCH = "machine: {kubelet: {extraArgs: {max-pods: 150}}, features: {rbac: true}}"


def go_back(cluster, source, target, by_reboot):
    """Only an unfinished move can be taken back, so the record is made to show one."""
    patch = json.dumps({"data": {"contract": source, "movingTo": target}})
    cluster.lab.kubectl("patch", "configmap", "bronze-talos", "--namespace=kube-system", "--patch", patch)
    run, name = (
        (cluster.project.run, "upgrade") if by_reboot else (cluster.module, "talos_operation name=contract_move")
    )
    run(name, talos_config_contract=source, talos_confirm_contract=source)
    assert not cluster.module("talos_plan", talos_config_contract=source)["differs"]
    shutil.rmtree(cluster.lab.cluster_dir / "kept_defaults")
    (cluster.lab.cluster_dir / "group_patches" / "all" / f"own.contract-{target}.yaml").unlink()
    cluster.new_writes()


def end_state(cluster):
    record = cluster.lab.get("configmap", "bronze-talos", "kube-system")["data"]
    writes = cluster.new_writes()
    return {
        "record": (record["contract"], record.get("movingTo")),
        "differs": cluster.module("talos_plan")["differs"],
        "configured": list(dict.fromkeys(call["host"] for call in writes if call["rpc"] == "ApplyConfiguration")),
        "rebooted": [call["host"] for call in writes if call["rpc"] == "Reboot"],
        "left out": cluster.out_of_service() | cluster.cordoned(),
        "locked": cluster.is_locked(),
        "harm": cluster.lab.audit(),
    }


@pytest.mark.parametrize(
    ("source", "target", "rebooted"),
    [
        pytest.param("v1.12", "v1.14", [], marks=needs_talosctl(14), id="live"),
        pytest.param("v1.11", "v1.13", ORDER, marks=needs_talosctl(13), id="by reboot"),
    ],
)
def test_a_killed_move_ends_the_same(tmp_path, source, target, rebooted):
    patches = tmp_path / "clusters" / "lab" / "group_patches" / "all"
    patches.mkdir(parents=True)
    (patches / "own.yaml").write_text(PATCH)
    variables = {**BARE, "talos_config_contract": source, "talos_allow": "downtime"}
    with running_cluster(tmp_path, variables, controlplanes=1, workers=2, talos_version=f"{target}.0") as cluster:
        if rebooted:
            cluster.lab.expect("quorum-lost")
        cluster.project.set(talos_config_contract=target)
        clean = {"record": (target, None), "differs": False, "left out": set(), "locked": False, "harm": []}
        expected = {**clean, "configured": ORDER, "rebooted": rebooted}
        writes = writes_of(cluster, "upgrade", talos_confirm_contract=target)
        assert end_state(cluster) == expected
        for point in points(writes, [(0.25, 0.7)]):
            go_back(cluster, source, target, bool(rebooted))
            if not crash_and_rerun(cluster, point, writes, "upgrade", talos_confirm_contract=target):
                break
            assert end_state(cluster) == expected, f"after a kill at write {point}"
