"""A cluster on contract v1.14 that keeps machine.kubelet, for the mounts that KubeletConfig cannot hold."""

import json
import subprocess

import pytest
import yaml
from integration.migration.test_adopt import ByHand, named

from ansible_collections.bronze.talos.plugins.module_utils._talos.forms import DELETE, document
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine_config import CONTROLPLANE_TAINT
from ansible_collections.bronze.talos.plugins.module_utils._talos.schematic import STOCK
from lab import programs
from support.in_process import run_module
from support.lab import Lab, needs_talosctl
from support.migration import host_variables, rendered

pytestmark = [needs_talosctl(14), pytest.mark.extended]
MOUNT = {"destination": "/var/a", "type": "bind", "source": "/var/a", "options": ["bind"]}
KUBELET = {"image": "ghcr.io/siderolabs/kubelet:v1.34.3", "extraMounts": [MOUNT]}


class ByNewestTalosctl(ByHand):
    def generate(self, *arguments):
        environment = {"TALOSCONFIG": str(self.talosconfig), "HOME": str(self.folder)}
        subprocess.run([programs.own_talosctl(14), "gen", *arguments], cwd=self.folder, env=environment, check=True)


@pytest.mark.parametrize("runs_workloads", [False, True])
def test_it_is_adopted_and_then_has_a_clean_plan(tmp_path, runs_workloads):
    with Lab(tmp_path, controlplanes=1, workers=1, talos_version="v1.14.0") as lab:
        factory = yaml.safe_load(lab.inventory.read_text())["all"]["vars"]["talos_image_factory"].removeprefix(
            "http://"
        )
        patches = (document("KubeletConfig", **DELETE), {"machine": {"kubelet": KUBELET}})
        options = [f"--config-patch={json.dumps(patch)}" for patch in patches]
        if runs_workloads:
            untainted = document("KubeNodeConfig", taints={CONTROLPLANE_TAINT: DELETE})
            options.append(f"--config-patch-control-plane={json.dumps(untainted)}")
        cluster = ByNewestTalosctl(
            lab, "v1.14", f"--install-image={factory}/metal-installer/{STOCK.id}:v1.14.0", *options
        )
        cluster.install("cp1", "controlplane.yaml", named("alpha"))
        cluster.install("w1", "worker.yaml", named("beta"))
        cluster.bootstrap()
        directory = cluster.new_directory()

        cluster.adopt(directory)

        variables = host_variables(directory)["alpha"]
        assert variables["talos_config_contract"] == "v1.14"
        assert variables["talos_schedule_on_controlplanes"] is runs_workloads
        groups = run_module(directory, "talos_plan")["clusters"][0]["groups"]
        assert {host: group["action"] for group in groups for host in group["hosts"]} == {
            "alpha": "none",
            "beta": "none",
        }
        assert rendered(directory)["beta"].main["machine"]["kubelet"] == KUBELET
        assert lab.writes() == cluster.writes
