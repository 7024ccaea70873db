import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Version
from ansible_collections.bronze.talos.plugins.module_utils._config.kubernetes.manifests import unknown_values
from ansible_collections.bronze.talos.plugins.module_utils._contracts.network import LiveNetwork
from ansible_collections.bronze.talos.plugins.module_utils._inventory.settings import parse_variables
from ansible_collections.bronze.talos.plugins.module_utils._inventory.variables.cni import CniVariables
from ansible_collections.bronze.talos.plugins.module_utils._presets.cilium.preset import (
    Cilium,
    step_problems,
    untested_pair,
)
from ansible_collections.bronze.talos.plugins.module_utils._presets.cilium.values import cilium_values
from ansible_collections.bronze.talos.plugins.module_utils._presets.custom import Custom
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine_config import MachineConfig
from ansible_collections.bronze.talos.plugins.plugin_utils._filters.common import cni_patches
from support.offline import PaperCluster
from support.real_charts import real_cilium_chart

SOURCE = {"repoURL": "https://charts.example", "chart": "net", "targetRevision": "1.0.0"}


@pytest.mark.parametrize(
    ("running", "wanted", "remedy"),
    [
        ("1.19.6", "1.19.6", None),
        ("1.19.6", "1.20.0", None),
        ("1.19.6", "1.19.5", "add -e talos_allow=downgrade"),
        ("1.20.0", "1.20.0-rc.1", "add -e talos_allow=downgrade"),
        ("1.20.0", "1.18.12", "go to 1.19 first"),
        ("1.18.12", "1.20.0", "go to 1.19 first"),
    ],
)
def test_cilium_moves_up_one_minor_at_a_time(running, wanted, remedy):
    problems = list(step_problems(Version.parse(running), Version.parse(wanted)))
    assert [remedy in each.remedy for each in problems] == ([True] if remedy else [])


def test_an_image_that_is_newer_than_its_chart_is_no_downgrade(tmp_path):
    values = {"image": {"tag": "v1.20.1"}}
    paper = PaperCluster(tmp_path, talos_cni="cilium", talos_cilium_version="1.20.0", talos_cilium_values=values)
    release = Cilium().release(paper.context().session.cluster, "replaced", Version(1, 20, 1))
    assert release.chart.version == Version(1, 20, 0)


def test_an_untested_pair_says_which_side_to_upgrade():
    assert untested_pair(Version(1, 20, 0), Version(1, 36, 2)) is None
    assert untested_pair(Version(1, 99, 0), Version(1, 36, 2)) is None
    assert untested_pair(Version(1, 18, 0), Version(1, 34, 3)).remedy == "Upgrade Cilium first."
    assert untested_pair(Version(1, 20, 0), Version(1, 32, 0)).remedy == "Upgrade Kubernetes first."


def test_the_pod_template_differs_by_mode_even_when_agents_do_not_follow_their_config():
    own = {"rollOutCiliumPods": False, "podAnnotations": {"team": "net"}}
    replaced, enabled = (cilium_values(own, kube_proxy=mode)["podAnnotations"] for mode in ("replaced", "enabled"))
    assert replaced != enabled
    assert replaced["team"] == "net"


def test_only_values_that_the_real_chart_never_reads_are_reported():
    values = {
        "hubble": {"realy": {"enabled": True}, "relay": {"enabled": True}},
        "nodeSelector": {"rack": "a"},
        "podLabels": {"team": "net"},
        "devices": "eth+",
        "socketLB": {"hostNamespaceOnly": True},
    }
    (problem,) = unknown_values(real_cilium_chart("1.20.0"), values, "values")
    assert (problem.subject, problem.remedy) == ("values.hubble.realy", "Did you mean relay?")


