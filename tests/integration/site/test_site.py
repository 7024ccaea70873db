"""One HA cluster from maintenance mode through its daily changes, by ansible-playbook. The tests share it, in order."""

import json
import shutil
from datetime import timedelta

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal, TalosError
from ansible_collections.bronze.talos.plugins.module_utils._base.workloads import is_ready
from ansible_collections.bronze.talos.plugins.module_utils._cluster.machines.observe import read_config
from support.in_process import open_context, run_module
from support.lab import Lab, wait_until
from support.leaks import SECRET_PATCH, assert_no_secret_escaped
from support.offline import bundle_text
from support.paths import ROOT
from support.project import Project


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("site"), controlplanes=3, workers=2, spare=2, no_storage=True) as lab:
        yield lab
        assert lab.audit() == []


@pytest.fixture(scope="module")
def project(lab):
    project = Project(lab.directory)
    project.set(talos_gitops="none")
    project.write("group_patches/all/secrets.yaml", SECRET_PATCH % ("MARKER-one", "MARKER-two"))
    return project


@pytest.fixture
def patch(project):
    """A patch file that is gone again after the test."""
    written = []
    yield lambda name, text: written.append(project.write(name, text))
    for path in written:
        path.unlink(missing_ok=True)


@pytest.fixture
def no_writes(lab):
    before = lab.writes()
    yield
    assert lab.writes() == before


def live(lab, host):
    return read_config(open_context(lab.directory).session.talos, lab.address(host))


def refusal(lab, module="talos_plan", host=None, **keywords):
    with pytest.raises(Refusal) as caught:
        run_module(lab.directory, module, host, **keywords)
    return str(caught.value)


@pytest.mark.usefixtures("no_writes")
def test_check_mode_on_bare_machines_writes_nothing(project):
    before = set(project.cluster_dir.rglob("*"))
    run = project.run("site", "--check", "--diff", "-vvvv").says(
        "throw-away", "will be installed", "robot", "<redacted>"
    )
    assert run.changed == {"cp1", "cp2", "cp3", "w1", "w2"}
    assert set(project.cluster_dir.rglob("*")) == before
    assert_no_secret_escaped(project, run)


def test_site_takes_bare_machines_to_a_ready_cluster(lab, project):
    run = project.run(ROOT / "playbooks" / "site.yml", "--diff", "-vvvv")
    assert_no_secret_escaped(project, run)
    assert [(node["metadata"]["name"], is_ready(node)) for node in lab.get("nodes")] == [
        (name, True) for name in ("cp1", "cp2", "cp3", "w1", "w2")
    ]
    assert [call["host"] for call in lab.calls("Bootstrap")] == ["cp1"]
    assert lab.get("configmap", "own", "default")["data"]["literal"] == "{{ .Values.x }} ${HOST}"
    record = lab.get("configmap", "bronze-talos", "kube-system")["data"]
    assert (record["format"], record["contract"], record["cni"], record["kubeProxy"]) == (
        "2",
        "v1.12",
        "cilium",
        "replaced",
    )
    assert json.loads(record["node.w1"])["uuid"] == lab.machines()["w1"]["uuid"]
    assert json.loads(record["node.w1"])["macs"] == [lab.machines()["w1"]["mac"]]
    assert lab.get("lease", "bronze-talos", "kube-system") is None


def test_the_written_client_configs_are_renewed_before_they_expire(lab, project, monkeypatch):
    out = project.cluster_dir / "out"
    assert "running" in project.talosctl(lab.address("cp2"), "get", "machinestatus")

    files = "ansible_collections.bronze.talos.plugins.module_utils._cluster.client_files"
    assert not run_module(lab.directory, "talos_credentials admin_files=true")["changed"]
    before = [(out / name).read_text() for name in ("talosconfig", "kubeconfig")]
    monkeypatch.setattr(f"{files}.RENEW_BEFORE", timedelta(days=366))
    assert run_module(lab.directory, "talos_credentials admin_files=true")["changed"]
    assert not set(before) & {(out / name).read_text() for name in ("talosconfig", "kubeconfig")}


@pytest.mark.usefixtures("no_writes")
def test_a_second_run_changes_nothing(project):
    assert project.run("site").says("cp1, cp2, cp3, w1, w2: up to date").changed == set()


@pytest.mark.usefixtures("no_writes")
def test_status_shows_each_node(project):
    project.run("status").says(
        "HOST ROLE STAGE TALOS SCHEMATIC KUBERNETES READY ETCD",
        "leader",
        "w1 worker running v1.12.6 376567988ad3 v1.34.3 yes -",
    )


