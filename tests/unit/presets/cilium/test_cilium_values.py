import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Version
from ansible_collections.bronze.talos.plugins.module_utils._base.yaml_text import merged
from ansible_collections.bronze.talos.plugins.module_utils._contracts.network import Installation
from ansible_collections.bronze.talos.plugins.module_utils._presets.cilium.values import cilium_values

RUNNING = {"installation": Installation(config={"ipam": "kubernetes"})}


def test_user_values_merge_over_the_defaults():
    values = cilium_values({"hubble": {"relay": {"enabled": True}}, "operator": {"replicas": 3}}, controlplanes=1)
    assert values["hubble"]["relay"] == {"enabled": True, "rollOutPods": True}
    assert values["hubble"]["tls"]["auto"]["method"] == "cronJob"
    assert values["operator"]["replicas"] == 3


def test_the_certificate_job_runs_during_argocds_sync_only_where_it_is_a_hook():
    hooked, plain = (cilium_values({}, version=Version.parse(each))["certgen"] for each in ("1.18.12", "1.19.0"))
    assert hooked["annotations"] == {"job": {"argocd.argoproj.io/hook": "Sync"}}
    assert "annotations" not in plain


def test_one_control_plane_gets_one_operator():
    assert cilium_values({}, controlplanes=1)["operator"]["replicas"] == 1
    assert "replicas" not in cilium_values({}, controlplanes=3).get("operator", {})


def test_kubeprism_is_used_only_without_kube_proxy():
    replaced, enabled = cilium_values({}), cilium_values({}, kube_proxy="enabled")
    assert (replaced["kubeProxyReplacement"], replaced["k8sServiceHost"], replaced["k8sServicePort"]) == (
        True,
        "localhost",
        7445,
    )
    assert enabled["kubeProxyReplacement"] is False
    assert "k8sServiceHost" not in enabled


def capabilities(**lists):
    return {"securityContext": {"capabilities": {name: text.split() for name, text in lists.items()}}}


@pytest.mark.parametrize(
    "values",
    [
        {"k8sServiceHost": "127.0.0.1"},
        {"k8sServiceHost": "api.example", "k8sServicePort": 6443},
        {"k8sServiceHost": "", "k8sServiceHostRef": {"name": "api", "key": "host"}},
        capabilities(ciliumAgent="NET_ADMIN SYS_ADMIN PERFMON BPF", cleanCiliumState="NET_ADMIN PERFMON BPF"),
        capabilities(ciliumAgent="NET_ADMIN PERFMON BPF"),
        {"securityContext": {"privileged": True, "capabilities": {"ciliumAgent": ["SYS_MODULE"]}}},
        {"cgroup": {"autoMount": {"enabled": True}, "hostRoot": "/run/cilium/cgroupv2"}},
        {"ipam": {"mode": "cluster-pool"}},
        {"tunnelProtocol": "geneve"},
        {"bgpControlPlane": {"secretsNamespace": {"name": "kube-system"}}},
    ],
)
def test_a_value_with_which_cilium_works_is_passed_on(values):
    result = cilium_values(values)
    assert merged(result, values) == result


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ({"ipam": None}, {}, "ipam.mode: it is empty"),
        ({"ipam": {"mode": "cluster-pool"}}, RUNNING, "ipam.mode: the cluster runs with kubernetes"),
        ({"kubeProxyReplacement": False}, {}, "kubeProxyReplacement: .* talos_kube_proxy: .* set that to enabled"),
        ({"kubeProxyReplacement": True}, {"kube_proxy": "enabled"}, "kubeProxyReplacement: .* set that to replaced"),
        ({"tunnelProtocol": "geneve"}, {"tunnel": "vxlan"}, "tunnelProtocol: .* talos_cilium_tunnel"),
        ({"socketLB": {"hostNamespaceOnly": False}}, {"service_mesh": True}, "socketLB.hostNamespaceOnly: .*Linkerd"),
        ({"k8sServiceHost": "auto"}, {}, "k8sServiceHost: auto reads"),
        ({"k8sServiceHost": None}, {}, "k8sServiceHost: without kube-proxy"),
        ({"k8sServiceHost": "kubernetes.default.svc", "k8sServicePort": 443}, {}, "k8sServiceHost: without kube-proxy"),
        ({"k8sServiceHost": "::1"}, {}, "k8sServiceHost: port 7445 is KubePrism's"),
        ({"cgroup": {"hostRoot": "/run/cilium/cgroupv2"}}, {}, "cgroup.hostRoot: Talos mounts"),
        (capabilities(ciliumAgent="NET_ADMIN SYS_ADMIN SYS_MODULE"), {}, ".*ciliumAgent: .* Take SYS_MODULE out"),
        (capabilities(cleanCiliumState="SYS_BOOT"), {}, ".*cleanCiliumState: .* Take SYS_BOOT out"),
        (capabilities(ciliumAgent="NET_ADMIN BPF"), {}, ".*ciliumAgent: without SYS_ADMIN"),
        ({"securityContext": None}, {}, ".*ciliumAgent: without NET_ADMIN and SYS_ADMIN"),
    ],
)
def test_a_value_that_would_break_the_cluster_is_refused_with_its_cause(values, options, message):
    with pytest.raises(Refusal, match=f"^talos_cilium_values.{message}"):
        cilium_values(values, **options)


def test_another_spelling_of_a_default_changes_nothing():
    assert cilium_values({"k8sServicePort": "7445", "kubeProxyReplacement": "true"}) == cilium_values({})


def test_the_ipam_mode_stays_as_the_cluster_runs_it():
    values = cilium_values({}, installation=Installation(config={"ipam": "cluster-pool"}))
    assert values["ipam"] == {"mode": "cluster-pool"}


@pytest.mark.parametrize(
    ("first", "stated", "wanted"),
    [
        (None, {}, None),
        ("1.20.0", {}, None),
        ("1.19.6", {}, "1.19"),
        ("1.18.0", {}, "1.18"),
        ("1.19.6", {"upgradeCompatibility": "1.20"}, "1.20"),
    ],
)
def test_a_later_chart_is_told_the_first_version_that_the_cluster_ran(first, stated, wanted):
    installation = Installation(first and Version.parse(first))
    values = cilium_values(stated, version=Version(1, 20, 1), installation=installation)
    assert values.get("upgradeCompatibility") == wanted
