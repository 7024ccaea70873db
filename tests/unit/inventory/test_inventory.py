from dataclasses import replace
from functools import partial

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._inventory import hosts as inventory_hosts
from ansible_collections.bronze.talos.plugins.module_utils._inventory.hosts import (
    InventoryHost,
    duplicate_problems,
    unknown_variables,
)
from ansible_collections.bronze.talos.plugins.module_utils._presets.registry import PRESETS
from support.offline import VARIABLES

load_clusters = partial(inventory_hosts.load_clusters, schema=PRESETS.schema)


@pytest.fixture
def hosts(tmp_path):
    def build(w1=None, **shared):
        variables = {**VARIABLES, "talos_cluster_dir": str(tmp_path), **shared}
        return [
            InventoryHost("cp1", ("all", "talos_controlplane"), {"ansible_host": "192.0.2.11", **variables}),
            InventoryHost("w1", ("all", "talos_worker"), {"ansible_host": "192.0.2.21", **variables, **(w1 or {})}),
        ]

    return build


def refusal(hosts):
    with pytest.raises(Refusal) as caught:
        load_clusters(hosts)
    return caught.value


def test_every_problem_is_reported_at_once_and_each_only_once(hosts):
    error = refusal(hosts(talos_install_disk=None, talos_endpoint="192.0.2.10", talos_kubernetes_verison="v1.34.3"))
    assert {problem.subject: problem.hosts for problem in error.problems} == {
        "talos_install_disk": ("cp1", "w1"),
        "talos_endpoint": ("cp1", "w1"),
        "talos_kubernetes_verison": ("cp1", "w1"),
    }
    assert "Did you mean talos_kubernetes_version?" in str(error)


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"talos_cilium_version": 1.20}, "YAML read this as the number 1.2"),
        ({"talos_config_contract": 1.10}, "may have been 1.10"),
        ({"talos_kubernetes_version": "1.29.4"}, "too old"),
        ({"talos_kubernetes_version": "1.36.0"}, "Talos v1.12.6 does not support Kubernetes v1.36.0"),
        ({"talos_version": "v1.99.0"}, "not expected to support Kubernetes"),
        ({"talos_config_contract": "v1.13"}, "newer than Talos v1.12.6"),
        ({"talos_cni": "calico"}, "'calico' is not a choice"),
        ({"talos_allow": "rename,everything"}, "'everything' is not a choice"),
        ({"talos_node_labels": {"mode": True}}, "Put it in quotes"),
        ({"talos_install_disk": "sda"}, "neither a path under /dev/"),
        ({"talos_install_disk": {"modell": "x"}}, "talos_install_disk.modell: there is no such key"),
        ({"talos_install_disk": {}}, "would match any disk"),
        ({"talos_schematic": {"customisation": {}}}, "talos_schematic.customisation: there is no such key"),
        ({"talos_bootstrap_host": "w1"}, "w1 is not a control plane"),
        ({"talos_cluster_dir": "/nonexistent"}, "/nonexistent does not exist"),
        ({"talos_storage_preset": "zfs"}, "'zfs' is not a choice"),
        ({"talos_rook_verison": "1.20.0"}, "Did you mean talos_rook_version?"),
        ({"talos_storage_preset": "longhorn-v1"}, "talos_storage_disk_selector"),
        ({"talos_hostname": "same"}, "several hosts would be named same"),
        ({"talos_max_unavailable": 0}, "above 0, such as 2 or 25%"),
        ({"talos_endpoint": "https://::1:6443"}, "as in https://[2001:db8::1]:6443"),
        ({"talos_endpoint": "https://2001:db8::1:6443"}, "must stand in brackets"),
        ({"talos_endpoint": "https://[2001:db8::1]:6443/api"}, "such as https://[2001:db8::1]:6443"),
        ({"talos_endpoint": "https://api.example:port"}, "any port must be a number"),
        ({"talos_patches": ["@tuning.yaml"]}, "not the names of files. Move the file to group_patches/"),
        ({"talos_patches": "patches/tuning.yaml"}, "not the names of files"),
        ({"talos_patches": [5]}, "; or a mapping, as in {key: value}; or a list"),
        ({"talos_cluster_name": "my lab"}, "as in prod-1"),
        ({"talos_cluster_name": 1.10}, "it must be text, in quotes"),
        ({"talos_cilium_sha256": "abc"}, "it must be 64 hex digits"),
        ({"talos_credentials_user": "jo doe"}, "as in jo.doe"),
        ({"talos_wait_timeout": "5m"}, "a whole number without a unit, such as 60"),
        ({"talos_wait_timeout": 0}, "it must be 1 or more"),
        ({"talos_fail_on_drift": "maybe"}, "it must be true or false"),
        ({"talos_node_labels": ["a=b"]}, "it must be a mapping"),
        ({"talos_cluster_dir": 5}, "it must be a path"),
        ({"Talos_CNI": "flannel"}, "Did you mean talos_cni?"),
        ({"w1": {"ansible_host": "192.0.2.11"}}, "several hosts have the address 192.0.2.11"),
        ({"w1": {"talos_maintenance_address": "192.0.2.11"}}, "several hosts have the address 192.0.2.11"),
        ({"w1": {"ansible_host": "192.0.2.21/24"}}, "neither an IP address nor a DNS name"),
        ({"w1": {"ansible_host": "192.0.2.321"}}, "neither an IP address nor a DNS name"),
        ({"w1": {"talos_kubernetes_version": "v1.34.1"}}, "differs from its value on cp1"),
        ({"w1": {"talos_cni": "flannel"}}, "differs from its value on the control planes"),
        ({"w1": {"talos_cluster_name": "labb"}}, "has no host in the group talos_controlplane. Did you mean lab?"),
    ],
)
def test_bad_input_is_refused_with_its_cause(hosts, variables, words):
    assert words in str(refusal(hosts(**variables)))


