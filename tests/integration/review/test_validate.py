import shutil

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from support.in_process import run_module
from support.offline import PaperCluster

pytestmark = pytest.mark.usefixtures("offline_memo")

SOPS = "machine:\n  env:\n    TOKEN: ENC[AES256_GCM,data:{},type:str]\nsops:\n  version: 3.9.0\n"
NO_KEY = "{{ lookup('ansible.builtin.file', 'no-such-bundle') }}"


@pytest.fixture
def checkout(tmp_path):
    project = PaperCluster(tmp_path / "change")
    (project.cluster_dir / "secrets.yaml").unlink()
    project.write("secrets.sops.yaml", SOPS.format("bundle"))
    project.write("group_patches/all/token.sops.yaml", SOPS.format("old"))
    project.write("group_patches/all/vaulted.yaml", "$ANSIBLE_VAULT;1.1;AES256\n6162\n")
    project.write("group_patches/all/rack.yaml.j2", "machine: {nodeLabels: {rack: '{{ rack }}'}}")
    project.set(rack="a")
    return project


def test_it_needs_no_key_and_names_what_it_could_not_check(checkout):
    checkout.set(talos_secrets=NO_KEY, talos_cni="cilium", talos_cilium_chart="missing.tgz")

    checkout.run("validate").says(
        "The configs of 3 nodes are valid",
        "group_patches/all/token.sops.yaml, which is encrypted",
        "group_patches/all/vaulted.yaml, which is encrypted",
        "the values of cilium, since",
    )

    assert sorted(path.name for path in (checkout.cluster_dir / "out").iterdir()) == [".gitignore", "validate.md"]


def test_a_bad_patch_fails_with_its_file_and_a_missing_folder_does_not(tmp_path):
    project = PaperCluster(tmp_path)
    project.write("host_patches/w1/typo.yaml", "machine: {kubelt: {}}")
    with pytest.raises(Refusal, match=r"w1: host_patches/w1/typo\.yaml"):
        run_module(tmp_path, "talos_validate")

    shutil.rmtree(tmp_path / "clusters")
    unchecked = run_module(tmp_path, "talos_validate")["clusters"]["lab"]["unchecked"]
    assert "does not exist" in unchecked[-1]
    assert not (tmp_path / "clusters").exists()


def test_a_refusal_names_the_patches_that_were_left_out(checkout):
    checkout.write("host_patches/w1/typo.yaml", "machine: {kubelt: {}}")
    checkout.fail("validate").says("vaulted.yaml: it is encrypted, and was left out")


def test_a_comparison_groups_equal_nodes_and_tells_the_impact(checkout, tmp_path):
    checkout.add_host("talos_worker", "w3", ansible_host="192.0.2.23")
    shutil.copytree(checkout.directory, tmp_path / "base")
    same = checkout.run("validate", talos_compare="../base").says("No config differs.")
    assert "both checkouts" not in same.text

    checkout.set(rack="b", talos_kubernetes_version="v1.35.0", talos_argocd_version="9.9.9")
    checkout.set(talos_argocd_values={"password": "hunter2-again"})
    checkout.set("cp1", talos_version="v1.12.7", talos_patches="cluster: {network: {dnsDomain: other.local}}")
    checkout.write("group_patches/talos_worker/env.yaml", "machine: {env: {API_PASSWORD: hunter2-hunter2}}")
    checkout.write("group_patches/all/token.sops.yaml", SOPS.format("new"))
    checkout.drop_host("w3")
    checkout.add_host("talos_worker", "w4", ansible_host="192.0.2.24")
    run = checkout.fail("validate", talos_compare="../base")

    page = (checkout.cluster_dir / "out" / "validate.md").read_text()
    assert [line for line in page.splitlines() if line.startswith("#")] == [
        "## Cluster lab",
        "### cp1: goes from Talos v1.12.6 to v1.12.7, by the upgrade playbook",
        "### w1, w2: needs a reboot, by the upgrade playbook",
        "### w4: is new",
        "### w3: leaves the inventory, and stays in the cluster until the remove playbook runs",
    ]
    for words in (
        "from v1.34.3 to v1.35.0",
        "token.sops.yaml differs",
        "talos_argocd_version goes from unset to v9.9.9",
        "talos_argocd_values differs",
        "- a\n+ b",
        "it is fixed once the cluster runs",
    ):
        assert words in page
    assert "hunter2" not in page + run.output
    assert "kubelet" not in page


def test_a_broken_base_does_not_fail_the_change_that_mends_it(checkout, tmp_path):
    shutil.copytree(checkout.directory, tmp_path / "base")
    (tmp_path / "base/clusters/lab/group_patches/all/typo.yaml").write_text("machine: {kubelt: {}}")
    checkout.run("validate", talos_compare="../base").says("which is not valid itself")
    checkout.fail("validate", talos_compare="../nowhere").says("is no folder")


def test_an_inventory_outside_the_working_directory_is_compared_or_named(tmp_path):
    project = PaperCluster(tmp_path / "change", talos_cluster_dir="{{ inventory_dir }}/clusters/lab")
    (project.directory / "ops").mkdir()
    shutil.copytree(project.directory, tmp_path / "base")
    project.set(talos_kubernetes_version="v1.34.4")

    project.directory = tmp_path / "change" / "ops"
    project.run("validate", talos_compare="../../base/ops").says("from v1.34.3 to v1.34.4")

    project.directory = project.home
    project.fail("validate", talos_compare=str(project.temporary)).says("nothing can be compared")
