"""Every preset on every newer contract, as that version's own talosctl judges it."""

import subprocess

import pytest

from lab import programs
from lab.kube.charts import build_repository
from support.lab import needs_talosctl
from support.offline import PaperCluster

LONGHORN = {"talos_storage_preset": "longhorn-v1", "talos_storage_disk_selector": "!system_disk"}
CUSTOM = {
    "documents": [{"apiVersion": "v1alpha1", "kind": "TCPProbeConfig", "name": "a", "endpoint": "a.example:1"}],
    "source": {"repoURL": "https://git.example/net.git", "path": "a", "targetRevision": "main"},
}
PRESETS = [
    {"talos_cni": "cilium", **LONGHORN, "talos_kubelet_serving_certs": True, "talos_node_labels": {"a": "b"}},
    {"talos_cni": "flannel", "talos_node_taints": {"a": "b:NoSchedule"}},
    {"talos_cni": "cilium", "talos_kube_proxy": "enabled", "talos_install_disk": {"model": "WD*", "size": "> 1TB"}},
    {"talos_cni": "flannel", **LONGHORN, "talos_storage_register": "config", "talos_schedule_on_controlplanes": True},
    {"talos_cni": "custom", "talos_cni_custom": CUSTOM, "talos_install_disk": "/dev/disk/by-id/a"},
    {"talos_cni": "unmanaged", "talos_hostname": False},
]


@pytest.mark.parametrize("preset", PRESETS, ids=lambda preset: preset["talos_cni"])
@pytest.mark.parametrize("minor", [pytest.param(minor, marks=needs_talosctl(minor)) for minor in (13, 14)])
def test_a_rendered_config_passes_strict_validation(tmp_path, minor, preset):
    talosctl = programs.own_talosctl(minor)
    versions = {"talos_version": f"v1.{minor}.0", "talos_config_contract": f"v1.{minor}"}
    charts = build_repository(tmp_path / "charts")
    charts["talos_cilium_chart"] = str(tmp_path / "charts" / f"cilium-{charts['talos_cilium_version']}.tgz")
    cluster = PaperCluster(tmp_path, **versions, **charts, **preset)
    for host in ("cp1", "w1"):
        command = [talosctl, "validate", "--strict", "--mode=metal", "--config=/dev/stdin"]
        verdict = subprocess.run(command, input=cluster.render(host).text, capture_output=True, text=True, check=False)
        assert (verdict.returncode, verdict.stderr) == (0, "")
