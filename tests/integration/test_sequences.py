"""Commands and inventory edits that are harmless alone, one after another, on a cluster with volumes."""

import json
import sys

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import DeadlineExpired, Refusal
from ansible_collections.bronze.talos.plugins.module_utils._operations.upgrade import node as restart
from support.lab import wait_until
from support.rolling import running_cluster

SYSTEM = "kube-system"
AS_W3 = "machine: {kubelet: {extraArgs: {hostname-override: w3}}}"


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    variables = {"talos_gitops": "none", "talos_wait_timeout": 120}
    with running_cluster(tmp_path_factory.mktemp("sequences"), variables, workers=4) as cluster:
        cluster.lab.kube("longhorn-install")
        cluster.add_volume("pair", "w3", "w4")
        yield cluster


@pytest.fixture
def cluster(running):
    running.new_writes()
    yield running
    assert running.lab.audit() == []


def apply(cluster, **body):
    cluster.lab.kubectl("apply", "--filename=-", stdin=json.dumps(body))


def local_volume(cluster, name, node):
    here = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]}
    spec = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "local": {"path": "/var/db"}}
    spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [here]}}
    apply(cluster, apiVersion="v1", kind="PersistentVolume", metadata={"name": name}, spec=spec)


def stale_node(cluster, name, address):
    status = {"nodeInfo": {"kubeletVersion": "v1.32.0"}, "addresses": [{"type": "InternalIP", "address": address}]}
    body = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "status": status}
    cluster.lab.kubectl("create", "--filename=-", stdin=json.dumps(body))


def warnings_of(cluster, module, host=None, **keywords):
    warnings = []
    cluster.module(module, host, warnings=warnings, **keywords)
    return " ".join(warnings)


def notes(cluster):
    return " ".join(cluster.module("talos_plan")["clusters"][0]["notes"])


def holders(cluster, volume):
    specs = (replica["spec"] for replica in cluster.lab.get("replicas.longhorn.io"))
    return {spec["nodeID"] for spec in specs if spec["volumeName"] == volume}


def test_a_name_that_the_inventory_lacks_is_refused_wherever_nodes_are_named(cluster):
    for module in (
        "cni step=wait",
        "talos_info",
        "talos_bootstrap",
        "talos_operation name=upgrade defer_rollouts=true",
    ):
        with pytest.raises(Refusal, match=r"nodes: the inventory has no host w11\. Did you mean w1"):
            cluster.module(module, options={"nodes": ["w11"]})


def test_nodes_are_judged_together_before_the_first_is_evacuated(cluster):
    before = cluster.lab.command("writes")
    for check in ((), ("--check",)):
        run = cluster.project.fail("evacuate", *check, talos_nodes="w3,w4,cp2,cp3")
        run.says("That counts the other named nodes", "without cp2, cp3 it would have no quorum")
    assert cluster.lab.command("writes") == before


def test_a_second_control_plane_is_taken_out_only_with_consent_and_the_plan_shows_the_first(cluster):
    roles = {row["etcd"]: host for host, row in cluster.rows().items()}
    leader, other = roles["leader"], roles["follower"]
    cluster.module("node_drain", leader)
    assert cluster.rows()[leader]["etcd"] == "follower"
    resume = f"`ansible-playbook bronze.talos.resume -e talos_nodes={leader}`"
    assert f"it is out of service (evacuate). Put it back with {resume}" in notes(cluster)
    for module in ("longhorn_evacuate", "node_drain"):
        with pytest.raises(Refusal, match="it would have no quorum"):
            cluster.module(module, other)
    assert cluster.module("node_drain", other, check_mode=True, talos_allow="downtime")["changed"]
    cluster.module("node_drain", leader, {"state": "uncordoned"})


def test_an_alarm_is_shown_with_its_remedy_and_does_not_stop_a_backup(cluster):
    with cluster.fault("etcd-alarm", "cp2"):
        for shown in (notes(cluster), " ".join(cluster.module("talos_info")["ailments"])):
            assert "NOSPACE" in shown
            assert "bronze.talos.defrag" in shown
        snapshot = cluster.module("talos_backup")["path"]
    run = cluster.project.run(
        "restore", "--check", talos_snapshot=snapshot, talos_confirm="lab", talos_allow="downtime"
    )
    run.says(f"etcd goes back to {snapshot} (taken 20", "UTC, revision", "cp3: EPHEMERAL is wiped.")


def test_an_endpoint_where_the_cluster_does_not_answer_is_refused_even_with_consent(cluster):
    with pytest.raises(Refusal, match="does not answer as this cluster"):
        cluster.module("talos_plan", talos_endpoint=f"https://{cluster.lab.address('w1')}:6443", talos_allow="endpoint")


