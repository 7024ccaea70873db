"""What a rollout does with a user's labels and patches, with a late rerun, and with a network change."""

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import DeadlineExpired, Refusal, TalosError
from ansible_collections.bronze.talos.plugins.module_utils._clients.talos_api import TalosApi
from ansible_collections.bronze.talos.plugins.module_utils._cluster.disruption import guards
from support.rolling import BARE, running_cluster

LATE = {"talos_window_end": "2001-01-01T00:00Z"}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    variables = BARE | {"talos_wait_timeout": 90}
    with running_cluster(tmp_path_factory.mktemp("own"), variables, workers=1, no_storage=True) as up:
        yield up


@pytest.fixture
def cluster(running):
    running.new_writes()
    yield running
    assert running.lab.audit() == []
    assert running.out_of_service() == running.cordoned() == set()


def needing_reboot(value):
    return {"machine": {"env": {"MARK": value}}}


def link(address):
    return {"apiVersion": "v1alpha1", "kind": "LinkConfig", "name": "eth0", "addresses": [{"address": f"{address}/16"}]}


@pytest.mark.parametrize("label", ["reboot", "upgrade", "kubelet", "remove", "shutdown"])
def test_a_label_gets_no_node_past_the_gates_or_the_quorum_check(cluster, label):
    gate = {"name": "never", "api_version": "v1", "kind": "Namespace", "that": "false", "timeout": 1}
    with pytest.raises(DeadlineExpired, match="gate never"):
        cluster.module("node_guards", "w1", {"reason": label}, talos_gates=[gate])

    cluster.module("node_drain", "cp2", {"reason": label})
    try:
        for module in ("node_guards", "node_drain", "longhorn_evacuate"):
            with pytest.raises(Refusal, match="it would have no quorum"):
                cluster.module(module, "cp3", {"reason": label})
        assert cluster.entries()["cp2"]["reason"] == label
        notes = cluster.module("talos_plan")["clusters"][0]["notes"]
        resume = "`ansible-playbook bronze.talos.resume -e talos_nodes=cp2`"
        assert f"cp2: it is out of service ({label}). Put it back with {resume}." in notes
    finally:
        cluster.module("node_drain", "cp2", {"state": "uncordoned"})


def test_patches_that_need_a_reboot_are_reported_and_talos_upgrade_applies_them(cluster):
    options, warnings = {"patches": [needing_reboot("option")]}, []
    assert cluster.module("talos_patch", "w1", options, warnings=warnings)["action"] == "wait"
    assert "talos_upgrade the same patches" in "".join(warnings)

    assert cluster.module("talos_upgrade", "w1", options)["changed"]

    assert cluster.module("talos_patch", "w1", options)["action"] == "none"
    cluster.module("talos_upgrade", "w1")


@pytest.mark.parametrize("module", ["talos_upgrade", "talos_maintenance phase=begin"])
def test_a_control_plane_is_not_upgraded_without_a_snapshot(cluster, tmp_path, module):
    wanted = {"talos_schematic": cluster.new_schematic(), "talos_backup_dir": str(tmp_path)}

    cluster.module(module, "cp1", **wanted)

    assert len(list(tmp_path.glob("etcd-lab-*"))) == 1
    # Back to the inventory's image, which also ends an unfinished maintenance.
    cluster.module("talos_upgrade", "cp1", talos_schematic={}, talos_backup_dir=str(tmp_path))


class Killed(BaseException):
    """Nothing catches it, so the run cleans up as little as a killed one."""


def upgrade_until(cluster, monkeypatch, moment, **variables):
    call = TalosApi.call

    def die(*_):
        raise Killed

    def die_at_the_call(api, target, *arguments, **options):
        if arguments[0] in ("upgrade", "reboot"):
            raise Killed
        return call(api, target, *arguments, **options)

    with monkeypatch.context() as patched:
        if moment == "drained":
            patched.setattr(guards, "clear", die)
        else:
            patched.setattr(TalosApi, "call", die_at_the_call)
        with pytest.raises(Killed):
            cluster.module("talos_upgrade", "w1", **variables)
    assert cluster.cordoned() == {"w1"}
    cluster.new_writes()


