"""Task options against the inventory, and the states that check mode predicts."""

import json

import pytest
from ansible.parsing.vault import VaultLib, VaultSecret

from support.memory.forks import Checkpoint
from support.module_pages import run_task
from support.rolling import BARE, running_cluster

pytestmark = pytest.mark.extended

NEEDS_REBOOT = {"machine": {"env": {"MARK": "one"}}}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("results"), BARE, controlplanes=1, workers=1, in_memory=True) as up:
        yield up


@pytest.fixture(scope="module")
def in_a_copy(cluster):
    return Checkpoint(cluster.lab).run


def on_w1(cluster, module, options=None, *arguments, **keywords):
    return run_task(cluster.project, module, options, *arguments, hosts="w1", **keywords)


@pytest.mark.parametrize(
    ("module", "options", "shown"),
    [
        ("talos_patch", {"patches": [{"machine": {"sysctls": {"vm.swappiness": "7"}}}]}, "+ '7'"),
        ("longhorn_disk_register", {"tags": ["nvme"]}, "nvme"),
        ("talos_upgrade", {"version": "v1.12.7", "patches": [NEEDS_REBOOT]}, "MARK"),
    ],
)
def test_check_mode_predicts_the_state_afterwards(cluster, in_a_copy, module, options, shown):
    def case():
        writes = cluster.lab.command("writes")
        predicted, run = on_w1(cluster, module, options, "--check", "--diff")
        run.says(shown)
        assert (predicted["changed"], cluster.lab.command("writes")) == (True, writes)

        real, _ = on_w1(cluster, module, options)

        unknown = {"boot_id": None} if module == "talos_upgrade" else {}
        assert (predicted["before"], predicted["after"]) == (real["before"], real["after"] | unknown)
        assert real["before"] != real["after"]

    in_a_copy(case)


def test_work_that_is_not_done_is_not_in_the_state_afterwards(cluster, in_a_copy):
    def case():
        waiting, _ = on_w1(cluster, "talos_patch", {"patches": [NEEDS_REBOOT]})
        late = {"talos_window_end": "2001-01-01T00:00Z"}
        too_late, _ = on_w1(cluster, "talos_upgrade", {"version": "v1.12.7"}, "--check", vars=late)
        for result in (waiting, too_late):
            assert (result["changed"], result["after"]) == (False, result["before"])

    in_a_copy(case)


def test_only_a_value_that_differs_from_the_inventory_is_drift(cluster, in_a_copy):
    def case():
        cluster.project.set("w1", talos_storage_reserved="50Gi", talos_storage_tags=["ssd"])
        task_vars = {"talos_storage_tags": ["nvme"]}
        result, run = on_w1(cluster, "longhorn_disk_register", {"reserved": "50GiB"}, vars=task_vars)
        run.says("talos_storage_tags: the task replaces the inventory's whole value")
        assert result["inventory_drift"] == ["talos_storage_tags"]

    in_a_copy(case)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"version": "v1.12.5"}, "downgrade"),
        ({"image": "registry.invalid/installer:v1.12.7"}, "Give the task version: v1.12.7 too"),
        ({"image": "registry.invalid/installer", "schematic": {}}, "Remove one or the other"),
        ({"extensions": ["intel-ucode"], "reboot": True}, "Leave out either extensions or reboot"),
    ],
)
def test_options_of_talos_upgrade_that_are_unsafe_or_without_effect_are_refused(cluster, in_a_copy, options, cause):
    def case():
        assert cause in on_w1(cluster, "talos_upgrade", options)[0]["msg"]
        assert cluster.new_writes() == []

    in_a_copy(case)


def test_a_disk_that_talos_registers_ignores_the_tasks_tags_and_says_so(cluster, in_a_copy):
    def case():
        cluster.project.set("w1", talos_storage_register="config")
        result, run = on_w1(cluster, "longhorn_disk_register", {"tags": ["nvme"]})
        run.says("talos_storage_tags: the task's value has no effect")
        assert (result["changed"], result["after"]["w1"]["tags"]) == (False, [])

    in_a_copy(case)


@pytest.mark.parametrize("module", ["talos_patch", "talos_upgrade"])
def test_the_states_show_no_secret(cluster, in_a_copy, module):
    secrets = ["hunter2-by-name", "hunter2-from-vault", "hunter2.registry.invalid"]

    def case():
        folder = cluster.lab.directory
        (folder / "password").write_text("pw")
        text = json.dumps({"word": secrets[1], "registry": secrets[2]})
        (folder / "vault.yml").write_bytes(VaultLib().encrypt(text, VaultSecret(b"pw")))
        config = "{{ {registry: {'auth': {'username': 'me', 'password': '" + secrets[0] + "'}}} }}"
        patch = {"machine": {"env": {"MARK": "{{ word }}"}, "registries": {"config": config}}}
        options = ("--check", "--diff", "-v", "-e", "@vault.yml", "--vault-password-file", "password")

        result, run = on_w1(cluster, module, {"patches": [patch]}, *options)

        assert any(path.startswith("machine.registries") for path in result["after"]["config"])
        assert [secret for secret in secrets if secret in run.output + repr(result)] == []

    in_a_copy(case)
