"""Where Ansible may take a run's orders and consent from, and what --tags does. No node is dialled."""

import pytest
import yaml

from support.offline import PaperCluster

FIND = {"bronze.talos.talos_clusters": {"require_nodes": True}, "run_once": True}


@pytest.fixture
def project(tmp_path):
    return PaperCluster(tmp_path)


def test_orders_and_consent_in_the_inventory_are_refused_unless_the_run_replaces_them(project):
    project.set(talos_verify="latest", talos_rotate="all", talos_allow="downtime")
    (project.directory / "group_vars").mkdir()
    (project.directory / "group_vars" / "all.yml").write_text("talos_confirm: '{{ talos_cluster_name }}'")

    run = project.fail(project.play([FIND]), talos_nodes="w1", talos_rotate="all")

    run.says("2 problems", "talos_confirm: it is set in the inventory", "talos_verify: it is set in the inventory")


def test_a_play_a_task_and_a_fact_may_give_them(project):
    tasks = [{"ansible.builtin.set_fact": {"talos_nodes": "w1"}}, FIND | {"vars": {"talos_allow": "local_data"}}]
    project.run(project.play(tasks, vars={"talos_confirm": "w1"}))


def test_a_playbook_that_tags_reduce_to_nothing_fails(project):
    project.fail("upgrade", "--tags", "cni").says("With --tags cni, nothing ran")


def test_the_tags_of_an_import_select_or_skip_it(project):
    imports = [
        {"import_playbook": "bronze.talos.secrets", "tags": "wanted"},
        {"import_playbook": "bronze.talos.render", "tags": "other"},
    ]
    (project.directory / "own.yml").write_text(yaml.safe_dump(imports))

    run = project.run("own.yml", "--tags", "wanted").says("Create the secrets bundle unless there is one")

    assert run.text.count("nothing ran of the playbook") == 1
    assert not (project.cluster_dir / "out" / "configs").exists()