@pytest.mark.parametrize("name", ["../w1", "/tmp/w1", "rack/w1", ".."])
def test_a_host_name_that_is_a_path_is_refused(hosts, name):
    controlplane, worker = hosts(w1={"talos_hostname": "w1"})
    assert "cannot be a path" in str(refusal([controlplane, InventoryHost(name, worker.groups, worker.variables)]))


@pytest.mark.parametrize("patch", ["machine: {}", {"machine": {}}])
def test_a_single_patch_needs_no_list(hosts, patch):
    (cluster,) = load_clusters(hosts(talos_patches=patch))
    assert cluster.nodes[0].settings.patches == (patch,)


def test_a_name_may_be_a_number(hosts):
    (cluster,) = load_clusters(hosts(talos_cluster_name=2024, talos_confirm=2024, talos_nodes=[101]))
    assert (cluster.name, cluster.settings.confirm, cluster.settings.nodes) == ("2024", ("2024",), ("101",))


def test_a_url_with_credentials_is_refused_without_being_repeated(hosts):
    message = str(refusal(hosts(talos_cilium_repo="https://me:hunter22@charts.example")))
    assert "holds credentials" in message
    assert "hunter22" not in message


def test_letter_case_spaces_and_a_missing_v_give_the_clean_result(hosts):
    sloppy = {"talos_version": " 1.12.6 ", "talos_config_contract": 1.12, "talos_kubernetes_version": "V1.34.3"}
    (cluster,) = load_clusters(hosts(**sloppy, talos_cni=" Cilium", talos_allow="Rename, downtime"))
    (clean,) = load_clusters(hosts(talos_allow=["rename", "downtime"]))
    assert dict(cluster.settings) == dict(clean.settings)
    assert cluster.nodes[0].settings == clean.nodes[0].settings


def test_a_cluster_without_workers_must_say_where_workloads_run(hosts):
    assert "talos_schedule_on_controlplanes" in str(refusal(hosts()[:1]))
    assert load_clusters(hosts(talos_schedule_on_controlplanes=False)[:1])


def test_hosts_form_one_cluster_for_each_name(hosts, tmp_path):
    (tmp_path / "edge").mkdir()
    variables = {
        **VARIABLES,
        "talos_cluster_name": "edge",
        "talos_cluster_dir": str(tmp_path / "edge"),
        "talos_schedule_on_controlplanes": True,
    }
    edge = InventoryHost("192.0.2.99", ("all", "talos_controlplane"), variables)
    assert "clusters lab, edge share 192.0.2.10:6443" in str(refusal([*hosts(), edge]))
    variables["talos_endpoint"] = "https://192.0.2.99:6443"
    clusters = load_clusters([*hosts(), edge])
    assert {each.name: [node.hostname for node in each.nodes] for each in clusters} == {
        "lab": ["cp1", "w1"],
        "edge": [None],
    }


def test_sites_behind_different_proxies_may_use_the_same_addresses(hosts):
    def site(proxy):
        return load_clusters(hosts(talos_proxy=proxy))[0]

    def subjects(*clusters):
        return {
            each.subject for each in duplicate_problems([node for each in clusters for node in each.nodes], clusters)
        }

    def renamed(cluster):
        return replace(cluster, settings=cluster.settings.model_copy(update={"cluster_name": "other"}))

    first, same, other = site("socks5://a.example"), site("socks5://a.example"), site("socks5://b.example")
    assert subjects(first, renamed(same)) >= {"ansible_host", "talos_endpoint"}
    assert not subjects(first, renamed(other)) & {"ansible_host", "talos_endpoint"}


def test_a_variable_of_the_users_own_only_gets_a_warning(hosts):
    inventory = hosts(talos_rack_position=3)
    assert load_clusters(inventory)
    assert [problem.subject for problem in unknown_variables(inventory, PRESETS.schema)] == ["talos_rack_position"]


@pytest.mark.parametrize("value", [False, True, None])
def test_the_removed_argocd_switch_is_refused_and_its_replacement_is_named(hosts, value):
    (problem,) = refusal(hosts(talos_argocd_enabled=value)).problems
    assert (problem.subject, problem.hosts) == ("talos_argocd_enabled", ("cp1", "w1"))
    assert "talos_gitops" in problem.remedy
