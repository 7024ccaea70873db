"""Rotations on Talos 1.14, which can hold two of each key."""

import shutil

import pytest
from integration.rotation import rotating
from integration.rotation.rotating import assert_settled, bundle_of, is_refused, rotate

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import DeadlineExpired, Refusal
from ansible_collections.bronze.talos.plugins.module_utils._cluster.etcd.backup import back_up
from ansible_collections.bronze.talos.plugins.module_utils._operations.rotation import rotate as rotation
from support.lab import needs_talosctl, wait_until
from support.rolling import BARE, running_cluster

pytestmark = needs_talosctl(14)
PATIENCE = {"talos_wait_timeout": 180, "talos_drain_timeout": 180}


def test_every_secret_of_a_cluster_with_volumes_is_replaced_without_harm(tmp_path):
    variables = {**PATIENCE, "talos_gitops": "none", "talos_kubelet_serving_certs": True}
    with running_cluster(tmp_path, variables, workers=2, talos_version="v1.14.0") as cluster:
        cluster.lab.kube("longhorn-install")
        cluster.add_volume("db", "w1", "w2")
        old, token = bundle_of(cluster), rotating.add_secrets(cluster)
        agents = {pod["metadata"]["uid"] for pod in cluster.lab.get("pods") if "cilium" in pod["metadata"]["name"]}

        run = cluster.project.run("rotate", talos_rotate="all", **rotating.REQUEST)
        assert "it is not rotated" not in run.text
        assert not rotating.values(old) & rotating.values(bundle_of(cluster))
        restarted = cluster.restarted()
        assert (len(restarted), restarted[3:5]) == (14, ["w1", "w2"])
        # Each pass takes etcd's leader last, so the order of the control planes varies.
        assert [sorted(restarted[first : first + 3]) for first in (0, 5, 8, 11)] == [["cp1", "cp2", "cp3"]] * 4
        assert is_refused(cluster, "--token", token)
        assert rotating.secret_value(cluster, "treasure", "password") == "walnut"
        assert agents
        assert not agents & {pod["metadata"]["uid"] for pod in cluster.lab.get("pods")}
        cluster.wait_for_volumes()
        assert_settled(cluster)


def test_an_older_contract_borrows_the_documents_and_a_snapshot_is_known_by_its_key(tmp_path):
    variables = {**PATIENCE, **BARE, "talos_config_contract": "v1.12"}
    with running_cluster(
        tmp_path, variables, controlplanes=1, workers=1, no_storage=True, talos_version="v1.14.0"
    ) as cluster:
        lab = cluster.lab
        lab.expect("quorum-lost")
        token = rotating.add_secrets(cluster)
        token_id = bundle_of(cluster)["secrets"]["bootstraptoken"][:6]

        assert rotate(cluster, "tokens", talos_allow="")["finished"]
        assert cluster.restarted() == []
        first, _ = sorted((lab.cluster_dir / "out" / "snapshots").iterdir())
        restore = {"talos_snapshot": str(first), "check_mode": True, **rotating.REQUEST}
        forecast = cluster.module("talos_operation name=restore", **restore)
        assert (forecast["wiped"], forecast["revoked"]) == (["cp1"], [f"bootstrap-token-{token_id}"])

        outcome = rotate(cluster, "secretbox,aggregator_ca,service_account")
        assert (outcome["finished"], outcome["gaps"]) == (True, {})
        assert "kind: Kube" not in cluster.config("cp1")
        assert is_refused(cluster, "--token", token)
        assert rotating.secret_value(cluster, "treasure", "password") == "walnut"
        assert_settled(cluster)
        oldest = min((lab.cluster_dir / "bundles").glob("until-*"))
        with pytest.raises(Refusal, match=f"needs the bundle {oldest}/secrets.yaml"):
            cluster.module("talos_operation name=restore", **restore)

        for host in ("cp1", "w1"):
            lab.fault("wipe", host)
        shutil.copy(oldest / "secrets.yaml", lab.cluster_dir)
        wait_until(lambda: {row["stage"] for row in cluster.rows().values()} == {"maintenance"}, "blank machines")
        cluster.module("talos_operation name=restore", **{**restore, "check_mode": False})
        cluster.project.run("remove", talos_nodes="w1", talos_confirm="w1")
        cluster.project.run("site", talos_confirm="w1")
        assert rotating.secret_value(cluster, "treasure", "password") == "walnut"
        assert not is_refused(cluster, "--token", token)


def test_a_rotation_ends_without_a_machine_that_has_died_only_if_that_is_confirmed(tmp_path, monkeypatch):
    with running_cluster(
        tmp_path, {**PATIENCE, **BARE}, controlplanes=1, workers=2, no_storage=True, talos_version="v1.14.0"
    ) as cluster:
        switch = rotation._switch
        monkeypatch.setattr(rotation, "_switch", lambda *given: (switch(*given), cluster.lab.fault("down", "w2")))
        with pytest.raises(DeadlineExpired, match=r"w2 to answer.*add -e talos_confirm=NAME"):
            rotate(cluster, "talos_ca", talos_wait_timeout=15)
        monkeypatch.undo()
        assert cluster.module("talos_backup")["changed"]
        cluster.project.fail("site").says("a rotation of its secrets is unfinished")
        assert rotate(cluster, "", talos_confirm="lab,w2")["finished"]
        cluster.project.run("remove", talos_nodes="w2", talos_confirm="w2")
        assert cluster.lab.get("node", "w2") is None


def test_a_moved_cluster_rotates_and_a_snapshot_from_midway_brings_no_rotation_back(tmp_path, monkeypatch):
    variables = {**PATIENCE, **BARE, "talos_config_contract": "v1.12"}
    with running_cluster(
        tmp_path, variables, controlplanes=1, workers=1, no_storage=True, talos_version="v1.14.0"
    ) as cluster:
        rotating.add_secrets(cluster)
        cluster.project.set(talos_config_contract="v1.14")
        assert cluster.module("talos_operation name=contract_move", talos_confirm_contract="v1.14")["finished"]
        # These secrets overlap, so the only control plane's restarts are all that needs consent.
        with pytest.raises(Refusal) as refusal:
            rotate(cluster, "secretbox,aggregator_ca,discovery", talos_allow="")
        assert [problem.subject for problem in refusal.value.problems] == ["talos_endpoint"]
        assert rotate(cluster, "secretbox,aggregator_ca,discovery")["finished"]
        assert rotating.secret_value(cluster, "treasure", "password") == "walnut"
        assert_settled(cluster)

        midway, switch = [], rotation._switch
        monkeypatch.setattr(
            rotation, "_switch", lambda *given: (switch(*given), midway.append(back_up(given[0].session, "midway")))
        )
        assert rotate(cluster, "talos_ca")["finished"]
        cluster.lab.expect("quorum-lost", "reboot-without-a-drain")
        cluster.module("talos_operation name=restore", talos_snapshot=str(midway[0].path), **rotating.REQUEST)
        assert_settled(cluster)
