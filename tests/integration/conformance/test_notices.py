"""The scenario accepts a gap only if the playbook's plan announced it, so it has to recognise those plans' words."""

import pytest

from conformance.gaps import Notice
from support.rolling import BARE, running_cluster

pytestmark = pytest.mark.extended

CONSENT = {"talos_allow": "downtime", "talos_confirm": "lab"}
RESTARTS = {
    "reboot": ("reboot", {"talos_nodes": "cp1"}),
    "talos": ("upgrade", {"talos_version": "v1.12.7"}),
    "kubernetes": ("upgrade", {"talos_kubernetes_version": "v1.35.0"}),
    "patch": ("site", {"talos_patches": [{"cluster": {"apiServer": {"extraArgs": {"event-ttl": "1h7m0s"}}}}]}),
}


@pytest.fixture(scope="module", params=[1, 3], ids=["single", "highly_available"])
def cluster(request, tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("notices"), BARE, controlplanes=request.param, workers=0) as cluster:
        cluster.project.environment["ANSIBLE_STDOUT_CALLBACK"] = "bronze.talos.progress"
        cluster.is_single = request.param == 1
        yield cluster


def notice(cluster, playbook, **variables):
    return Notice.of(cluster.project.run(playbook, "--check", **variables).output, 0)


@pytest.mark.parametrize("step", RESTARTS)
def test_a_restart_announces_a_gap_only_with_a_single_control_plane(cluster, step):
    playbook, variables = RESTARTS[step]
    allowed = ["downtime"] if cluster.is_single else []
    assert notice(cluster, playbook, talos_allow=allowed, **variables).endpoint == cluster.is_single


def test_a_restore_announces_a_gap(cluster):
    assert notice(cluster, "restore", talos_snapshot=cluster.module("talos_backup")["path"], **CONSENT).endpoint


def test_a_rotation_of_the_kubernetes_ca_announces_the_pods_gap(cluster):
    announced = notice(cluster, "rotate", talos_rotate="kubernetes_ca", **CONSENT)
    assert (announced.endpoint, announced.pods) == (cluster.is_single, True)