@pytest.mark.parametrize(
    ("daemon_sets", "setting", "mode", "subjects"),
    [
        (["cilium"], "true", "replaced", []),
        (["cilium", "kube-proxy"], "false", "enabled", []),
        (["cilium", "kube-proxy"], "strict", "replaced", ["kube-proxy"]),
        (["cilium"], "true", "enabled", ["kube-proxy", "cilium-config"]),
        (["cilium", "kube-flannel"], "true", "replaced", ["kube-flannel"]),
    ],
)
def test_a_live_cluster_that_contradicts_the_preset_is_reported(daemon_sets, setting, mode, subjects):
    problems = Cilium().live_problems(LiveNetwork(daemon_sets, {"kube-proxy-replacement": setting}), mode)
    assert [each.subject.rpartition("/")[2] for each in problems] == subjects


@pytest.mark.parametrize(
    ("custom", "message"),
    [
        ({"documents": []}, "at least 1 item"),
        ({"documents": ["a: b"], "sorce": SOURCE}, "sorce: there is no such key"),
        ({"documents": ["a: b"], "source": {**SOURCE, "path": "net"}}, "exactly one of chart and path"),
        ({"documents": ["a: b"], "source": {**SOURCE, "chart": None}}, "exactly one of chart and path"),
        ({"documents": ["a: b"], "source": {**SOURCE, "targetRevision": 1.1}}, "Put it in quotes"),
        ({"documents": ["a: b"], "source": {**SOURCE, "repoURL": "https://a:b@git.example"}}, "holds credentials"),
    ],
)
def test_a_faulty_custom_cni_is_refused(custom, message):
    with pytest.raises(Refusal, match=message):
        parse_variables(CniVariables, {"talos_cni": "custom", "talos_cni_custom": custom})


def test_custom_documents_must_bring_up_a_network():
    config = MachineConfig("version: v1alpha1\ncluster: {network: {cni: {name: none}}}\n")
    (problem,) = Custom().config_problems(config, "controlplane", "enabled")
    assert "no manifest brings up a network" in problem.cause


def test_the_filter_gives_the_patches_of_the_contract_and_role():
    assert cni_patches("cilium", "v1.12") == [
        {"cluster": {"network": {"cni": {"name": "none"}}}},
        {"cluster": {"proxy": {"disabled": True}}},
    ]
    assert [each["kind"] for each in cni_patches("cilium", "v1.14", kube_proxy="enabled")] == ["KubeFlannelCNIConfig"]
    assert cni_patches("cilium", "v1.12", role="worker") == cni_patches("flannel", "v1.12") == []


def test_flannel_cannot_replace_kube_proxy():
    with pytest.raises(Refusal, match="flannel cannot replace kube-proxy"):
        cni_patches("flannel", "v1.12", kube_proxy="replaced")


@pytest.mark.parametrize(("proven", "allow"), [(Version(1, 19, 6), []), (Version(1, 20, 0), ["downgrade"])])
def test_cilium_goes_back_to_what_last_rolled_out_or_by_consent(tmp_path, proven, allow):
    paper = PaperCluster(tmp_path, talos_cni="cilium", talos_cilium_version="1.19.6")
    cluster, running = paper.context(talos_allow=allow).session.cluster, Version(1, 20, 0)
    assert Cilium().release(cluster, "replaced", running, proven).chart.version == Version(1, 19, 6)
    with pytest.raises(Refusal, match="add -e talos_allow=downgrade"):
        Cilium().release(paper.context().session.cluster, "replaced", running, running)


@pytest.mark.parametrize(
    ("bpf", "forwards", "is_doubted"),
    [
        ({"masquerade": True}, True, True),
        ({"masquerade": True}, False, False),
        ({"masquerade": True, "hostLegacyRouting": True}, True, False),
    ],
)
def test_masquerading_that_may_cut_coredns_off_gets_both_ways_out(tmp_path, bpf, forwards, is_doubted):
    cluster = PaperCluster(tmp_path, talos_cni="cilium", talos_cilium_values={"bpf": bpf}).context().session.cluster
    host_dns = f"{{enabled: true, forwardKubeDNSToHost: {forwards}}}"
    config = MachineConfig(f"version: v1alpha1\nmachine: {{features: {{hostDNS: {host_dns}}}}}\n")
    remedies = [each.remedy for each in Cilium().config_warnings(cluster, config, "replaced")]
    assert ["hostLegacyRouting" in each and "forwardKubeDNSToHost" in each for each in remedies] == [True] * is_doubted