@pytest.mark.usefixtures("no_writes")
def test_plan_and_check_mode_show_a_change_without_making_it(lab, project, patch):
    assert not run_module(lab.directory, "talos_plan", talos_fail_on_drift=True).get("failed")
    patch("group_patches/talos_worker/tuning.yaml", "machine: {sysctls: {vm.swappiness: '1'}}")
    patch(
        "host_patches/cp2/rotate.yaml",
        "machine: {registries: {config: {registry.example: {auth: {password: MARKER-new}}}}}",
    )

    project.fail("plan", talos_fail_on_drift=True).says("Drift: cluster lab")
    plan = json.loads((project.cluster_dir / "out" / "plan.json").read_text())
    assert [(group["hosts"], group["action"]) for group in plan["groups"]] == [
        (["cp1", "cp3"], "none"),
        (["cp2"], "wait"),
        (["w1", "w2"], "apply"),
    ]
    markdown = (project.cluster_dir / "out" / "plan.md").read_text()
    assert (
        "@@ machine.sysctls.vm.swappiness (live; group talos_worker: group_patches/talos_worker/tuning.yaml)\n+ '1'"
        in markdown
    )
    assert "auth.password (needs a reboot; host: host_patches/cp2/rotate.yaml)\n- <redacted>\n+ <redacted>" in markdown

    kubernetes_writes = lab.command("writes")
    run = project.run("site", "--check", "--diff", "-vvvv").says("machine.sysctls.vm.swappiness")
    assert run.changed == {"w1", "w2"}
    assert lab.command("writes") == kubernetes_writes
    assert_no_secret_escaped(project, run)


def test_a_list_item_is_added_once_and_goes_with_its_patch(lab, project):
    path = project.write("host_patches/w1/names.yaml", "machine: {certSANs: [a.example]}")
    assert [run_module(lab.directory, "talos_patch", "w1")["changed"] for _ in range(3)] == [True, False, False]
    assert live(lab, "w1").main["machine"]["certSANs"] == ["a.example"]
    path.unlink()
    assert run_module(lab.directory, "talos_patch", "w1")["changed"]
    assert live(lab, "w1").main["machine"]["certSANs"] == []


@pytest.mark.usefixtures("no_writes")
def test_a_change_that_needs_a_reboot_waits_whole(lab, patch):
    patch("host_patches/w1/env.yaml", "machine: {env: {A: b}, sysctls: {vm.swappiness: '1'}}")
    result = run_module(lab.directory, "talos_patch", "w1")
    assert (result["changed"], result["action"]) == (False, "wait")


@pytest.mark.usefixtures("no_writes")
def test_kubernetes_stays_at_the_running_version_and_is_never_downgraded(lab):
    result = run_module(lab.directory, "talos_patch", "cp1", talos_kubernetes_version="v1.35.0")
    assert (result["changed"], result["waits_for_upgrade"]) == (False, ["Kubernetes v1.34.3 to v1.35.0"])
    assert "runs Kubernetes v1.34.3 and the inventory says v1.34.1" in refusal(lab, talos_kubernetes_version="v1.34.1")


@pytest.mark.usefixtures("no_writes")
def test_what_is_fixed_is_refused(lab):
    assert "renamed from w1 to other" in refusal(
        lab, "talos_patch", "w1", talos_patches=["apiVersion: v1alpha1\nkind: HostnameConfig\nhostname: other"]
    )
    new_key = {"cluster": {"secretboxEncryptionSecret": "A" * 43 + "="}}
    assert "never changed" in refusal(lab, "talos_patch", "cp1", talos_patches=[new_key], talos_allow=["rename"])
    assert "the cluster has v1.12 and the inventory says v1.11" in refusal(lab, talos_config_contract="v1.11")


@pytest.mark.usefixtures("no_writes")
def test_a_missing_bundle_or_another_clusters_stops_the_run(lab, project):
    secrets = project.cluster_dir / "secrets.yaml"
    kept = shutil.move(secrets, project.directory / "kept.yaml")
    try:
        project.fail("site").says("secrets.yaml: it does not exist, but the node is already configured")
        assert "already configured" in refusal(lab, "talos_secrets")
        assert not secrets.exists()
    finally:
        shutil.move(kept, secrets)
    assert "another certificate authority" in refusal(lab, "talos_patch", "w1", talos_secrets=bundle_text())


def test_a_change_that_cuts_a_node_off_is_rolled_back(lab, patch):
    # The lab never binds an address outside its block, so the node just becomes unreachable.
    patch(
        "host_patches/w2/net.yaml",
        "apiVersion: v1alpha1\nkind: LinkConfig\nname: eth0\naddresses: [{address: 192.0.2.5/24}]",
    )
    before, calls_before = live(lab, "w2"), len(lab.writes())
    with pytest.raises(TalosError, match=r"from host_patches/w2/net\.yaml, so it has rolled back"):
        run_module(lab.directory, "talos_patch", "w2", talos_try_timeout=10)
    assert live(lab, "w2") == before
    (call,) = lab.writes()[calls_before:]
    assert "try" in str(call["detail"]).lower()


