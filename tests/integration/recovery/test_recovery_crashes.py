"""remove.yml and restore.yml are killed after one of their writes and run again."""

import shutil

import pytest

from lab.inventory import DATA_DISK
from support.crashes import crash_and_rerun, points, writes_of
from support.lab import wait_until
from support.rolling import running_cluster
from support.storage_site import Site

pytestmark = [pytest.mark.long, pytest.mark.extended]
VARIABLES = {"talos_gitops": "none", "talos_wait_timeout": 180}
CONTROLPLANES = ["cp1", "cp2", "cp3"]


def names(objects):
    return sorted(each["metadata"]["name"] for each in objects)


def end_state(cluster):
    lab = cluster.lab
    members = cluster.project.talosctl(lab.address("cp1"), "etcd", "members").splitlines()[1:]
    return {
        "differs": cluster.module("talos_plan")["differs"],
        "etcd": sorted(line.split()[2] for line in members),
        "nodes": names(lab.get("nodes")),
        "entries": {host: (entry["state"], entry["journal"]) for host, entry in cluster.entries().items()},
        "notes": sorted(lab.get("configmap", "bronze-talos", "kube-system")["metadata"].get("annotations", {})),
        "cordoned": cluster.cordoned(),
        "locked": cluster.is_locked(),
        "harm": lab.audit(),
    }


def state_after_removal(cluster):
    cluster.wait_for_volumes()
    return {
        **end_state(cluster),
        "longhorn": names(cluster.lab.get("nodes.longhorn.io")),
        "replicas": sorted(each["spec"]["nodeID"] for each in cluster.lab.get("replicas.longhorn.io")),
        "wiped": [call["host"] for call in cluster.new_writes() if call["rpc"] == "Reset"],
    }


def test_a_killed_removal_of_a_control_plane_with_a_replica_ends_the_same(tmp_path):
    storage = {"talos_storage_preset": "longhorn-v1", "talos_storage_disk_selector": DATA_DISK}
    variables = {**VARIABLES, **storage, "talos_schedule_on_controlplanes": True}
    request = {"talos_nodes": "cp3", "talos_confirm": "cp3"}
    with running_cluster(tmp_path, variables, workers=2) as cluster:
        lab = cluster.lab
        lab.kube("longhorn-install")

        def fill_cp3():
            wait_until(lambda: "cp3" in names(lab.get("nodes.longhorn.io")), "Longhorn on cp3")
            Site(lab).clear()
            cluster.add_volume("db", "cp3", "w1")
            cluster.new_writes()

        fill_cp3()
        writes, expected = writes_of(cluster, "remove", **request), state_after_removal(cluster)
        gone = {"differs": False, "etcd": ["cp1", "cp2"], "wiped": ["cp3"], "locked": False, "harm": []}
        assert expected.items() >= gone.items()
        assert "cp3" not in [*expected["nodes"], *expected["longhorn"], *expected["replicas"]]

        for point in points(writes, [(0.3, 0.8)]):
            cluster.project.run("site", talos_confirm="cp3")
            fill_cp3()
            if not crash_and_rerun(cluster, point, writes, "remove", **request):
                break
            assert state_after_removal(cluster) == expected, f"after a kill at write {point}"


def test_a_killed_restore_ends_the_same_and_keeps_what_it_replaced(tmp_path):
    with running_cluster(tmp_path, VARIABLES, workers=1, no_storage=True) as cluster:
        lab = cluster.lab
        lab.expect("quorum-lost", "reboot-without-a-drain")
        lab.kubectl("create", "configmap", "treasure")
        snapshot = cluster.module("talos_backup", options={"directory": str(tmp_path / "vault")})["path"]
        request = {"talos_snapshot": snapshot, "talos_confirm": "lab", "talos_allow": "downtime"}
        saved = lab.cluster_dir / "out" / "snapshots"

        def state_after_restore():
            keeps_newer_data = any(b"too-late" in path.read_bytes() for path in saved.glob("*.snapshot"))
            shutil.rmtree(saved)
            config_maps = {"treasure", "too-late"} & set(names(lab.get("configmaps", namespace="default")))
            return {**end_state(cluster), "data": config_maps, "keeps newer data": keeps_newer_data}

        lab.kubectl("create", "configmap", "too-late")
        writes, expected = writes_of(cluster, "restore", **request), state_after_restore()
        back = {"differs": False, "etcd": CONTROLPLANES, "data": {"treasure"}, "keeps newer data": True, "harm": []}
        assert expected.items() >= back.items()

        for point in points(writes, [(0.1, 0.8)]):
            lab.kubectl("create", "configmap", "too-late")
            if not crash_and_rerun(cluster, point, writes, "restore", **request):
                break
            assert state_after_restore() == expected, f"after a kill at write {point}"
