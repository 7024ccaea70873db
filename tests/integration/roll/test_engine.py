"""What the engine promises of an upgrade: one task is enough, planning only reads, and check mode sees to the end."""

from dataclasses import replace

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal, TalosError
from ansible_collections.bronze.talos.plugins.module_utils._contracts.guard import Guard
from ansible_collections.bronze.talos.plugins.module_utils._presets.registry import PRESETS
from support.memory.forks import Checkpoint
from support.rolling import BARE, running_cluster

UPGRADE = "talos_operation name=upgrade"
TALOS, KUBERNETES = "v1.12.7", "v1.35.2"
BOTH = {"talos_version": TALOS, "talos_kubernetes_version": KUBERNETES}
MOVE = {"talos_config_contract": "v1.12", "talos_confirm_contract": "v1.12"}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    variables = {**BARE, "talos_config_contract": "v1.11"}
    directory = tmp_path_factory.mktemp("engine")
    with running_cluster(directory, variables, workers=1, spare=1, no_storage=True, in_memory=True) as running:
        yield running


@pytest.fixture(scope="module")
def in_a_copy(cluster):
    """Runs a case on a copy of the cluster, so that every case begins alike."""
    return Checkpoint(cluster.lab).run


def snapshots(cluster):
    return list(cluster.lab.cluster_dir.glob("out/snapshots/*"))


def talos_writes(cluster):
    """The nodes pull their installer side by side, so the order of those calls says nothing."""
    writes = [(call["rpc"], call["host"]) for call in cluster.new_writes()]
    first = next(index for index, (rpc, _) in enumerate(writes) if rpc != "ImagePull")
    return sorted(writes[:first]) + writes[first:]


@pytest.mark.extended
def test_one_task_upgrades_talos_and_then_kubernetes_with_the_writes_of_the_playbook(cluster, in_a_copy):
    def outcome():
        assert {(row["talos"], row["kubernetes"]) for row in cluster.rows().values()} == {(TALOS, KUBERNETES)}
        assert (cluster.out_of_service(), cluster.cordoned(), cluster.lab.audit()) == (set(), set(), [])
        assert not cluster.is_locked()
        return talos_writes(cluster), len(snapshots(cluster))

    def by_the_module():
        assert cluster.module(UPGRADE, **BOTH)["changed"]
        assert not cluster.module(UPGRADE, **BOTH)["changed"]
        return outcome()

    def by_the_playbook():
        cluster.project.run("upgrade", **BOTH)
        return outcome()

    writes, saved = in_a_copy(by_the_module)
    assert (writes, saved) == in_a_copy(by_the_playbook)
    rpcs = [rpc for rpc, _ in writes]
    assert (rpcs.count("Upgrade"), saved) == (4, 1)
    assert rpcs[-1] == "ApplyConfiguration"


def write_to_kubernetes(session):
    body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "too-early"}}
    session.kubernetes.request("POST", "/api/v1/namespaces/default/configmaps", body=body)


def write_to_talos(session):
    session.talos.call(session.cluster.node("w1").address, "reboot", "--wait=false")


@pytest.mark.parametrize("write", [write_to_kubernetes, write_to_talos])
@pytest.mark.parametrize("question", ["problems_with", "prepare"])
def test_a_write_during_planning_is_refused(cluster, in_a_copy, question, write):
    """The first plan asks `problems_with`. `prepare` is asked in the middle of the run, under the Lease."""

    def careless_guard(session):
        guard = Guard()
        setattr(guard, question, lambda _: write(session))
        return guard

    def case():
        presets = replace(PRESETS, guards=[*PRESETS.guards, careless_guard])
        with pytest.raises(TalosError, match="A write was attempted in check mode or in planning"):
            cluster.module("talos_operation name=reboot", talos_nodes="w1", presets=presets)
        assert (cluster.new_writes(), cluster.lab.get("configmap", "too-early", "default")) == ([], None)
        assert cluster.out_of_service() == cluster.cordoned() == set()

    in_a_copy(case)


@pytest.mark.parametrize("other", ["earlier", "later"])
def test_no_cluster_is_touched_if_the_plan_of_another_is_refused(cluster, in_a_copy, other):
    """A lab has only one Kubernetes, so the other cluster is one that is not installed yet."""

    def case():
        address = cluster.lab.address("spare1")
        own = {"ansible_host": address, "talos_cluster_name": other, "talos_endpoint": f"https://{address}:6443"}
        cluster.project.add_host("talos_controlplane", "other1", talos_schedule_on_controlplanes=True, **own)
        cluster.lab.cluster_dir.with_name(other).mkdir()
        if other == "earlier":
            for host in ("cp1", "cp2", "cp3"):
                cluster.project.add_host("talos_controlplane", host, **cluster.project.drop_host(host))
        cluster.module("talos_secrets", "other1", limit=["other1"])
        writes = cluster.lab.command("writes")
        with pytest.raises(Refusal) as refusal:
            cluster.module(f"{UPGRADE} plan_only=true", talos_version=TALOS)
        assert [problem.subject for problem in refusal.value.problems] == [f"cluster {other}"]
        with pytest.raises(Refusal, match="one cluster at a time"):
            cluster.module(UPGRADE, talos_version=TALOS)
        assert (cluster.lab.command("writes"), snapshots(cluster)) == (writes, [])

        with pytest.raises(Refusal) as refusal:
            cluster.module(f"{UPGRADE} plan_only=true", talos_version="v1.12.5")
        assert f"cluster {other}" in str(refusal.value)
        assert "would be a downgrade" in str(refusal.value)

    in_a_copy(case)


@pytest.mark.parametrize(
    ("variables", "phrases"),
    [
        pytest.param(BOTH, ["Wave 4: w1: Talos v1.12.6"], id="talos-and-kubernetes"),
        pytest.param(
            {**MOVE, "talos_kubernetes_version": KUBERNETES},
            ["Write new patch files", "Wave 1: w1: contract v1.11 to v1.12, with a reboot"],
            id="contract-and-kubernetes",
        ),
    ],
)
def test_check_mode_predicts_the_steps_that_depend_on_earlier_ones(cluster, in_a_copy, variables, phrases):
    def case():
        writes, files = cluster.lab.command("writes"), set(cluster.lab.cluster_dir.rglob("*"))
        run = cluster.project.run("upgrade", "--check", **variables)
        run.says(*phrases, f"Kubernetes v1.34.3 to {KUBERNETES}", f"w1: kubelet v1.34.3 to {KUBERNETES}")
        assert run.changed == {"cp1", "cp2", "cp3", "w1"}
        assert "is deferred" not in run.text
        assert cluster.module(UPGRADE, check_mode=True, **variables)["changed"]
        assert (cluster.lab.command("writes"), set(cluster.lab.cluster_dir.rglob("*"))) == (writes, files)

    in_a_copy(case)


def test_check_mode_predicts_no_change_if_there_is_nothing_to_do(cluster, in_a_copy):
    assert not in_a_copy(lambda: cluster.module(UPGRADE, check_mode=True)["changed"])


def test_one_task_moves_the_contract_and_then_upgrades_kubernetes(cluster, in_a_copy):
    def case():
        cluster.project.set(**MOVE, talos_kubernetes_version=KUBERNETES)
        assert cluster.module(UPGRADE)["changed"]
        assert cluster.restarted()[0] == "w1"
        assert {row["kubernetes"] for row in cluster.rows().values()} == {KUBERNETES}
        assert (cluster.module("talos_plan")["differs"], cluster.lab.audit()) == (False, [])

    in_a_copy(case)
