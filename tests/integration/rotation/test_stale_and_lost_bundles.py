"""Rotations beside a second checkout with a stale folder, a folder that gets lost, and an inventory that changes."""

import shutil

import pytest
from integration.rotation import rotating
from integration.rotation.rotating import (
    assert_settled,
    bundle_of,
    journal_of,
    rotate,
    rotate_until,
    talos_error,
    writes,
)

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal, TalosError
from ansible_collections.bronze.talos.plugins.module_utils._operations.rotation import rotate as rotation
from support.rolling import BARE, running_cluster

pytestmark = [pytest.mark.long, pytest.mark.extended]
FINGERPRINT = "bronze.talos/secrets-fingerprint"
LOST = {"talos_allow": "downtime,lost_bundle"}
OLDER = "your secrets bundle is older than the cluster's"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    variables, options = {**BARE, "talos_wait_timeout": 120}, {"controlplanes": 1, "workers": 1, "spare": 1}
    with running_cluster(tmp_path_factory.mktemp("stale"), variables, no_storage=True, **options) as up:
        up.lab.expect("quorum-lost", *rotating.GAPS)
        rotating.add_secrets(up)
        yield up


def checkout(cluster, folder):
    """A copy of the cluster folder as it is now, as the variable that makes a run use it."""
    return {"talos_cluster_dir": str(shutil.copytree(cluster.lab.cluster_dir, folder))}


def go_back_to(cluster, copy):
    shutil.rmtree(cluster.lab.cluster_dir)
    shutil.copytree(copy["talos_cluster_dir"], cluster.lab.cluster_dir)


def fingerprint(cluster):
    return cluster.lab.get("configmap", "bronze-talos", "kube-system")["metadata"]["annotations"].get(FINGERPRINT)


def forget_fingerprint(cluster):
    cluster.lab.kubectl("annotate", "configmap", "bronze-talos", "--namespace=kube-system", f"{FINGERPRINT}-")


def assert_reachable(cluster):
    for host in ("cp1", "w1"):
        assert not talos_error(cluster, cluster.lab.cluster_dir / "out" / "talosconfig", host)
    assert rotating.secret_value(cluster, "treasure", "password") == "walnut"
    assert_settled(cluster)


def test_a_cluster_without_a_fingerprint_gets_one_and_no_node_is_touched(cluster):
    first = fingerprint(cluster)
    forget_fingerprint(cluster)
    cluster.new_writes()
    assert not cluster.project.run("site").changed
    assert (fingerprint(cluster), cluster.new_writes()) == (first, [])


@pytest.mark.parametrize("has_fingerprint", [True, False])
def test_a_stale_bundle_writes_nothing_and_status_says_so(cluster, tmp_path, has_fingerprint):
    stale = checkout(cluster, tmp_path / "teammate")
    rotate(cluster, "discovery")
    if not has_fingerprint:
        forget_fingerprint(cluster)
    cluster.project.add_host("talos_worker", "new", ansible_host=cluster.lab.address("spare1"))
    before = writes(cluster)
    try:
        cluster.project.fail("site", "--limit=new", **stale).says(OLDER, "No file in")
        with pytest.raises(Refusal, match=OLDER):
            cluster.module("talos_patch", "new", **stale)
    finally:
        cluster.project.drop_host("new")
    with pytest.raises(Refusal, match=OLDER):
        cluster.module("node_drain", "w1", **stale)
    with pytest.raises(Refusal, match=OLDER):
        rotate(cluster, "talos_ca", **stale)
    status = cluster.module("talos_info", options={"fail_on_unhealthy": True}, **stale)
    assert OLDER in status["msg"]
    assert writes(cluster) == before


@pytest.mark.parametrize("secret", ["talos_ca", "discovery"])
def test_a_bundle_that_is_reverted_after_the_rotation_is_found_again(cluster, secret):
    path = cluster.lab.cluster_dir / "secrets.yaml"
    old = path.read_text()
    rotate(cluster, secret)
    path.write_text(old)
    copy = max(cluster.lab.cluster_dir.glob("bundles/since-*/secrets.yaml"))
    with pytest.raises(Refusal, match=f"The cluster's is {copy}: copy it to {path}"):
        cluster.module("talos_plan")
    shutil.copy(copy, path)
    assert_reachable(cluster)


def test_a_checkout_that_knows_nothing_of_an_unfinished_rotation_is_told_of_it(cluster, tmp_path):
    other = checkout(cluster, tmp_path / "other")
    rotate_until(cluster, "issue", "tokens")
    try:
        for module in ("talos_plan", "talos_patch", "talos_operation name=upgrade"):
            with pytest.raises(Refusal, match=r"is unfinished\. Finish it with .*talos\.rotate") as refusal:
                cluster.module(module, "w1", **other)
            assert "never changed" not in str(refusal.value)
    finally:
        rotate(cluster, "")
    assert_reachable(cluster)


