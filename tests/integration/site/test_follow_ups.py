"""Changes that Talos takes at once, and that need more work before they are in force."""

import json
from itertools import count

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import DeadlineExpired, Refusal
from support.lab import needs_talosctl
from support.memory.forks import Checkpoint
from support.memory.lab import Killed
from support.offline import PaperCluster
from support.rolling import BARE, running_cluster

HOSTS = ("cp1", "w1")
NO_FORWARDING = "machine: {features: {hostDNS: {forwardKubeDNSToHost: false}}}"
PROXY_FLAG = "cluster: {proxy: {extraArgs: {metrics-bind-address: '127.0.0.1:10250'}}}"
NEEDS_REBOOT = "machine: {env: {GRPC_GO_LOG_SEVERITY_LEVEL: info}}"
FATAL_TO_THE_LEADER = "cluster: {controllerManager: {extraArgs: {pv-recycler-pod-template-filepath-nfs: /absent}}}"


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    variables = {**BARE, "talos_allow": "downtime"}
    folder = tmp_path_factory.mktemp("follow-ups")
    with running_cluster(folder, variables, controlplanes=1, workers=1, no_storage=True, in_memory=True) as running:
        running.lab.expect("quorum-lost")
        yield running


def in_fork(test):
    """Each test begins with the cluster as it was built."""

    def forked(base):
        Checkpoint(base.lab).run(test, base)

    return forked


def pods(cluster, app):
    """Return the node of each of the app's pods, by the pod's name."""
    found = cluster.lab.get("pods", namespace="kube-system")
    own = (pod for pod in found if pod["metadata"].get("labels", {}).get("k8s-app") == app)
    return {pod["metadata"]["name"]: pod["spec"].get("nodeName") for pod in own}


def container(cluster, kind, name):
    return cluster.lab.get(kind, name, "kube-system")["spec"]["template"]["spec"]["containers"][0]


def has_proxy_flag(cluster):
    return any("metrics-bind-address" in each for each in container(cluster, "daemonset", "kube-proxy")["command"])


def is_settled(cluster):
    record = cluster.lab.get("configmap", "bronze-talos", "kube-system")["data"]
    return "journal" not in record and not cluster.module("talos_plan")["clusters"][0]["differs"]


def kill_at_each_write(cluster, run, check):
    """Return how many writes the run has."""

    def case(write):
        cluster.lab.kill_after(write)
        try:
            run()
        except Killed:
            cluster.lab.sleep(600)
            run()
            check()
            return True
        return False

    checkpoint = Checkpoint(cluster.lab)
    return next(write for write in count(1) if not checkpoint.run(case, write)) - 1


@in_fork
def test_coredns_is_restarted_on_each_node_that_stops_forwarding_dns(cluster):
    cluster.project.set(talos_patches=[NO_FORWARDING])
    assert cluster.plan()["w1"]["follow_ups"] == [
        "any CoreDNS pod on the node is restarted, for its new upstream servers"
    ]
    restarted = 0
    for host in HOSTS:
        before = pods(cluster, "kube-dns")
        cluster.module("talos_patch", host)
        after = pods(cluster, "kube-dns")
        assert before.keys() & after.keys() == {name for name, node in before.items() if node != host}
        assert len(after) == 2
        restarted += len(before.keys() - after.keys())
    assert restarted >= 2
    assert is_settled(cluster)


@in_fork
def test_a_killed_run_is_finished_by_the_next(cluster):
    old = {name for name, node in pods(cluster, "kube-dns").items() if node == "cp1"}
    assert old
    cluster.project.set("cp1", talos_patches=[NO_FORWARDING, PROXY_FLAG])

    def check():
        assert has_proxy_flag(cluster)
        assert not old & pods(cluster, "kube-dns").keys()
        assert is_settled(cluster)

    assert kill_at_each_write(cluster, lambda: cluster.module("talos_patch", "cp1"), check) >= 6


@in_fork
def test_a_patch_to_kube_proxy_coredns_or_flannel_is_applied_and_can_be_taken_back(cluster):
    mirror = "registry.example/coredns:v1.13.2"
    cni = {"name": "flannel", "flannel": {"extraArgs": ["--v=2"]}}
    others = {"cluster": {"coreDNS": {"image": mirror}, "network": {"cni": cni}}}
    cluster.project.set("cp1", talos_patches=[PROXY_FLAG, others])
    cluster.project.run("site").says("the changed objects of CoreDNS, Flannel and kube-proxy are applied")
    assert has_proxy_flag(cluster)
    assert container(cluster, "deployment", "coredns")["image"] == mirror
    assert "--v=2" in container(cluster, "daemonset", "kube-flannel")["args"]

    flannel = pods(cluster, "flannel")
    cluster.project.set("cp1", talos_patches=[others])
    cluster.module("talos_patch", "cp1")
    assert not has_proxy_flag(cluster)
    assert pods(cluster, "flannel") == flannel
    assert is_settled(cluster)


