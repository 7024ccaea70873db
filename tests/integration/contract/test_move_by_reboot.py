"""From contract v1.11 to v1.12, which Talos 1.12 takes only with a reboot. The tests tell one story, in order."""

import subprocess

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from support.lab import BIN
from support.rolling import BARE, running_cluster

pytestmark = pytest.mark.also_real
CONSENT = {"talos_confirm_contract": "v1.12", "talos_allow": "downtime"}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    variables = {**BARE, "talos_config_contract": "v1.11"}
    with running_cluster(tmp_path_factory.mktemp("reboot"), variables, controlplanes=1, workers=1) as running:
        running.project.set(talos_config_contract="v1.12")
        yield running


def refusal(cluster, module="talos_operation name=upgrade defer_rollouts=true", **keywords):
    with pytest.raises(Refusal) as refused:
        cluster.module(module, **keywords)
    assert cluster.new_writes() == []
    return str(refused.value)


def test_other_work_is_refused_and_told_how_to_move(cluster):
    for module, options in (("talos_plan", {"purpose": "apply"}), ("talos_patch", {}), ("talos_upgrade", {})):
        assert "bronze.talos.upgrade -e talos_confirm_contract=v1.12" in refusal(cluster, module, options=options)


def test_a_move_takes_no_other_change_along(cluster):
    cluster.project.set("w1", talos_hostname="other")
    said = refusal(cluster, talos_node_taints={"a": "NoSchedule"}, **CONSENT | {"talos_allow": "rename,downtime"})
    cluster.project.set("w1", talos_hostname=None)
    assert "w1: talos_hostname: HostnameConfig.hostname: the node runs `w1` and would get `other`" in said
    assert "cp1: talos_node_taints: KubeNodeConfig.taints.a: the node runs no value and would get `NoSchedule`" in said
    assert "takes a run of its own" in refusal(cluster, talos_version="v1.12.7", **CONSENT)
    assert not (cluster.lab.cluster_dir / "kept_defaults").exists()


def test_a_member_that_the_inventory_lacks_stops_it(cluster):
    own = cluster.project.drop_host("w1")
    try:
        said = refusal(cluster, talos_schedule_on_controlplanes=True, **CONSENT)
    finally:
        cluster.project.add_host("talos_worker", "w1", **own)
    assert "w1: all members move to contract v1.12, and the inventory lacks it" in said


def test_files_are_written_neither_in_check_mode_nor_where_they_would_vanish(cluster, monkeypatch):
    assert cluster.module("talos_operation name=upgrade defer_rollouts=true", check_mode=True, **CONSENT)["waves"] == [
        ["w1"],
        ["cp1"],
    ]
    assert cluster.module("talos_upgrade", "w1", check_mode=True, **CONSENT)["changed"]
    monkeypatch.chdir(cluster.lab.directory)
    monkeypatch.setattr("support.in_process.PlainController.under_awx", True)
    assert "the patches for contract v1.12 would vanish with this job" in refusal(cluster, **CONSENT)
    assert not (cluster.lab.cluster_dir / "kept_defaults").exists()


def test_without_consent_only_the_files_are_written(cluster):
    assert "which needs consent" in refusal(cluster, talos_confirm_contract="v1.13")
    assert (cluster.lab.cluster_dir / "kept_defaults" / "v1.12" / "worker.yaml").exists()
    assert not cluster.module("talos_plan", talos_config_contract="v1.11")["differs"]


def test_upgrade_moves_a_worker_first_and_a_second_run_has_nothing_to_do(cluster):
    project, password = cluster.project, cluster.lab.directory / "password"
    password.write_text("opens")
    vault = ("--vault-password-file", password)
    # It says what the node runs already, so only its form is new.
    old = project.write("host_patches/w1/name.yaml.j2", 'machine: {network: {hostname: "{{ inventory_hostname }}"}}')
    subprocess.run(
        [BIN / "ansible-vault", "encrypt", *vault, old], check=True, stdin=subprocess.DEVNULL, capture_output=True
    )
    cluster.lab.expect("quorum-lost")

    project.run("upgrade", *map(str, vault), **CONSENT).says("each config means what it does now.")

    assert cluster.restarted() == ["w1", "cp1"]
    assert "kind: HostnameConfig" in cluster.config("w1")
    new = old.with_name("name.contract-v1.12.yaml.j2")
    assert new.read_text().startswith("$ANSIBLE_VAULT;")
    subprocess.run(
        [BIN / "ansible-vault", "decrypt", *vault, new], check=True, stdin=subprocess.DEVNULL, capture_output=True
    )
    assert 'hostname: "{{ inventory_hostname }}"' in new.read_text()
    new.unlink()
    old.unlink()
    assert not cluster.module("talos_plan")["differs"]
    assert not cluster.module("talos_operation name=upgrade")["changed"]
    assert (cluster.out_of_service(), cluster.lab.audit()) == (set(), [])
    assert "a contract is never lowered" in refusal(
        cluster, talos_config_contract="v1.11", talos_confirm_contract="v1.11"
    )
