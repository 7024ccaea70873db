"""Known risks, versions beyond the tables and tuppr, each against a running cluster."""

import json

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import DeadlineExpired, Refusal, TalosError
from lab import programs
from lab.kube.objects import new
from support.lab import Lab, needs_talosctl
from support.rolling import BARE, Rolling, running_cluster

PLAN = "talos_operation name=upgrade defer_rollouts=true"
TUPPR = "tuppr.home-operations.com"
GATEWAY = "gateway.networking.k8s.io"
UNTESTED = {"talos_allow": "untested"}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("risks")
    with Lab(folder, controlplanes=1, workers=2, spare=1, no_storage=True, in_memory=True) as lab:
        cluster = Rolling(lab)
        cluster.project.set(talos_gitops="none", talos_cilium_version="1.19.90", talos_cilium_sha256=None)
        cluster.project.run("site")
        yield cluster


@pytest.fixture
def cluster(running):
    running.new_writes()
    return running


def apply(cluster, *objects):
    for each in objects:
        cluster.lab.kubectl("apply", "--server-side", "--filename=-", stdin=json.dumps(each))


def definition(group, version, kind, plural, bundle=""):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    versions = [{"name": version, "served": True, "storage": True, "schema": schema}]
    spec = {"group": group, "scope": "Cluster", "names": {"kind": kind, "plural": plural}, "versions": versions}
    crd = new("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.{group}", spec=spec)
    crd["metadata"]["annotations"] = {"api-approved.kubernetes.io": "unapproved", f"{GATEWAY}/bundle-version": bundle}
    return crd


def warned(cluster, *arguments, **variables):
    warnings = []
    cluster.module(*arguments, warnings=warnings, **variables)
    return "\n".join(warnings)


def roll_back(cluster, **variables):
    return warned(cluster, "talos_upgrade", "w1", {"rollback": True}, **variables)


def test_a_release_that_the_factory_withdraws_is_refused_but_can_be_left(cluster):
    broken = cluster.lab.world.site.factory.broken
    cluster.module("talos_upgrade", "w1", talos_version="v1.12.7")
    broken.add("v1.12.7")
    cluster.new_writes()
    with pytest.raises(Refusal, match=r"w2: Talos v1.12.6 to v1.12.7: v1.12.7 was withdrawn.*untested.*broken=true"):
        cluster.module(PLAN, limit=["w1", "w2"], talos_version="v1.12.7")
    assert cluster.new_writes() == []

    assert warned(cluster, "talos_upgrade", "w1", talos_version="v1.12.8") == ""
    with pytest.raises(Refusal, match=r"v1.12.7 was withdrawn"):
        roll_back(cluster)
    assert roll_back(cluster, **UNTESTED).count("only because talos_allow has untested") == 1
    assert cluster.rows()["w1"]["talos"] == "v1.12.7"
    cluster.project.set("w1", talos_version="v1.12.7")


def test_a_machine_is_installed_with_a_talos_beyond_the_tables_only_with_untested(cluster):
    cluster.project.add_host("talos_worker", "spare1", ansible_host=cluster.lab.address("spare1"))
    cluster.project.set("spare1", talos_version="v1.15.0")
    try:
        with pytest.raises(TalosError, match=r"spare1: Talos v1.15.0: the collection knows Talos up to v1.14"):
            cluster.module("talos_plan", limit=["spare1"])
        assert "only because talos_allow has untested" in warned(cluster, "talos_plan", limit=["spare1"], **UNTESTED)
    finally:
        cluster.project.drop_host("spare1")


def test_a_running_tuppr_blocks_an_upgrade_and_a_finished_one_does_not(cluster):
    def upgrade_in(phase):
        spec = {"talos": {"version": "v1.12.6"}}
        apply(cluster, new(f"{TUPPR}/v1alpha1", "TalosUpgrade", "cluster", spec=spec, status={"phase": phase}))

    apply(cluster, definition(TUPPR, "v1alpha1", "TalosUpgrade", "talosupgrades"))
    request = {"limit": ["w2"], "talos_version": "v1.12.8", "talos_wait_timeout": 5}
    upgrade_in("Rebooting")
    with pytest.raises(Refusal, match="TalosUpgrade cluster is running, in the phase Rebooting"):
        cluster.module(PLAN, **request, **UNTESTED)
    assert cluster.new_writes() == []
    with pytest.raises(DeadlineExpired, match="tuppr to finish"):
        cluster.module("talos_upgrade", "w2", **request)
    assert (cluster.restarted(), cluster.out_of_service()) == ([], set())

    upgrade_in("Completed")
    assert "asks for Talos v1.12.6, and will take" in warned(cluster, PLAN, check_mode=True, **request)

    apply(cluster, definition(TUPPR, "v1alpha1", "KubernetesUpgrade", "kubernetesupgrades"))
    spec, warnings = {"kubernetes": {"version": "v1.34.3"}}, []
    apply(cluster, new(f"{TUPPR}/v1alpha1", "KubernetesUpgrade", "all", spec=spec, status={"phase": "Upgrading"}))
    with pytest.raises(Refusal, match=r"KubernetesUpgrade all is running.*patch kubernetesupgrade all --subresource"):
        cluster.module(PLAN, talos_kubernetes_version="v1.34.4", talos_allow="downtime", warnings=warnings)
    assert "asks for Kubernetes v1.34.3, and will take" in "".join(warnings)
    cluster.lab.kubectl("delete", "kubernetesupgrades", "all")