def test_a_rotation_that_was_finished_elsewhere_does_not_replace_a_newer_bundle(cluster, tmp_path):
    rotate_until(cluster, "issue", "talos_ca")
    other, obsolete = checkout(cluster, tmp_path / "other"), bundle_of(cluster)
    rotate(cluster, "", **other)
    rotate(cluster, "talos_ca", **other)
    shutil.copy(tmp_path / "other" / "secrets.yaml", cluster.lab.cluster_dir)
    newest = bundle_of(cluster)

    assert rotate(cluster, "")["rotated"] == []
    assert bundle_of(cluster) == newest
    assert obsolete in [bundle_of(cluster, each) for each in cluster.lab.cluster_dir.glob("bundles/leftover-*/next")]
    assert_reachable(cluster)


def test_a_request_is_carried_out_although_the_folder_holds_a_finished_rotation_of_the_same(cluster, tmp_path):
    rotate_until(cluster, "issue", "talos_ca")
    leaked = bundle_of(cluster)
    rotate(cluster, "", **checkout(cluster, tmp_path / "other"))
    assert rotate(cluster, "talos_ca")["finished"]
    assert bundle_of(cluster)["certs"]["os"] != leaked["certs"]["os"]
    assert_reachable(cluster)


def test_a_rotation_that_failed_at_its_last_snapshot_does_not_swallow_the_next_request(cluster, monkeypatch):
    def fail_at_the_end(secrets):
        def back_up(session, label=""):
            if not label:
                raise TalosError("the disk is full")

        with monkeypatch.context() as patched:
            patched.setattr(rotation, "back_up", back_up)
            with pytest.raises(TalosError, match="the disk is full"):
                rotate(cluster, secrets)
        return bundle_of(cluster)

    first = fail_at_the_end("discovery")
    assert rotate(cluster, "discovery")["finished"]
    assert bundle_of(cluster) == first

    second = fail_at_the_end("discovery")
    assert rotate(cluster, "talos_ca")["rotated"] == ["talos_ca", "discovery"]
    assert bundle_of(cluster)["cluster"] == second["cluster"]
    assert bundle_of(cluster)["certs"]["os"] != second["certs"]["os"]
    assert_reachable(cluster)


def test_a_rotation_does_not_go_on_without_a_host_that_has_left_the_inventory(cluster):
    rotate_until(cluster, "switch", "talos_ca")
    variables, before = cluster.project.drop_host("w1"), writes(cluster)
    try:
        with pytest.raises(Refusal, match=r"w1: the inventory lacks this member.*Put it back in the inventory"):
            rotate(cluster, "talos_ca", talos_schedule_on_controlplanes=True)
    finally:
        cluster.project.add_host("talos_worker", "w1", **variables)
    assert writes(cluster) == before
    rotate(cluster, "talos_ca")
    assert_reachable(cluster)


def test_a_rotation_goes_on_after_the_drop_although_the_old_bundle_is_back_in_place(cluster):
    path = cluster.lab.cluster_dir / "secrets.yaml"
    old = path.read_text()
    rotate_until(cluster, "drop", "kubernetes_ca")
    new = bundle_of(cluster)
    path.write_text(old)
    assert rotate(cluster, "kubernetes_ca", talos_wait_timeout=60)["finished"]
    assert bundle_of(cluster) == new
    assert_reachable(cluster)


@pytest.mark.parametrize("request_again", ["", "talos_ca"])
def test_a_rotation_whose_new_bundle_is_lost_in_the_first_pass_is_abandoned(cluster, tmp_path, request_again):
    backup, old = checkout(cluster, tmp_path / "backup"), bundle_of(cluster)
    rotate_until(cluster, "accept", "talos_ca,kubernetes_ca")
    go_back_to(cluster, backup)
    before = writes(cluster)
    with pytest.raises(Refusal, match="add -e talos_allow=lost_bundle"):
        rotate(cluster, "")
    assert rotate(cluster, "", check_mode=True, **LOST)["steps"]
    assert writes(cluster) == before

    assert rotate(cluster, request_again, **LOST)["rotated"] == request_again.split()
    assert (bundle_of(cluster) == old) is (not request_again)
    assert "acceptedCAs" not in cluster.config("cp1") + cluster.config("w1")
    assert_reachable(cluster)


@pytest.mark.parametrize(
    ("secrets", "last_step"), [("talos_ca,kubernetes_ca,discovery", "issue"), ("kubernetes_ca", "drop")]
)
def test_a_rotation_whose_new_bundle_is_lost_later_is_finished_from_the_nodes(cluster, tmp_path, secrets, last_step):
    backup, old = checkout(cluster, tmp_path / "backup"), bundle_of(cluster)
    rotate_until(cluster, last_step, secrets)
    lost = bundle_of(cluster)
    go_back_to(cluster, backup)
    assert rotate(cluster, "", **LOST)["rotated"] == secrets.split(",")
    assert bundle_of(cluster)["certs"] == lost["certs"] != old["certs"]
    assert journal_of(cluster) == {}
    assert_reachable(cluster)


def test_a_rotation_whose_old_bundle_is_lost_is_finished_with_the_new_one(cluster, tmp_path):
    talosconfig = rotating.copy_of(cluster, "talosconfig", tmp_path)
    rotate_until(cluster, "issue", "talos_ca")
    shutil.rmtree(cluster.lab.cluster_dir / "bundles")
    assert rotate(cluster, "talos_ca", **LOST)["finished"]
    assert talos_error(cluster, talosconfig, "w1")
    assert_reachable(cluster)