def test_changes_that_do_less_than_they_seem_to_are_warned_of(cluster):
    variables = {"talos_install_disk": "/dev/nvme0n1", "talos_storage_disk_selector": "disk.transport == 'usb'"}
    warned = warnings_of(
        cluster, "talos_plan", talos_cluster_name="new", talos_cluster_dir=str(cluster.lab.cluster_dir), **variables
    )
    assert "cluster lab only gets the label new" in warned
    assert "w1, w2, w3, w4: UserVolumeConfig/longhorn: a volume that exists stays on its disk" in warned
    assert "the node stays on /dev/sda" in warned
    assert "/dev/nvme0n1 holds the user volume u-longhorn" in warned


def test_a_changed_inline_manifest_reaches_the_objects_that_are_still_talos_s(cluster):
    def manifest(names, **data):
        maps = [
            {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": SYSTEM}, "data": data}
            for name in names
        ]
        inline = [{"name": "own", "contents": yaml.safe_dump_all(maps)}]
        return {"talos_patches": [{"cluster": {"inlineManifests": inline}}]}

    def data(name):
        return (cluster.lab.get("configmap", name, SYSTEM) or {}).get("data")

    names = ["plain", "edited", "owned", "dropped"]
    cluster.module("talos_patch", "cp1", **manifest(names, value="old", gone="soon"))
    wait_until(lambda: all(map(data, names)), "Talos to create the objects")
    cluster.lab.kubectl("-n", SYSTEM, "annotate", "configmap", "owned", "meta.helm.sh/release-name=other")
    cluster.lab.kubectl("-n", SYSTEM, "patch", "configmap", "edited", "--patch", '{"data": {"value": "mine"}}')
    changed = manifest(names[:3], value="new")
    planned = warnings_of(cluster, "talos_plan", limit=["cp1"], **changed)
    assert "owned: Helm manages it" in planned
    assert "dropped: no inline manifest holds it any more" in planned
    assert "edited: the inline manifest's change does not reach it" in warnings_of(
        cluster, "talos_patch", "cp1", **changed
    )
    assert data("plain") == {"value": "new"}
    assert [data(name)["value"] for name in names[1:]] == ["mine", "old", "old"]
    cluster.module("talos_patch", "cp1")


def test_a_taint_that_keeps_longhorn_away_is_named_at_once(cluster):
    cluster.lab.kubectl("taint", "node", "w1", "dedicated=gpu:NoSchedule")
    cluster.lab.kubectl(
        "-n", "longhorn-system", "delete", "pod", "-l", "app=longhorn-manager", "--field-selector=spec.nodeName=w1"
    )
    assert "w1: Longhorn: it does not tolerate the node's taint dedicated:NoSchedule" in notes(cluster)
    with pytest.raises(Refusal, match="dedicated:NoSchedule"):
        cluster.module("longhorn_disk_register", "w1")
    cluster.lab.kubectl("taint", "node", "w1", "dedicated-")
    cluster.module("longhorn_disk_register", "w1")


def test_each_remedy_and_state_of_a_reboot_that_goes_wrong_is_true(cluster):
    cluster.lab.fault("cni-crash", "w1")
    with pytest.raises(DeadlineExpired) as failure:
        cluster.module("talos_upgrade", "w1", {"reboot": True}, talos_wait_timeout=5)
    assert ("stays cordoned" in str(failure.value)) == bool(cluster.cordoned())
    cluster.lab.fault("clear", "w1")
    cluster.module("talos_upgrade", "w1")

    pod = {"nodeName": "w1", "containers": [{"name": "app", "image": "pause"}]}
    apply(cluster, apiVersion="v1", kind="Pod", metadata={"name": "stuck"}, spec=pod)
    with cluster.fault("kubelet-down", "w1"):
        wait_until(lambda: not cluster.rows()["w1"]["ready"], "w1 to be missed")
        with pytest.raises(Refusal, match="add -e talos_allow=downtime"):
            cluster.module("talos_upgrade", "w1", {"reboot": True})
        assert cluster.module("node_drain", "w1", check_mode=True, talos_allow="downtime")["changed"]
    cluster.lab.kubectl("delete", "pod", "stuck")


def test_a_kubernetes_upgrade_names_all_that_it_could_not_take_along(cluster):
    inventory = cluster.project.inventory.read_text()
    stale_node(cluster, "gone", cluster.lab.address("w1").rpartition(".")[0] + ".99")
    cluster.project.drop_host("cp3")
    try:
        assert "cp3: the cluster has it as a Node that is Ready and an etcd member" in warnings_of(
            cluster, "talos_plan"
        )
        with pytest.raises(Refusal) as refusal:
            cluster.module("talos_operation name=upgrade defer_rollouts=true", talos_kubernetes_version="v1.34.4")
    finally:
        cluster.project.inventory.write_text(inventory)
        cluster.lab.kubectl("delete", "node", "gone")
    assert "cp3: the inventory lacks this control plane" in str(refusal.value)
    assert "Node gone: the inventory lacks it, and its kubelet v1.32.0 is too old" in str(refusal.value)


def test_a_new_hostname_waits_for_upgrade_which_empties_and_deletes_the_old_node(cluster, monkeypatch):
    cluster.add_volume("last", "w2")
    cluster.project.set("w2", talos_hostname="w2new")
    assert cluster.module("talos_patch", "w2", talos_allow="rename")["action"] == "wait"
    local_volume(cluster, "tied", "w2")
    with pytest.raises(Refusal, match=r"PersistentVolume tied .* is tied to the Node w2"):
        cluster.module("talos_upgrade", "w2", talos_allow="rename")
    cluster.lab.kubectl("delete", "persistentvolume", "tied")
    with pytest.raises(Refusal, match="the cluster has a Node w3 already"):
        cluster.module("talos_upgrade", "w2", talos_allow="rename", talos_patches=[AS_W3])

    # The first run dies when the machine is back under its new name.
    with monkeypatch.context() as patched:
        patched.setattr(restart, "_record_image", lambda *_, **__: sys.exit())
        with pytest.raises(SystemExit):
            cluster.module("talos_upgrade", "w2", talos_allow="rename")
    with pytest.raises(Refusal, match=r"being renamed\. Run .*talos\.upgrade"):
        cluster.module("node_drain", "w2", {"state": "uncordoned"})
    cluster.project.run("upgrade").says("w2: Node w2: it is w2new now")
    assert (cluster.lab.get("node", "w2"), cluster.entries()["w2"]["nodeName"]) == (None, "w2new")
    cluster.module("longhorn_disk_register", "w2")
    cluster.wait_for_volumes()
    assert "w2" not in holders(cluster, "last")
    assert not cluster.module("talos_plan")["differs"]


def test_a_stale_node_never_leads_to_the_wipe_of_a_living_machine(cluster):
    inventory = cluster.project.inventory.read_text()
    stale_node(cluster, "w2", cluster.lab.address("w2"))
    stale_node(cluster, "old", cluster.lab.address("w4"))
    warned = warnings_of(cluster, "talos_clusters find_unknown=true")
    assert "kubectl delete node w2" in warned
    assert "talos.remove" not in warned
    cluster.project.drop_host("w4")
    try:
        cluster.project.fail("remove", talos_nodes="old", talos_confirm="old").says("is w4, not old")
    finally:
        cluster.project.inventory.write_text(inventory)
        cluster.lab.kubectl("delete", "node", "w2", "old")
    assert cluster.new_writes() == []


def test_a_host_that_was_renamed_in_the_inventory_is_still_emptied_when_it_is_removed(cluster):
    cluster.add_volume("solo", "w1")
    cluster.project.add_host("talos_worker", "w9", talos_hostname="w1", **cluster.project.drop_host("w1"))
    assert "The record will follow the machine of w1 to its name w9" in notes(cluster)
    assert cluster.module("talos_bootstrap")["changed"]
    assert {"w1", "w9"} & set(cluster.entries()) == {"w9"}

    # What a release that knew machines by their labels has left behind.
    twin = {"data": {"node.w1": json.dumps(cluster.entries()["w9"])}}
    cluster.lab.kubectl("-n", SYSTEM, "patch", "configmap", "bronze-talos", "--patch", json.dumps(twin))
    cluster.project.run("remove", talos_nodes="w9", talos_confirm="w9").says("volume solo (default/solo) move;")
    cluster.wait_for_volumes()
    assert holders(cluster, "solo") - {"w1"}
    assert (cluster.lab.get("node", "w1"), {"w1", "w9"} & set(cluster.entries())) == (None, {"w9"})


def test_a_removed_host_that_trades_names_with_a_member_stays_removed_until_it_is_confirmed(cluster):
    removed, member = cluster.project.drop_host("w9"), cluster.project.drop_host("w3")
    cluster.project.add_host("talos_worker", "w3", **removed)
    cluster.project.add_host("talos_worker", "w9", talos_hostname="w3", **member)
    assert list(cluster.module("talos_plan")["clusters"][0]["skipped"]) == ["w3"]
    # A task for one node has to see the other's entry move too.
    cluster.project.run("site", "--limit=w3", talos_confirm="w3")
    assert [cluster.entries()[host]["nodeName"] for host in ("w3", "w9")] == ["w1", "w3"]


def test_a_node_that_left_the_inventory_can_be_removed_but_its_local_data_only_with_consent(cluster):
    local_volume(cluster, "db", "cp3")
    cluster.project.drop_host("cp3")
    named = {"talos_nodes": "cp3", "talos_confirm": "cp3"}
    cluster.project.fail("remove", **named).says("PersistentVolume db (/var/db): its data is only on this machine")
    assert cluster.new_writes() == []
    run = cluster.project.run("remove", talos_allow="local_data", **named)
    run.says("cp3: it leaves etcd; STATE, EPHEMERAL are wiped; PersistentVolume db (/var/db) will be lost")
    assert (cluster.lab.get("node", "cp3"), cluster.entries()["cp3"]["state"]) == (None, "removed")
    assert cluster.module("talos_clusters find_unknown=true")["unknown"] == []