def test_a_rollback_warns_of_a_tuppr_that_would_undo_it(cluster):
    cluster.module("talos_upgrade", "w2", talos_version="v1.12.8")
    apply(cluster, definition(TUPPR, "v1alpha1", "TalosUpgrade", "talosupgrades"))
    spec = {"talos": {"version": "v1.12.8"}}
    apply(cluster, new(f"{TUPPR}/v1alpha1", "TalosUpgrade", "cluster", spec=spec, status={"phase": "Completed"}))
    printed = warned(cluster, "talos_operation name=rollback", talos_nodes="w2", talos_version="v1.12.8")
    assert "TalosUpgrade cluster asks for Talos v1.12.8, and will take" in printed
    assert "Set it to v1.12.6" in printed
    cluster.lab.kubectl("delete", "talosupgrades", "cluster")


def test_cilium_1_20_is_refused_for_the_objects_that_it_would_break(cluster):
    def plan(**variables):
        return warned(cluster, "talos_plan", talos_cilium_version="1.20.90", **variables)

    def gateways(bundle):
        return definition(GATEWAY, "v1", "Gateway", "gateways", bundle)

    def policy(name, rules):
        specs = [{"egress": [{"toPorts": [{"rules": rules}]}]}]
        return new("cilium.io/v2", "CiliumClusterwideNetworkPolicy", name, specs=specs)

    apply(
        cluster,
        definition("cilium.io", "v2", "CiliumClusterwideNetworkPolicy", "ciliumclusterwidenetworkpolicies"),
        definition("cilium.io", "v2alpha1", "CiliumNodeConfig", "ciliumnodeconfigs"),
        definition(GATEWAY, "v1", "GatewayClass", "gatewayclasses"),
        definition(GATEWAY, "v1alpha2", "TLSRoute", "tlsroutes"),
        gateways("v1.4.0"),
        new(f"{GATEWAY}/v1", "GatewayClass", "ours", spec={"controllerName": "io.cilium/gateway-controller"}),
        new(f"{GATEWAY}/v1", "Gateway", "other", spec={"gatewayClassName": "envoy"}),
        policy("web", {"http": [{"method": "GET"}]}),
    )
    assert "to 1.20.90" not in plan()

    apply(
        cluster,
        policy("queue", {"kafka": [{"topic": "orders"}]}),
        new(f"{GATEWAY}/v1", "Gateway", "front", spec={"gatewayClassName": "ours"}),
        new(f"{GATEWAY}/v1alpha2", "TLSRoute", "mail", spec={}),
        new("cilium.io/v2alpha1", "CiliumNodeConfig", "gpu", spec={"defaults": {}}),
    )
    with pytest.raises(TalosError, match=r"(?s)has Gateway API v1.4.0\..*has CiliumClusterwideNetworkPolicy queue\."):
        plan()
    printed = plan(**UNTESTED)
    assert [each for each in ("API v1.4.0", "Policy queue", "Route mail", "Config gpu") if each not in printed] == []

    # The CRDs of the CNI's folder are applied before the chart.
    cluster.project.write("cilium/gateways.yaml", json.dumps(gateways("v1.6.1")))
    assert "API v1.4.0" not in plan(**UNTESTED)


@needs_talosctl(13)
def test_only_nodes_with_iscsi_tools_are_kept_from_1_13_8_and_an_armed_one_is_finished(tmp_path):
    options = {"controlplanes": 1, "workers": 2, "no_storage": True, "in_memory": True, "talos_version": "v1.13.7"}
    with running_cluster(tmp_path, BARE, **options) as cluster:
        cluster.project.set("w1", talos_extensions=["siderolabs/iscsi-tools"])
        cluster.module("talos_upgrade", "w1")
        cluster.project.set(talos_version="v1.13.8")
        with pytest.raises(Refusal, match=r"^w1: Talos v1.13.7 to v1.13.8: its iscsi-tools.*issues/1182$"):
            cluster.module(PLAN, limit=["w1", "w2"])
        assert warned(cluster, "talos_upgrade", "w2") == ""

        cluster.lab.fault("dropped-reboot", "w1")
        with pytest.raises(TalosError, match="any reboot starts it"):
            cluster.module("talos_upgrade", "w1", talos_wait_timeout=8, **UNTESTED)
        cluster.lab.world.site.factory.broken.add("v1.13.8")
        cluster.project.run("upgrade", "--limit", "w1").says("its iscsi-tools cannot read", "was withdrawn")
        assert (cluster.rows()["w1"]["talos"], cluster.out_of_service()) == ("v1.13.8", set())

        with pytest.raises(Refusal, match=r"Upgrade to Talos v1.13.9"):
            roll_back(cluster)
        assert warned(cluster, "talos_upgrade", "w1", talos_version="v1.13.9") == ""
        assert cluster.lab.audit() == []


