"""First builds that go wrong, and clusters of other shapes."""

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import DeadlineExpired, Refusal
from ansible_collections.bronze.talos.plugins.module_utils._base.workloads import is_ready
from support.in_process import run_module
from support.lab import Lab, wait_until
from support.project import Project


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("bootstrap"), controlplanes=1, workers=1, no_storage=True) as lab:
        yield lab


@pytest.fixture(scope="module")
def project(lab):
    project = Project(lab.directory)
    project.set(talos_gitops="none")
    return project


def refusal(lab, module="talos_plan", host=None, **keywords):
    with pytest.raises(Refusal) as caught:
        run_module(lab.directory, module, host, **keywords)
    return str(caught.value)


def stages(lab):
    return {node["host"]: node["stage"] for node in run_module(lab.directory, "talos_info")["clusters"]["lab"]["nodes"]}


@pytest.mark.usefixtures("project")
def test_no_secrets_are_made_while_a_node_cannot_be_asked(lab):
    lab.fault("down", "w1")
    assert "every node answers in maintenance mode" in refusal(lab, "talos_secrets")
    assert "every node answers in maintenance mode" in refusal(lab, limit=["cp1"])
    assert "the secrets bundle does not exist" in refusal(lab, "talos_patch", "cp1")
    assert "bronze.talos.secrets` creates it" in refusal(lab, "talos_render")
    lab.fault("up", "w1")
    wait_until(lambda: stages(lab)["w1"] == "maintenance", "w1")
    assert run_module(lab.directory, "talos_secrets")["changed"]


def test_an_unsuitable_disk_or_fingerprint_is_refused_before_the_apply(lab):
    assert "is a USB disk" in refusal(lab, "talos_patch", "w1", talos_install_disk="/dev/sdb")
    message = refusal(lab, "talos_patch", "w1", talos_install_disk={"model": "none such"})
    assert all(words in message for words in ("matches no disk", "/dev/nvme0n1", "serial"))
    assert lab.machines()["w1"]["fingerprint"] in refusal(lab, "talos_patch", "w1", talos_cert_fingerprint="AAAA")
    lab.fault("user-volume", "w1")
    assert "holds the user volume u-data" in refusal(lab, "talos_patch", "w1")
    assert lab.writes() == []


def test_a_run_without_the_control_plane_installs_the_worker_and_defers_the_bootstrap(lab, project):
    final = lab.address("w1")
    lab.fault("iso-extension", "w1", "siderolabs/bnx2-bnx2x")
    leased = lab.fault("dhcp", "w1")
    project.write(
        "host_patches/w1/net.yaml",
        f"apiVersion: v1alpha1\nkind: LinkConfig\nname: eth0\naddresses: [{{address: {final}/16}}]",
    )
    fingerprint = lab.machines()["w1"]["fingerprint"]
    project.set("w1", talos_maintenance_address=leased, talos_cert_fingerprint=fingerprint)
    project.run("site", "--limit", "w1", talos_allow="install_disk").says("the bootstrap is deferred")
    assert [(call["host"], call["rpc"]) for call in lab.writes()] == [("w1", "ApplyConfiguration")]


def test_a_lost_reply_and_a_late_api_end_in_one_bootstrap(lab, project):
    lab.fault("lose-bootstrap-reply", "cp1")
    lab.fault("late-api", "cp1", "20")
    run_module(lab.directory, "talos_patch", "cp1")
    with pytest.raises(DeadlineExpired, match="waiting for the Kubernetes API"):
        run_module(lab.directory, "talos_bootstrap", talos_wait_timeout=1)
    project.run("site")
    assert len(lab.calls("Bootstrap")) == 1
    assert [is_ready(node) for node in lab.get("nodes")] == [True, True]
    assert lab.audit() == []


def test_the_worker_moved_to_its_final_address_and_kept_its_isos_extension(lab, project):
    final = yaml.safe_load(project.inventory.read_text())["all"]["children"]["talos_worker"]["hosts"]["w1"][
        "ansible_host"
    ]
    assert "bnx2-bnx2x" in project.talosctl(final, "get", "extensions")


def test_a_patch_that_broke_the_only_api_server_can_be_taken_back(lab, project):
    broken = [{"cluster": {"apiServer": {"extraArgs": {"no-such-flag": "x"}}}}]
    with pytest.raises(DeadlineExpired, match="Take the patch back"):
        run_module(
            lab.directory, "talos_patch", "cp1", talos_patches=broken, talos_wait_timeout=5, talos_lock_timeout=2
        )
    assert "add -e talos_allow=api_down" in refusal(lab, options={"purpose": "apply"})
    assert "add -e talos_allow=api_down" in refusal(lab, "talos_patch", "cp1", talos_allow="api_down")
    assert project.run("site", talos_allow="api_down", talos_nodes="cp1").changed == {"cp1"}


def test_a_cluster_that_once_ran_is_not_started_anew_without_consent(lab, project):
    lab.fault("wipe", "cp1")
    wait_until(lambda: stages(lab)["cp1"] == "maintenance", "cp1")
    assert all(words in refusal(lab) for words in ("w1 once joined it", "talos.restore", "talos_confirm=lab"))
    assert "w1 once joined it" in refusal(lab, limit=["cp1"])
    run_module(lab.directory, "talos_patch", "cp1")
    assert "w1 once joined it" in refusal(lab, "talos_bootstrap")

    lab.fault("down", "w1")
    project.write("out/snapshots/etcd-1.snapshot", "x")
    assert "holds snapshots" in refusal(lab, "talos_bootstrap")
    assert len(lab.calls("Bootstrap")) == 1
    assert run_module(lab.directory, "talos_bootstrap", check_mode=True, talos_confirm="lab")["bootstrapped"]


def test_an_unreachable_worker_is_not_taken_for_a_new_one(lab, project):
    (project.cluster_dir / "out" / "snapshots" / "etcd-1.snapshot").unlink()
    lab.fault("wipe", "cp1")
    wait_until(lambda: stages(lab)["cp1"] == "maintenance", "cp1")
    assert "w1 cannot be asked whether the cluster has existed" in refusal(lab, limit=["cp1"])


@pytest.mark.extended
def test_one_inventory_builds_two_one_node_clusters(tmp_path):
    # A run in memory reaches only the lab of its own directory.
    shape = {"controlplanes": 1, "workers": 0, "in_memory": False}
    with Lab(tmp_path / "a", name="east", **shape) as east, Lab(tmp_path / "b", name="west", **shape) as west:
        hosts = {}
        for name, lab in (("east", east), ("west", west)):
            variables = yaml.safe_load(lab.inventory.read_text())["all"]["vars"]
            hosts[f"{name}1"] = {**variables, "ansible_host": lab.address("cp1")}
            (tmp_path / "clusters" / name).mkdir(parents=True)
        project = Project(tmp_path)
        project.inventory.write_text(yaml.safe_dump({"talos_controlplane": {"hosts": hosts}}))

        assert project.run("site", talos_gitops="none").changed == {"east1", "west1"}
        for name, lab in (("east1", east), ("west1", west)):
            assert [(node["metadata"]["name"], is_ready(node)) for node in lab.get("nodes")] == [(name, True)]
            assert not lab.get("node", name)["spec"].get("taints")
            assert lab.audit() == []
        assert len({(tmp_path / "clusters" / name / "secrets.yaml").read_text() for name in ("east", "west")}) == 2