@pytest.mark.usefixtures("no_writes")
def test_another_machine_at_a_nodes_address_is_refused(lab):
    lab.fault("swap-address", "w1", "w2")
    try:
        assert "is w2, not w1" in refusal(lab, "talos_patch", "w1", talos_allow=["rename"])
    finally:
        lab.fault("swap-address", "w1", "w2")


def test_a_second_run_is_refused_while_the_first_holds_the_lease(lab, patch):
    patch("host_patches/w1/tuning.yaml", "machine: {sysctls: {vm.swappiness: '1'}}")
    first, writes = open_context(lab.directory), lab.writes()
    first.session.before_write()
    try:
        assert first.controller.run_id in refusal(lab, "talos_patch", "w1")
    finally:
        first.close()
    assert lab.writes() == writes


@pytest.mark.usefixtures("no_writes")
def test_a_node_that_never_joined_fails_the_wait_for_nodes(lab, project):
    inventory = project.inventory.read_text()
    project.add_host("talos_worker", "spare1", ansible_host=lab.address("spare1"))
    try:
        assert "spare1: the machine: it has not joined" in refusal(lab, "cni step=wait")
    finally:
        project.inventory.write_text(inventory)


def test_a_kubelet_change_that_broke_one_worker_goes_no_further_on_a_rerun(lab, project):
    path = project.write("group_patches/talos_worker/flag.yaml", "machine: {kubelet: {extraArgs: {v: '3'}}}")
    assert run_module(lab.directory, "talos_plan")["waves"] == [["w1"], ["w2"]]
    lab.fault("kubelet-down", "w1")
    try:
        with pytest.raises(TalosError, match="the kubelet of w1"):
            run_module(lab.directory, "talos_patch", "w1", talos_wait_timeout=3)
        assert "w1: the kubelet: it is not healthy" in refusal(lab, options={"purpose": "apply"})
    finally:
        path.unlink()
        lab.fault("clear", "w1")
    assert run_module(lab.directory, "talos_patch", "w1")["changed"]


def test_a_patch_that_breaks_an_api_server_stops_at_the_first_control_plane_and_can_be_taken_back(lab, project):
    path = project.write(
        "group_patches/talos_controlplane/flag.yaml", "cluster: {apiServer: {extraArgs: {no-such-flag: x}}}"
    )
    calls_before = len(lab.writes())
    project.fail("site", talos_wait_timeout=15).says("control plane cp2 to be healthy", "no further node was changed")
    (canary,) = [call["host"] for call in lab.writes()[calls_before:]]
    assert canary == "cp2", "cp1 holds the VIP, and goes last"
    assert lab.get("lease", "bronze-talos", "kube-system") is None
    path.unlink()
    assert run_module(lab.directory, "talos_patch", canary)["changed"]


def test_hosts_added_later_join_with_control_planes_one_at_a_time(lab, project):
    for name in ("spare1", "spare2"):
        project.add_host("talos_controlplane", name, ansible_host=lab.address(name))
    assert run_module(lab.directory, "talos_plan")["waves"] == [["spare1"], ["spare2"]]
    writes_before = len(lab.writes())
    project.run("site")
    assert [call["host"] for call in lab.writes()[writes_before:]] == ["spare1", "spare2"]
    assert sum(map(is_ready, lab.get("nodes"))) == 7
    assert len(project.talosctl(lab.address("cp1"), "etcd", "members").splitlines()) == 1 + 5
    assert len(lab.calls("Bootstrap")) == 1


@pytest.mark.usefixtures("no_writes")
def test_a_wiped_first_control_plane_is_never_bootstrapped_again(lab, project):
    lab.fault("wipe", "cp1")
    wait_until(
        lambda: run_module(lab.directory, "talos_info")["clusters"]["lab"]["nodes"][0]["stage"] == "maintenance", "cp1"
    )
    project.fail("site").says("the Node cp1 and the etcd member cp1", "bronze.talos.remove", "-e talos_nodes=cp1`")
    assert not run_module(lab.directory, "talos_bootstrap")["bootstrapped"]

    for name in ("cp2", "cp3", "spare1", "spare2"):
        lab.fault("down", name)
    assert "may hold etcd's data" in refusal(lab, "talos_patch", "cp1")
    with pytest.raises(TalosError, match="No bootstrap was sent"):
        run_module(lab.directory, "talos_bootstrap", talos_wait_timeout=1)
