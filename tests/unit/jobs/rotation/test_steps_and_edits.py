from itertools import combinations, pairwise
from types import SimpleNamespace

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._config.compare import compare
from ansible_collections.bronze.talos.plugins.module_utils._operations.rotation.edits import (
    Level,
    also_encrypted,
    edited,
    final_levels,
)
from ansible_collections.bronze.talos.plugins.module_utils._operations.rotation.objects import restarts_harmlessly
from ansible_collections.bronze.talos.plugins.module_utils._operations.rotation.secrets import Bundles
from ansible_collections.bronze.talos.plugins.module_utils._operations.rotation.steps import gaps, plan_steps
from ansible_collections.bronze.talos.plugins.module_utils._operations.upgrade import reboot as going_down
from ansible_collections.bronze.talos.plugins.module_utils._operations.upgrade.work import Work
from ansible_collections.bronze.talos.plugins.module_utils._talos.bundle import PLACES, Bundle
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine_config import MachineConfig
from lab.kube.trust import Secrets
from support.offline import PaperCluster, bundle_text

CHOICES = [chosen for size in (1, 2, len(PLACES)) for chosen in combinations(PLACES, size)]
AESCBC = "bGFiLWFlc2NiYy1rZXktb2YtMzItY2hhcmFjdGVycyE="


@pytest.fixture(scope="module")
def paper(tmp_path_factory):
    cluster = PaperCluster(tmp_path_factory.mktemp("paper"))
    session = cluster.context().session
    fresh = Bundle.parse(bundle_text(1), "fresh")
    cluster.bundles = Bundles.replacing(session.bundle, fresh, PLACES)
    cluster.before = {host: cluster.render(host) for host in ("cp1", "w1")}
    cluster.after = {host: cluster.render(host, talos_secrets=cluster.bundles.new.text) for host in ("cp1", "w1")}
    return cluster


def stages(paper, host, secrets, overlaps):
    role, configs = "controlplane" if host == "cp1" else "worker", [paper.before[host]]
    for step in (step for step in plan_steps(secrets, overlaps) if role in step.roles):
        configs.append(edited(configs[-1], paper.bundles, step.levels))
        assert edited(configs[-1], paper.bundles, step.levels) is configs[-1]
    return configs


@pytest.mark.parametrize("host", ["cp1", "w1"])
@pytest.mark.parametrize("overlaps", [False, True])
def test_the_last_pass_leaves_what_the_new_bundle_renders(paper, host, overlaps):
    assert compare(paper.before[host], paper.after[host])
    assert compare(stages(paper, host, PLACES, overlaps)[-1], paper.after[host]) == []


@pytest.mark.parametrize("host", ["cp1", "w1"])
def test_no_choice_of_secrets_leaves_a_node_short_of_the_end(paper, host):
    for secrets in CHOICES:
        wanted = edited(paper.before[host], paper.bundles, final_levels(list(secrets)))
        assert compare(stages(paper, host, secrets, overlaps=True)[-1], wanted) == [], secrets


def test_control_planes_that_are_one_pass_apart_understand_each_other(paper):
    seen = [Secrets.of(config.documents.values()) for config in stages(paper, "cp1", PLACES, overlaps=True)]
    for behind, ahead in pairwise(seen):
        assert not list(ahead.quarrels_with(behind))
        assert ahead.etcd.agrees_with(behind.etcd)
    assert len(list(seen[0].quarrels_with(seen[-1]))) == 4


def test_what_holds_the_old_secrets_is_renewed_before_they_are_dropped():
    names = [step.name for step in plan_steps(PLACES, overlaps=True)]
    assert names[1:10] == ["accept", "switch", "issue", "restart pods", "rewrite", "trustd", "reboot", "rejoin", "drop"]
    assert (names[0], names[10:12]) == ("disconnect first", ["disconnect", "forget"])


def test_authorities_that_the_user_accepts_stay(paper):
    main = paper.before["cp1"].main
    config = paper.before["cp1"].with_document(
        "v1alpha1", {**main, "machine": {**main["machine"], "acceptedCAs": [{"crt": "own"}]}}
    )
    for level in Level:
        config = edited(config, paper.bundles, {"talos_ca": level})
    assert config.main["machine"]["acceptedCAs"] == [{"crt": "own"}]