@in_fork
def test_a_patch_whose_pods_do_not_start_fails_until_it_is_taken_back(cluster):
    original = container(cluster, "daemonset", "kube-flannel")
    cluster.project.set("cp1", talos_patches=["cluster: {network: {cni: {name: flannel, flannel: {extraArgs: [-x]}}}}"])
    with cluster.fault("cni-crash", *HOSTS), pytest.raises(DeadlineExpired, match="kube-flannel has 1 of 2 pods"):
        cluster.module("talos_patch", "cp1", talos_wait_timeout=10)
    entry = cluster.plan()["cp1"]
    assert (entry["action"], len(entry["follow_ups"])) == ("none", 1)
    cluster.project.set("cp1", talos_patches=None)
    cluster.module("talos_patch", "cp1")
    assert container(cluster, "daemonset", "kube-flannel") == original
    assert is_settled(cluster)


@in_fork
def test_a_field_that_someone_else_has_set_is_named_and_kept(cluster):
    edit = [{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "registry.example/own:1"}]
    cluster.lab.kubectl(
        "patch", "deployment", "coredns", "--namespace=kube-system", "--type=json", "--patch", json.dumps(edit)
    )
    cluster.project.set("cp1", talos_patches=["cluster: {coreDNS: {image: 'registry.example/coredns:v1'}}"])
    cluster.project.run("site").says("coredns: the config's change does not reach it")
    assert container(cluster, "deployment", "coredns")["image"] == "registry.example/own:1"


@in_fork
def test_a_patch_is_applied_after_a_kubernetes_upgrade_and_along_with_a_reboot(cluster):
    cluster.project.set(talos_kubernetes_version="v1.34.4")
    cluster.module("talos_operation name=kubernetes")
    cluster.project.set("cp1", talos_patches=[PROXY_FLAG, NEEDS_REBOOT])
    assert cluster.module("talos_patch", "cp1")["action"] == "wait"
    assert not has_proxy_flag(cluster)
    cluster.module("talos_upgrade", "cp1")
    assert has_proxy_flag(cluster)
    assert is_settled(cluster)


@in_fork
def test_kube_proxy_and_flannel_follow_kubeprism_to_another_port(cluster):
    before = pods(cluster, "kube-proxy")
    cluster.project.set(talos_patches=["machine: {features: {kubePrism: {port: 7446}}}"])
    for host in HOSTS:
        cluster.module("talos_patch", host)
    assert ":7446" in cluster.lab.get("configmap", "kubeconfig-in-cluster", "kube-system")["data"]["kubeconfig"]
    assert {"name": "KUBERNETES_SERVICE_PORT", "value": "7446"} in container(cluster, "daemonset", "kube-flannel")[
        "env"
    ]
    after = pods(cluster, "kube-proxy")
    assert (sorted(after.values()), after.keys() & before.keys()) == (list(HOSTS), set())


@in_fork
def test_a_controller_manager_that_exits_as_it_leads_fails_the_change(cluster):
    for module, patches in (("talos_patch", []), ("talos_upgrade", [NEEDS_REBOOT])):
        with pytest.raises(DeadlineExpired, match="no kube-controller-manager has kept renewing its Lease"):
            cluster.module(module, "cp1", talos_patches=[FATAL_TO_THE_LEADER, *patches], talos_wait_timeout=40)
        notes = cluster.module("talos_plan", talos_wait_timeout=20)["clusters"][0]["notes"]
        assert any("no kube-controller-manager has kept renewing" in note for note in notes)
        assert cluster.module(module, "cp1", talos_patches=patches)["changed"]
    without_election = "cluster: {controllerManager: {extraArgs: {leader-elect: 'false'}}}"
    assert cluster.module("talos_patch", "cp1", talos_patches=[NEEDS_REBOOT, without_election])["changed"]
    assert cluster.out_of_service() == set()


def health(cluster):
    return cluster.module("talos_info", options={"fail_on_unhealthy": True}, talos_wait_timeout=20).get("ailments", [])