@needs_talosctl(13)
def test_nvidias_device_plugin_holds_its_nodes_back_unless_the_operator_owns_it(cluster):
    def plugin(**metadata):
        pod = {"containers": [{"name": "plugin", "image": "nvcr.io/nvidia/k8s-device-plugin:v0.17.0"}]}
        template = {"metadata": {"labels": {"app": "gpu"}}, "spec": pod | {"nodeSelector": {"gpu": "none"}}}
        spec = {"selector": {"matchLabels": {"app": "gpu"}}, "template": template}
        return new("apps/v1", "DaemonSet", "gpu", spec=spec) | {"metadata": {"name": "gpu", **metadata}}

    cluster.project.set("w2", talos_extensions=["siderolabs/nvidia-container-toolkit-lts"])
    cluster.module("talos_upgrade", "w2")
    request = {"limit": ["w2"], "talos_version": "v1.13.9", "check_mode": True}
    apply(cluster, plugin())
    with pytest.raises(Refusal, match="The cluster has DaemonSet default/gpu"):
        cluster.module(PLAN, **request)
    apply(
        cluster,
        plugin(ownerReferences=[{"apiVersion": "nvidia.com/v1", "kind": "ClusterPolicy", "name": "a", "uid": "1"}]),
    )
    assert "NVIDIA" not in warned(cluster, PLAN, **request)


@pytest.fixture
def talosctl_1_15(tmp_path):
    """No such release exists, so this is the client of 1.14 under the next version's name."""
    client, real = tmp_path / "talosctl", programs.own_talosctl(14)
    script = (
        f'case "$*" in "version --client"*) "{real}" "$@" | sed "s/v1.14.[^ ]*/v1.15.0/";; *) exec "{real}" "$@";; esac'
    )
    client.write_text(f"#!/bin/sh\n{script}\n")
    client.chmod(0o755)
    return client


@pytest.mark.extended
@needs_talosctl(14)
def test_talos_1_15_and_kubernetes_1_38_need_untested_once_and_are_no_dead_end(tmp_path, talosctl_1_15):
    variables = BARE | {"talos_kubernetes_version": "v1.37.0", "talos_allow": ["downtime"], "talos_wait_timeout": 120}
    untested = {"talos_allow": "downtime,untested"}
    options = {"controlplanes": 1, "workers": 1, "spare": 1, "no_storage": True, "talos_version": "v1.14.0"}
    with running_cluster(tmp_path / "lab", variables, **options) as cluster:
        project, lab = cluster.project, cluster.lab
        lab.expect("quorum-lost")
        project.environment["PATH"] = f"{talosctl_1_15.parent}:{project.environment['PATH']}"
        project.set(talos_version="v1.15.0")
        project.run("validate").says("knows Talos up to v1.14")
        project.fail("upgrade").says("knows Talos up to v1.14", "talos_allow=untested")
        project.run("upgrade", **untested).says("only because talos_allow has untested")

        project.run("rollback", talos_nodes="w1").says("Talos v1.15.0 with schematic")
        project.run("upgrade", **untested)
        project.set(talos_kubernetes_version="v1.38.0")
        project.fail("upgrade").says("knows Kubernetes up to v1.37")
        project.run("upgrade", **untested)
        project.fail("rollback", talos_nodes="w1", **untested).says("does not support Kubernetes v1.38.0")

        project.add_host("talos_worker", "spare1", ansible_host=lab.address("spare1"))
        project.fail("site").says("the image that the machine booted: Talos v1.14.0 does not support Kubernetes")
        lab.fault("disk-image", "spare1", "v1.15.1")
        project.set(talos_version="v1.15.1")
        for playbook in ("upgrade", "site", "status", "backup", "artifacts"):
            project.run(playbook)
        project.set(talos_config_contract="v1.15")
        project.run("upgrade", talos_confirm_contract="v1.15")
        project.run("plan", talos_fail_on_drift=True)
        assert {row["talos"] for row in cluster.rows().values()} == {"v1.15.1"}
        assert lab.audit() == []


@pytest.mark.extended
@needs_talosctl(14)
def test_a_new_cluster_on_talos_1_15_needs_untested(tmp_path, talosctl_1_15):
    with Lab(tmp_path / "lab", controlplanes=1, workers=0, no_storage=True, talos_version="v1.15.0") as lab:
        project = Rolling(lab).project
        project.environment["PATH"] = f"{talosctl_1_15.parent}:{project.environment['PATH']}"
        project.set(**BARE, talos_config_contract="v1.15", talos_kubernetes_version="v1.38.0")
        project.fail("site").says("knows Talos up to v1.14", "knows Kubernetes up to v1.37")
        assert lab.writes() == []
        project.run("site", **UNTESTED)
        project.run("plan", talos_fail_on_drift=True)
