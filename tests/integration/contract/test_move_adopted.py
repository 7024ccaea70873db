"""A cluster that plain talosctl built on contract v1.11 is adopted, moved to v1.14 from AWX, and restored."""

import json
from base64 import b64encode

import pytest
import yaml
from integration.migration.test_adopt import FOR_ALL, FOR_CONTROLPLANES, PASSWORD, VOLUME, ByHand

from ansible_collections.bronze.talos.plugins.module_utils._talos.machine_config import MachineConfig
from ansible_collections.bronze.talos.plugins.module_utils._talos.schematic import STOCK
from support.in_process import run_module
from support.lab import Lab, needs_talosctl
from support.migration import BareProject

pytestmark = [needs_talosctl(14), pytest.mark.long, pytest.mark.extended]
OLD_KEY = b64encode(b"an older key, of thirty-two byte").decode()
MOVE = {"talos_config_contract": "v1.14", "talos_confirm_contract": "v1.14"}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(
        tmp_path_factory.mktemp("lab"), controlplanes=1, workers=2, talos_version="v1.14.0", in_memory=False
    ) as running:
        yield running


@pytest.fixture(scope="module")
def project(lab, tmp_path_factory):
    options = (f"--config-patch={FOR_ALL}", f"--config-patch-control-plane={json.dumps(FOR_CONTROLPLANES)}")
    factory = yaml.safe_load(lab.inventory.read_text())["all"]["vars"]["talos_image_factory"].removeprefix("http://")
    image = f"--install-image={factory}/metal-installer/{STOCK.id}:v1.14.0"
    cluster = ByHand(lab, "v1.11", "--additional-sans=api.example", image, *options)
    own = {"allowSchedulingOnControlPlanes": True, "aescbcEncryptionSecret": OLD_KEY}
    cluster.install("cp1", "controlplane.yaml", {"machine": {"network": {"hostname": "alpha.example"}}, "cluster": own})
    cluster.install("w1", "worker.yaml", {"machine": {"install": {"diskSelector": {"size": "< 500GB", "type": "ssd"}}}})
    cluster.install("w2", "worker.yaml", {"machine": {"nodeLabels": {"on": "1.30"}}}, VOLUME)
    cluster.bootstrap()
    lab.kubectl("create", "secret", "generic", "from-before", "--from-literal=a=b")

    directory = tmp_path_factory.mktemp("adopted")
    cluster.adopt(directory)
    adopted = BareProject(directory, "by-hand")
    adopted.set(talos_image_factory=f"http://{factory}")
    return adopted


def nodes(lab):
    return {
        each["metadata"]["name"]: (each["metadata"]["labels"], each["spec"].get("taints")) for each in lab.get("nodes")
    }


def is_settled(project, **variables):
    return not run_module(project.directory, "talos_plan", **variables)["differs"]


def test_a_cluster_without_a_record_is_sent_to_site_first(lab, project):
    project.fail("upgrade", **MOVE).says("no record yet", "bronze.talos.site` first")
    project.run("site")


def test_awx_moves_it_once_a_checkout_has_written_the_files(lab, project, tmp_path):
    before, writes = nodes(lab), len(lab.writes())
    project.snapshot = run_module(project.directory, "talos_backup")["path"]
    job = {**MOVE, "awx_job_id": 7, "talos_bootstrap_host": "alpha", "talos_backup_dir": str(tmp_path)}
    project.fail("upgrade", **job).says("the patches for contract v1.14 would vanish with this job")
    review = project.fail("upgrade", "-vvv", talos_config_contract="v1.14")
    review.says("for you to review and commit", "which needs consent", "cluster.contract-v1.14.secret.yaml")
    assert len(lab.writes()) == writes

    run = project.run("upgrade", "-vvv", **job)

    assert [call["rpc"] for call in lab.writes()[writes:]] == ["ApplyConfiguration"] * 3
    assert not [secret for secret in (OLD_KEY, PASSWORD) if secret in review.output + run.output]
    assert (nodes(lab), lab.audit()) == (before, [])
    output = project.talosctl(lab.address("cp1"), "get", "machineconfig", "v1alpha1", "--output", "json")
    encryption = MachineConfig(json.loads(output)["spec"]).documents["KubeEtcdEncryptionConfig"]
    providers = encryption["config"]["resources"][0]["providers"]
    assert [next(iter(each)) for each in providers] == ["secretbox", "aescbc", "identity"]
    assert lab.get("secret", "from-before", "default")["data"] == {"a": "Yg=="}
    assert is_settled(project, **MOVE)


def test_a_snapshot_from_before_is_restored_under_its_contract_and_the_move_then_only_recorded(lab, project):
    lab.expect("quorum-lost", "reboot-without-a-drain")
    project.run("restore", talos_snapshot=project.snapshot, talos_confirm="by-hand", talos_allow="downtime")
    writes = len(lab.writes())
    assert run_module(project.directory, "talos_operation name=contract_move", **MOVE)["finished"]
    assert (len(lab.writes()), is_settled(project, **MOVE)) == (writes, True)
    assert lab.get("secret", "from-before", "default")["data"] == {"a": "Yg=="}
