import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Version
from ansible_collections.bronze.talos.plugins.module_utils._presets.cilium.values import cilium_values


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


@pytest.mark.parametrize(
    ("values", "key"),
    [
        ({"ipam": {"mode": "cluster-pool"}}, "ipam.mode"),
        ({"ipam": None}, "ipam.mode"),
        ({"kubeProxyReplacement": False}, "kubeProxyReplacement"),
        ({"tunnelProtocol": "geneve"}, "tunnelProtocol"),
    ],
)
def test_overriding_an_owned_key_is_an_error_that_names_it(values, key):
    with pytest.raises(Refusal, match=f"talos_cilium_values.{key}: the Cilium preset owns"):
        cilium_values(values)
