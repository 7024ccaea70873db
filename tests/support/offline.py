"""A cluster that exists only on paper, for tests that render with the real talosctl and dial nothing."""

import subprocess
from functools import cache

import yaml

from ansible_collections.bronze.talos.plugins.module_utils._talos.machine_config import MachineConfig
from lab.memory import memo
from support.in_process import open_context, run_module
from support.lab import BIN
from support.project import Project

VARIABLES = {
    "talos_cluster_name": "lab",
    "talos_endpoint": "https://192.0.2.10:6443",
    "talos_version": "v1.12.6",
    "talos_config_contract": "v1.12",
    "talos_kubernetes_version": "v1.34.3",
    "talos_install_disk": "/dev/sda",
}


@cache
def bundle_text(number=0):
    """Each number has a bundle of its own, which no lab has. Its RSA key takes a second, so all tests share it."""

    def generate():
        return 0, subprocess.check_output([BIN / "talosctl", "gen", "secrets", "--output-file", "-"]), b""

    return memo.remembered(["secrets bundle", str(number)], generate)[1].decode()


class PaperCluster(Project):
    def __init__(self, directory, **variables):
        super().__init__(directory, in_process=True)
        groups = {
            "talos_controlplane": {"hosts": {"cp1": {"ansible_host": "192.0.2.11"}}},
            "talos_worker": {"hosts": {"w1": {"ansible_host": "192.0.2.21"}, "w2": {"ansible_host": "192.0.2.22"}}},
        }
        top = {"vars": {**VARIABLES, "talos_cni": "flannel", **variables}, "children": groups}
        self.inventory.write_text(yaml.safe_dump({"all": top}, sort_keys=False))
        self.write("secrets.yaml", bundle_text())

    def render(self, host="w1", **variables):
        run_module(self.directory, "talos_render", limit=[host], **variables)
        return self.config(host)

    def config(self, host):
        return MachineConfig((self.cluster_dir / "out" / "configs" / f"{host}.yaml").read_text())

    def context(self, **variables):
        return open_context(self.directory, **variables)
