"""From contract v1.12 to v1.13 and on to v1.14, on Talos 1.14. The tests tell one story, in order."""

import json
from base64 import b64encode

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal, TalosError
from ansible_collections.bronze.talos.plugins.module_utils._config.compare import compare
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine_config import MachineConfig
from support.lab import needs_talosctl, wait_until
from support.rolling import running_cluster

pytestmark = [needs_talosctl(14), pytest.mark.long, pytest.mark.extended]
OLD_KEY = b64encode(b"an older key, of thirty-two byte").decode()
PATCH = """
machine:
  kubelet: {extraArgs: {max-pods: 150}}
  nodeLabels: {example.com/rack: a}
cluster:
  apiServer: {certSANs: [api.example]}
"""
CONSENT = {"talos_confirm_contract": "v1.14"}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    directory = tmp_path_factory.mktemp("documents")
    patches = directory / "clusters" / "lab" / "group_patches" / "all"
    patches.mkdir(parents=True)
    (patches / "own.yaml").write_text(PATCH)
    (patches / "key.secret.yaml").write_text(f"cluster: {{aescbcEncryptionSecret: {OLD_KEY}}}")
    variables = {"talos_config_contract": "v1.12", "talos_gitops": "none", "talos_kube_proxy": "enabled"}
    # Only the real API server can tell whether the new encryption providers read the old Secrets.
    with running_cluster(directory, variables, workers=2, spare=2, talos_version="v1.14.0", in_memory=False) as running:
        running.lab.kubectl("create", "secret", "generic", "from-before", "--from-literal=a=b")
        running.nodes_before = node_marks(running)
        yield running


def node_marks(cluster):
    nodes = cluster.lab.get("nodes")
    return {each["metadata"]["name"]: (each["metadata"]["labels"], each["spec"].get("taints")) for each in nodes}


def record(cluster):
    data = cluster.lab.get("configmap", "bronze-talos", "kube-system")["data"]
    return data["contract"], json.loads(data.get("journal", "{}")).get("contract_move", {}).get("target")


def applied(cluster):
    writes = cluster.new_writes()
    assert {call["rpc"] for call in writes} <= {"ApplyConfiguration"}
    return [call["host"] for call in writes]


def providers(cluster, host):
    document = MachineConfig(cluster.config(host)).documents["KubeEtcdEncryptionConfig"]
    return document["config"]["resources"][0]["providers"]


def test_v1_13_has_the_same_layout_so_only_the_record_changes(cluster):
    cluster.project.set(talos_config_contract="v1.13")
    result = cluster.module("talos_operation name=contract_move", talos_confirm_contract="v1.13")
    assert (result["finished"], record(cluster), applied(cluster)) == (True, ("v1.13", None), [])
    assert not cluster.module("talos_plan")["differs"]


def test_check_mode_lists_what_differs_and_writes_nothing(cluster):
    cluster.project.set(talos_config_contract="v1.14")
    writes = cluster.lab.command("writes")
    run = cluster.project.run("upgrade", "--check", "-vvv", **CONSENT)
    run.says("w1, w2: machine.kubelet.extraMounts: KubeletConfig has no mounts")
    run.says("Move from contract v1.13 to v1.14 without a reboot, in this order: w1, cp2, cp3, cp1, w2")
    run.says("Write new patch files", "group_patches/all/key.contract-v1.14.secret.yaml")
    assert OLD_KEY not in run.output
    assert (cluster.lab.command("writes"), list(cluster.lab.cluster_dir.rglob("*v1.14*"))) == (writes, [])


def test_it_does_not_begin_while_a_member_is_unreachable(cluster):
    cluster.project.set("w2", ansible_host=cluster.lab.address("spare2"))
    cluster.lab.fault("down", "spare2")
    try:
        with pytest.raises(Refusal, match=r"w2: all members move to contract v1\.14, and it does not answer"):
            cluster.module("talos_operation name=contract_move", limit=["cp1", "w1"], **CONSENT)
    finally:
        cluster.lab.fault("up", "spare2")
        cluster.project.set("w2", ansible_host=cluster.lab.address("w2"))
    assert (record(cluster), applied(cluster)) == (("v1.13", None), [])


def test_a_kept_default_that_was_edited_away_is_refused(cluster):
    kept = cluster.project.write("kept_defaults/v1.14/controlplane.yaml", "")
    replaced = cluster.project.write("group_patches/all/key.contract-v1.14.secret.yaml", "")
    with pytest.raises(Refusal, match=r"cp1, cp2, cp3: .*KubeEtcdEncryptionConfig\.config\.resources") as refusal:
        cluster.module("talos_operation name=contract_move", **CONSENT)
    kept.unlink()
    replaced.unlink()
    assert OLD_KEY not in str(refusal.value)
    assert (record(cluster), applied(cluster)) == (("v1.13", None), [])