@in_fork
def test_without_a_leader_status_and_each_rerun_fail_until_the_patch_is_taken_back(cluster):
    cluster.project.set("cp1", talos_patches=[FATAL_TO_THE_LEADER])
    with pytest.raises(DeadlineExpired):
        cluster.module("talos_patch", "cp1", talos_wait_timeout=20)
    [ailment] = health(cluster)
    assert "kube-controller-manager has no leader" in ailment
    cluster.project.fail("site", talos_wait_timeout=20).says("no kube-controller-manager has kept renewing")
    cluster.project.set("cp1", talos_patches=None)
    cluster.project.run("site")
    assert health(cluster) == []


@in_fork
def test_a_component_that_is_off_or_has_no_election_needs_no_leader(cluster):
    patches = [
        "cluster: {controllerManager: {extraArgs: {leader-elect: false}}}",
        "machine: {controlPlane: {scheduler: {disabled: true}}}",
    ]
    assert cluster.module("talos_patch", "cp1", talos_patches=patches)["changed"]
    # The Leases of the former leaders expire.
    cluster.lab.sleep(60)
    assert health(cluster) == []
    assert cluster.module("cni step=wait", "cp1")["nodes"] == list(HOSTS)


@in_fork
def test_a_gate_that_the_next_kubernetes_lacks_stops_the_upgrade_before_its_first_write(cluster):
    gate = "machine: {kubelet: {extraConfig: {featureGates: {SizeMemoryBackedVolumes: true}}}}"
    flag = "machine: {kubelet: {extraArgs: {pod-infra-container-image: pause}}}"
    cluster.project.set(talos_kubernetes_version="v1.35.2")
    for host, patch, operation, says in (
        ("w1", gate, "upgrade", r"w1: talos_patches\[0\]: SizeMemoryBackedVolumes: Kubernetes v1.35 no longer has"),
        ("cp1", flag, "kubernetes", "cp1: .*pod-infra-container-image: .* so kubelet would not start"),
    ):
        cluster.project.set(host, talos_patches=[patch])
        with pytest.raises(Refusal, match=says):
            cluster.module(f"talos_operation name={operation}")
    assert cluster.new_writes() == []


@needs_talosctl(14)
def test_flannel_is_restarted_for_a_change_of_its_config_map(tmp_path):
    with running_cluster(tmp_path, BARE, controlplanes=1, workers=0, no_storage=True, talos_version="v1.14.0") as up:
        before = pods(up, "flannel")
        up.module(
            "talos_patch",
            "cp1",
            talos_patches=["{apiVersion: v1alpha1, kind: KubeFlannelCNIConfig, backendPort: 8472}"],
        )
        assert "8472" in up.lab.get("configmap", "kube-flannel-cfg", "kube-system")["data"]["net-conf.json"]
        assert len(pods(up, "flannel").keys() - before.keys()) == 1


@pytest.mark.extended
def test_the_real_api_server_takes_the_changes_whichever_way_talos_wrote_the_object(tmp_path):
    with running_cluster(tmp_path, BARE, controlplanes=1, workers=0, no_storage=True, in_memory=False) as cluster:
        cluster.project.set(talos_kubernetes_version="v1.34.4")
        assert "cannot be asked" not in cluster.project.run("upgrade").text
        old = pods(cluster, "kube-dns")
        mirror = "cluster: {coreDNS: {image: 'registry.example/coredns:v1.13.2'}}"
        cluster.module("talos_patch", "cp1", talos_patches=[NO_FORWARDING])
        assert not old.keys() & pods(cluster, "kube-dns").keys()
        cluster.module("talos_patch", "cp1", talos_patches=[NO_FORWARDING, PROXY_FLAG, mirror])
        assert has_proxy_flag(cluster)
        assert container(cluster, "deployment", "coredns")["image"].startswith("registry.example/")
        cluster.module("talos_patch", "cp1")
        assert not has_proxy_flag(cluster)
        assert is_settled(cluster)


def test_render_refuses_what_the_inventorys_versions_have_removed(tmp_path):
    paper = PaperCluster(tmp_path)
    paper.write("group_patches/all/gates.yaml", "machine: {kubelet: {extraConfig: {featureGates: {AppArmor: true}}}}")
    assert paper.render(talos_kubernetes_version="v1.32.3").documents
    with pytest.raises(Refusal, match=r"gates\.yaml: AppArmor: Kubernetes v1\.34 no longer has this feature gate"):
        paper.render()