@pytest.mark.parametrize("moment", ["drained", "staged"])
def test_after_the_window_a_node_that_has_not_gone_down_is_returned_to_service(cluster, monkeypatch, moment):
    wanted = {"talos_version": "v1.12.7", "talos_patches": [needing_reboot("late")]}
    upgrade_until(cluster, monkeypatch, moment, **wanted)

    assert cluster.module("talos_upgrade", "w1", **wanted, **LATE)["changed"]

    assert cluster.restarted() == []
    assert (cluster.plan()["w1"]["action"], cluster.plan()["w1"]["staged"]) == ("none", [])


def test_the_playbook_returns_it_too_and_runs_the_hook_that_ends_its_maintenance(cluster, monkeypatch):
    upgrade_until(cluster, monkeypatch, "drained", talos_version="v1.12.7")
    hook = cluster.lab.directory / "after.yml"
    hook.write_text("- ansible.builtin.debug: {msg: 'alerts are on for {{ inventory_hostname }}'}")

    run = cluster.project.run("upgrade", talos_version="v1.12.7", talos_after_node_tasks=str(hook), **LATE)

    run.says("Wave 1: w1: return to service", "alerts are on for w1", "w1 is left for the next run")
    assert cluster.new_writes() == []


def test_a_network_change_that_cuts_the_node_off_is_rolled_back_and_never_booted(cluster):
    patches = [link("10.255.0.7"), needing_reboot("network")]
    with pytest.raises(TalosError, match="has rolled back to its old config"):
        cluster.module("talos_upgrade", "w1", talos_patches=patches, talos_try_timeout=10, talos_wait_timeout=30)

    assert cluster.restarted() == []
    assert "10.255.0.7" not in cluster.config("w1", "persistent")


def test_a_control_plane_with_a_new_address_is_refused_before_the_drain(cluster):
    address = cluster.lab.address("cp2")
    moved = address.rpartition(".")[0] + ".78"
    patches = [link(moved), {"cluster": {"etcd": {"advertisedSubnets": [f"{moved}/32"]}}}]
    cluster.project.set("cp2", ansible_host=moved, talos_maintenance_address=address, talos_patches=patches)
    writes = cluster.lab.command("writes")
    try:
        for module, options in (("talos_upgrade", {}), ("talos_upgrade", {"reboot": True})):
            with pytest.raises(Refusal, match=r"cp2: ansible_host: .*First .*talos\.site.*Then "):
                cluster.module(module, "cp2", options)
    finally:
        cluster.project.set("cp2", ansible_host=address, talos_maintenance_address=None, talos_patches=None)
    assert cluster.lab.command("writes") == writes


def test_a_control_plane_tries_a_network_change_before_its_reboot(cluster):
    patches = [{"machine": {"sysctls": {"net.core.somaxconn": "8192"}}}, needing_reboot("both")]

    cluster.module("talos_upgrade", "cp3", talos_patches=patches)

    assert cluster.new_rpcs() == [*["ApplyConfiguration"] * 3, "Reboot"]
    assert cluster.module("talos_patch", "cp3", talos_patches=patches)["action"] == "none"


@pytest.mark.parametrize(("host_number", "with_it"), [(77, "config"), (79, "image")])
def test_a_worker_moves_to_its_new_address_first_and_then_reboots_once(cluster, host_number, with_it):
    address = cluster.rows()["w1"]["address"]
    moved = f"{address.rpartition('.')[0]}.{host_number}"
    patches = [link(moved), needing_reboot("moved")]
    cluster.project.set("w1", ansible_host=moved, talos_maintenance_address=address, talos_patches=patches)
    if with_it == "image":
        cluster.project.set("w1", talos_schematic=cluster.new_schematic())

    cluster.module("talos_upgrade", "w1")

    assert cluster.restarted() == ["w1"]
    assert (cluster.rows()["w1"]["address"], cluster.plan()["w1"]["action"]) == (moved, "none")
