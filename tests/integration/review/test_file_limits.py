"""The limits that only a run through Ansible shows. The others are in tests/unit/base/test_limits.py."""

import os
from textwrap import indent

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base import limits
from ansible_collections.bronze.talos.plugins.module_utils._inventory import hosts
from ansible_collections.bronze.talos.plugins.plugin_utils import _inventory
from support.nested_aliases import NESTED_ALIASES
from support.offline import PaperCluster
from support.rolling import BARE, running_cluster

pytestmark = pytest.mark.usefixtures("offline_memo")


def set_for_all(project, text):
    (project.directory / "group_vars").mkdir()
    (project.directory / "group_vars" / "all.yml").write_text(text)


def test_variables_with_nested_or_recursive_aliases_are_refused(tmp_path):
    project = PaperCluster(tmp_path)
    variables = "talos_cilium_values: '{{ mine }}'\ntalos_argocd_values: &a {b: *a}\nmine:\n"
    set_for_all(project, variables + indent(NESTED_ALIASES, "  "))

    project.fail("validate").says(
        "talos_cilium_values: its aliases expand to at least",
        "talos_argocd_values: an alias stands inside its own anchor",
    )


@pytest.mark.extended
def test_each_patch_past_a_limit_is_named(tmp_path):
    project = PaperCluster(tmp_path)
    set_for_all(project, "mine:\n" + indent(NESTED_ALIASES, "  "))
    project.write("host_patches/w1/aliases.yaml.j2", "{{ mine | to_json }}")
    project.write("host_patches/w1/long.yaml.j2", "{{ 'x' * 17 * 2**20 }}")
    project.write("host_patches/w1/large.yaml", "")
    os.truncate(project.cluster_dir / "host_patches/w1/large.yaml", 300 * 2**20)

    project.fail("render").says(
        "aliases.yaml.j2: a variable that it reads: its aliases expand to at least",
        "long.yaml.j2: it renders to 17 MiB, and the limit is 16 MiB",
        "large.yaml: it is 300 MiB, and the limit is 16 MiB",
    )


@pytest.mark.extended
def test_too_many_hosts_are_refused_before_the_workers_are_read(tmp_path):
    project = PaperCluster(tmp_path)
    # If their variables were read, these hosts would be left out as another cluster's.
    project.add_host("talos_worker", "x[1:4998]", talos_cluster_name="other")

    project.fail("validate", "--limit", "cp1").says("cluster lab: the inventory gives it 5,001 hosts")


@pytest.mark.extended
def test_a_cluster_past_the_host_limit_can_remove_a_node(tmp_path, monkeypatch):
    with running_cluster(tmp_path, BARE, controlplanes=1, workers=2) as cluster:
        for module in (limits, hosts, _inventory):
            monkeypatch.setattr(module, "MOST_HOSTS", 2)
        order = {"talos_nodes": "w2", "talos_confirm": "w2"}
        cluster.project.fail("remove", **order).says("the inventory gives it 3 hosts, and the limit is 2")

        cluster.project.drop_host("w2")
        cluster.project.run("remove", **order)

        assert cluster.lab.kubectl("get", "nodes", "--output=name").split() == ["node/cp1", "node/w1"]