def test_a_canary_that_fails_gets_its_old_config_and_no_other_node_is_moved(cluster):
    before = cluster.config("w1")
    with cluster.fault("fragile-kubelet", "w1"), pytest.raises(TalosError, match="w1 has its old config"):
        cluster.module("talos_operation name=contract_move", talos_wait_timeout=8, **CONSENT)
    assert (applied(cluster), cluster.config("w1")) == (["w1", "w1"], before)
    cluster.project.talosctl(cluster.lab.address("w1"), "service", "kubelet", "restart")
    cluster.new_writes()


def test_a_limited_move_stays_unfinished_holds_all_else_up_and_can_be_taken_back(cluster):
    before = {host: cluster.config(host) for host in ("w1", "cp2")}
    assert not cluster.module("talos_operation name=contract_move", "w1", limit=["w1", "cp2"])["finished"]
    assert (record(cluster), applied(cluster)) == (("v1.13", "v1.14"), ["w1", "cp2"])
    for contract in ("v1.13", "v1.14"):
        with pytest.raises(Refusal, match=r"move from v1\.13 to v1\.14 is unfinished"):
            cluster.module("talos_patch", "w1", talos_config_contract=contract)
    newer = {"limit": ["w1", "cp2"], "talos_kubernetes_version": "v1.34.4"}
    assert not cluster.module("talos_operation name=kubernetes", **newer)["changed"]
    warnings, late = [], {"talos_window_end": "2000-01-01T00:00"}
    assert not cluster.module("talos_operation name=contract_move", warnings=warnings, **late)["changed"]
    assert any("not yet on contract" in each for each in warnings)
    with cluster.fault("kubelet-down", "w1"):
        wait_until(lambda: not cluster.rows()["w1"]["ready"], "w1 to be missed")
        with pytest.raises(TalosError, match=r"w1 to be healthy.*No further node was moved"):
            cluster.module("talos_operation name=contract_move", talos_wait_timeout=2)
    assert applied(cluster) == []
    cluster.module("talos_operation name=contract_move", talos_config_contract="v1.13", talos_confirm_contract="v1.13")
    # The workers that never left v1.13 have proven it, so the way back needs no canary.
    assert (record(cluster), applied(cluster)) == (("v1.13", None), ["cp2", "w1"])
    assert not any(compare(MachineConfig(text), MachineConfig(cluster.config(host))) for host, text in before.items())


def test_upgrade_moves_a_canary_first_and_then_upgrades_kubernetes(cluster):
    cluster.project.set(talos_kubernetes_version="v1.34.4")
    cluster.project.run("upgrade", **CONSENT)
    writes = cluster.new_writes()
    assert [(call["rpc"], call["host"]) for call in writes[:6]] == [
        *(("ApplyConfiguration", host) for host in ("w1", "cp2", "cp3")),
        ("ServiceRestart", "cp1"),
        *(("ApplyConfiguration", host) for host in ("cp1", "w2")),
    ]
    assert {row["kubernetes"] for row in cluster.rows().values()} == {"v1.34.4"}
    assert (record(cluster), node_marks(cluster), cluster.lab.audit()) == (("v1.14", None), cluster.nodes_before, [])
    bundle = yaml.safe_load((cluster.lab.cluster_dir / "secrets.yaml").read_text())
    assert providers(cluster, "cp3") == [
        {"secretbox": {"keys": [{"name": "key2", "secret": bundle["secrets"]["secretboxencryptionsecret"]}]}},
        {"aescbc": {"keys": [{"name": "key1", "secret": OLD_KEY}]}},
        {"identity": {}},
    ]
    secret = cluster.project.cluster_dir / "out" / "kubeconfig"
    assert cluster.lab.kubectl("--kubeconfig", secret, "get", "secret", "from-before", "-ojsonpath={.data.a}") == "Yg=="


def test_later_runs_change_nothing_also_without_the_old_patches(cluster):
    warnings = []
    assert not cluster.module("talos_plan", warnings=warnings)["differs"]
    assert any("group_patches/all/own.yaml: a newer form" in each for each in warnings)
    for name in ("own.yaml", "key.secret.yaml"):
        (cluster.lab.cluster_dir / "group_patches" / "all" / name).unlink()
    assert not cluster.module("talos_operation name=upgrade", **CONSENT)["changed"]
    assert (cluster.project.run("site").changed, cluster.new_writes()) == (set(), [])


def test_a_control_plane_that_comes_later_gets_the_same_providers_or_is_refused(cluster):
    cluster.project.add_host("talos_controlplane", "cp4", ansible_host=cluster.lab.address("spare1"))
    needed = cluster.lab.cluster_dir / "group_patches" / "all" / "key.contract-v1.14.secret.yaml"
    aside = needed.rename(needed.with_suffix(".aside"))
    with pytest.raises(Refusal, match=rf"cp4: .*{needed.name}: this checkout lacks it"):
        cluster.module("talos_patch", "cp4")
    needed.with_name(".gitignore").unlink()
    with pytest.raises(Refusal, match="cp4: its encryption providers: they are not those of the running"):
        cluster.module("talos_patch", "cp4")
    aside.rename(needed)
    cluster.project.run("site")
    assert providers(cluster, "spare1") == providers(cluster, "cp1")
    assert cluster.lab.audit() == []