def test_an_aescbc_key_reads_until_the_last_pass_and_is_then_gone(paper):
    old = paper.bundles.old.data
    secrets = {"bootstraptoken": old["secrets"]["bootstraptoken"], "aescbcencryptionsecret": AESCBC}
    bundles = Bundles.replacing(Bundle({**old, "secrets": secrets}, "old"), paper.bundles.new, ["secretbox"])
    config, orders = (
        MachineConfig(f"machine: {{type: controlplane}}\ncluster: {{aescbcEncryptionSecret: {AESCBC}}}"),
        [],
    )
    for level in (Level.ACCEPT, Level.ISSUE):
        config = edited(config, bundles, {"secretbox": level})
        providers = config.documents["KubeEtcdEncryptionConfig"]["config"]["resources"][0]["providers"]
        orders.append([kind for provider in providers for kind in provider])
    assert orders == [["aescbc", "secretbox", "identity"], ["secretbox", "aescbc", "identity"]]
    assert bundles.new.aescbc_key is None
    last = edited(config, bundles, {"secretbox": Level.DROP})
    assert last.main["cluster"] == {"secretboxEncryptionSecret": bundles.new.secretbox_key}


def test_an_aescbc_key_from_a_patch_stays(paper):
    fields = {"secretboxEncryptionSecret": paper.bundles.old.secretbox_key, "aescbcEncryptionSecret": AESCBC}
    config = MachineConfig(f"machine: {{type: controlplane}}\ncluster: {fields}")
    for level in Level:
        config = edited(config, paper.bundles, {"secretbox": level})
    assert config.main["cluster"] == fields | {"secretboxEncryptionSecret": paper.bundles.new.secretbox_key}


def test_what_else_the_key_encrypts_is_found(paper):
    config = edited(paper.before["cp1"], paper.bundles, {"secretbox": Level.ACCEPT})
    assert also_encrypted(config, paper.bundles.old) == []
    wider = MachineConfig(config.text.replace("- secrets\n", "- configmaps\n"))
    assert also_encrypted(wider, paper.bundles.old) == ["configmaps"]


def test_gaps_depend_on_the_version_and_on_kubespan():
    assert set(gaps(PLACES, overlaps=True, has_kubespan=False)) == {"kubernetes_ca"}
    assert set(gaps(["discovery", "service_account"], overlaps=False, has_kubespan=True)) == {
        "discovery",
        "service_account",
    }


@pytest.mark.parametrize(
    ("owner", "volume", "restarts"),
    [
        ("DaemonSet", {"hostPath": {}}, True),
        ("ReplicaSet", {"emptyDir": {}}, True),
        ("ReplicaSet", {"hostPath": {}}, False),
        ("ReplicaSet", {"persistentVolumeClaim": {"claimName": "data"}}, False),
        ("StatefulSet", {"emptyDir": {}}, False),
    ],
)
def test_only_agents_and_stateless_replicas_are_evicted_outside_a_turn(owner, volume, restarts):
    metadata = {"namespace": "default", "ownerReferences": [{"kind": owner}]}
    token = {"projected": {"sources": [{"serviceAccountToken": {}}]}}
    assert restarts_harmlessly({"metadata": metadata, "spec": {"volumes": [token, volume]}}) is restarts
    assert not restarts_harmlessly({"metadata": metadata, "spec": {"volumes": [volume]}})


@pytest.mark.parametrize("stays_staged", [False, True])
def test_a_worker_that_did_not_reboot_keeps_the_token_staged_that_its_next_boot_needs(monkeypatch, stays_staged):
    dropped = []
    monkeypatch.setattr(going_down, "observe", lambda _, node: node)
    monkeypatch.setattr(going_down, "drop_staged", lambda _, machine: dropped.append(machine))
    work = Work(None, SimpleNamespace(node="w1", armed=None), "upgrade", stays_staged)
    going_down._revert(SimpleNamespace(talos=None), work, armed="not this run's")
    assert dropped == ([] if stays_staged else ["w1"])
