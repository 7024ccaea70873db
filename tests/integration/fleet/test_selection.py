"""`talos_clusters`, with Ansible's own inventory and options. No node is asked."""

import json
import re
import shutil

import pytest
import yaml

from support.project import Project

FIND = [
    {"bronze.talos.talos_clusters": {}, "run_once": True, "register": "found"},
    {"ansible.builtin.set_stats": {"data": {"found": "{{ found }}"}}, "run_once": True},
]


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path, in_process=True)
    project.environment["ANSIBLE_SHOW_CUSTOM_STATS"] = "1"
    groups = {"talos_controlplane": {"hosts": {}}, "talos_worker": {"hosts": {}}}
    for number, name in enumerate(["prod", "staging", "edge"], 1):
        own = {"talos_cluster_name": name, "talos_endpoint": f"https://127.10.{number}.1:6443"}
        groups["talos_controlplane"]["hosts"][f"{name}-cp"] = {"ansible_host": f"127.10.{number}.2", **own}
        groups["talos_worker"]["hosts"][f"{name}-w"] = {"ansible_host": f"127.10.{number}.3", **own}
        (tmp_path / "clusters" / name).mkdir(parents=True)
    shared = {
        "talos_version": "v1.12.6",
        "talos_config_contract": "v1.12",
        "talos_kubernetes_version": "1.34.1",
        "talos_install_disk": "/dev/sda",
    }
    project.inventory.write_text(yaml.safe_dump({"all": {"vars": shared, "children": groups}}, sort_keys=False))
    return project


def delegates(project, *options):
    return project.run(project.play(FIND), *options).artifact("found")["delegates"]


def test_without_it_the_order_is_that_of_the_control_planes_in_the_inventory(project):
    assert delegates(project, "--limit", "edge-w,staging-cp,prod-cp") == ["prod-cp", "staging-cp", "edge-w"]


def test_it_selects_and_orders_and_a_cluster_that_is_left_out_may_be_broken(project):
    project.set("prod-cp", talos_secrets="{{ undefined_secret }}", talos_version="one", talos_allow="dead_disks")
    (project.directory / "clusters" / "prod").rmdir()
    assert delegates(project, "-e", "talos_clusters=edge,staging,edge") == ["edge-cp", "staging-cp"]


def test_in_the_inventory_it_can_be_narrowed_and_warns_of_a_cluster_that_it_lacks(project):
    project.set(talos_clusters=["staging", "prod"])
    run = project.run(project.play(FIND), talos_nodes="prod-w").says("talos_clusters: it leaves out edge")
    assert run.artifact("found")["targets"] == ["prod-w"]
    assert delegates(project, "--limit", "prod-*") == ["prod-cp"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-e talos_clusters=stagin", "the inventory has no cluster stagin. Did you mean staging?"),
        ("-e talos_clusters=staging,prod --limit prod-*", "it selects staging, of which --limit leaves no host"),
        ("-e talos_clusters=staging -e talos_nodes=prod-w", "prod-w belongs to cluster prod, which talos_clusters"),
        ("-e talos_clusters=staging,prod -e talos_nodes=prod-w", "staging, of which talos_nodes leaves no host"),
    ],
)
def test_a_wrong_name_or_a_contradiction_is_refused(project, options, message):
    project.fail(project.play(FIND), *options.split()).says(message)


def test_all_clusters_must_share_it(project):
    project.set("staging-cp", talos_clusters="staging")
    project.fail(project.play(FIND)).says("staging-cp: talos_clusters: it differs from its value on prod-cp")


def test_a_worker_with_a_misspelt_cluster_is_still_reported(project):
    project.set("staging-w", talos_cluster_name="stagin")
    project.fail(project.play(FIND), talos_clusters="staging").says("cluster stagin has no host in the group")


def test_a_task_of_the_users_own_refuses_a_cluster_that_is_left_out(project):
    play = project.play([{"bronze.talos.talos_secrets": {"offline": True}}], hosts="prod-cp")
    project.fail(play, "-e", json.dumps({"talos_clusters": ["staging"]})).says("it leaves out prod, which this task")
    assert not list((project.directory / "clusters" / "prod").iterdir())


@pytest.mark.extended
def test_a_comparison_follows_it_even_if_the_other_checkout_lacks_a_cluster(project, tmp_path):
    base = Project(tmp_path / "base")
    shutil.copy(project.inventory, base.inventory)
    for host in ("edge-cp", "edge-w"):
        base.drop_host(host)
    project.set(talos_cni="flannel", talos_gitops="none")
    base.set(talos_cni="flannel", talos_gitops="none")
    run = project.run("validate", talos_clusters="edge,staging", talos_compare=str(base.directory))
    assert re.findall(r"^Cluster (\w+)", run.output, re.M) == ["edge", "staging"]
    assert "is only in" not in run.text
    assert "not valid itself" not in run.text
