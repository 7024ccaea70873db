"""The bootstrap manifest, with real helm. The real charts are used when the cache holds them."""

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._base.yaml_text import load_all
from ansible_collections.bronze.talos.plugins.module_utils._presets.cilium.preset import Cilium
from lab.kube.charts import build_repository
from support.in_process import run_module
from support.lab import BIN
from support.offline import PaperCluster
from support.real_charts import real_cilium_chart

RENDER = "cilium_bootstrap state=rendered"


def with_chart(directory, version):
    if version != "stand-in":
        variables = {"talos_cilium_version": version, "talos_cilium_chart": str(real_cilium_chart(version))}
    else:
        variables = build_repository(directory / "charts")
        variables["talos_cilium_chart"] = str(directory / "charts" / f"cilium-{variables['talos_cilium_version']}.tgz")
    return PaperCluster(directory, talos_cni="cilium", **variables)


def manifest_under(helm, cluster):
    folder = cluster.directory / helm
    folder.mkdir(exist_ok=True)
    if not (folder / "helm").exists():
        (folder / "helm").symlink_to(BIN / helm)
    context = cluster.context()
    context.controller.environment["PATH"] = str(folder)
    session = context.session
    return session.manifests.text(
        Cilium().release(session.cluster, "replaced", None), session.settings.kubernetes_version
    )


@pytest.mark.parametrize("version", ["stand-in", "1.18.0", "1.18.12", "1.19.6", "1.20.0"])
def test_the_manifest_is_the_same_every_time_and_under_helm_3_and_4(tmp_path, version):
    cluster = with_chart(tmp_path, version)
    manifest = run_module(tmp_path, RENDER)["manifest"]
    assert manifest == manifest_under("helm", cluster) == manifest_under("helm4", cluster)

    objects = {(each["kind"], each["metadata"]["name"]): each for each in load_all(manifest)}
    kinds = [kind for kind, _ in objects]
    assert "Secret" not in kinds
    assert "helm.sh/hook" not in manifest
    assert (
        kinds.index("ServiceAccount") < kinds.index("ConfigMap") < kinds.index("DaemonSet") < kinds.index("Deployment")
    )
    agent = objects["DaemonSet", "cilium"]
    assert agent["metadata"]["namespace"] == "kube-system"
    assert {"name": "KUBERNETES_SERVICE_PORT", "value": "7445"} in agent["spec"]["template"]["spec"]["containers"][0][
        "env"
    ]
    assert objects["Deployment", "cilium-operator"]["spec"]["replicas"] == 1


@pytest.mark.parametrize("version", ["stand-in", "1.20.0"])
def test_values_that_would_put_a_secret_in_the_config_are_refused(tmp_path, version):
    with_chart(tmp_path, version)
    with pytest.raises(Refusal, match="put the Secret"):
        run_module(tmp_path, RENDER, options={"values": {"hubble": {"tls": {"auto": {"method": "helm"}}}}})


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"talos_cilium_sha256": "0" * 64}, "must have 0000"),
        ({"talos_cilium_version": "1.20.0", "talos_cilium_sha256": None}, "must have c5f01391"),
        ({"talos_cilium_version": "1.20.0"}, "is pinned to the digest"),
        (
            {"talos_cilium_sha256": None, "talos_cilium_repo": "http://127.0.0.1:1"},
            "no built-in pin.*cannot be reached",
        ),
    ],
)
def test_a_chart_with_the_wrong_digest_is_refused(tmp_path, variables, words):
    with_chart(tmp_path, "stand-in")
    with pytest.raises(Refusal, match=words):
        run_module(tmp_path, RENDER, **variables)


def test_only_control_planes_at_the_bootstrap_stage_hold_the_manifest(tmp_path):
    cluster = with_chart(tmp_path, "stand-in")
    cluster.set(talos_cilium_tunnel="geneve")
    controlplane = cluster.render("cp1")
    assert "tunnel-protocol: geneve" in controlplane.inline_manifests["cni"]
    assert (controlplane.talos_cni, controlplane.kube_proxy_enabled) == ("none", False)
    assert (
        cluster.render("w1").inline_manifests
        == cluster.render("cp1", talos_render_stage="joined").inline_manifests
        == {}
    )


def test_the_module_runs_alone_through_ansible(tmp_path, ansible_adhoc):
    cluster = with_chart(tmp_path, "stand-in")
    cluster.set(talos_cluster_dir=str(cluster.cluster_dir))
    hosts = ansible_adhoc(inventory=str(cluster.inventory), host_pattern="all")
    (result,) = getattr(hosts.cp1, "bronze.talos.cilium_bootstrap")(state="rendered", tunnel="geneve").values()
    assert (result["changed"], result["helm_values"]["tunnelProtocol"]) == (False, "geneve")
