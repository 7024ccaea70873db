"""What every CNI preset must do."""

from typing import get_args

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.references import Reference
from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Version
from ansible_collections.bronze.talos.plugins.module_utils._config.render import ClusterInputs, NodeInputs
from ansible_collections.bronze.talos.plugins.module_utils._contracts.network import LiveNetwork
from ansible_collections.bronze.talos.plugins.module_utils._contracts.release import HelmRelease
from ansible_collections.bronze.talos.plugins.module_utils._inventory.variables.cni import CniName
from ansible_collections.bronze.talos.plugins.module_utils._presets.registry import PRESETS
from support.offline import PaperCluster
from support.preset_inputs import NETWORKS


@pytest.fixture(params=PRESETS.networks)
def session(request, tmp_path):
    return PaperCluster(tmp_path, talos_cni=request.param, **NETWORKS[request.param]).context().session


def modes(network):
    return ["enabled", *["replaced"] * network.can_replace_kube_proxy]


def test_the_variable_offers_the_presets_of_the_registry():
    assert set(get_args(CniName)) == set(PRESETS.networks)


@pytest.mark.parametrize("host", ["cp1", "w1"])
def test_its_own_patches_give_a_valid_config_that_it_accepts(session, host):
    node = session.cluster.node(host)
    for mode in modes(session.network):
        problems, inputs = [], ClusterInputs(mode, session.settings.kubernetes_version, inline_cni=False)
        config = session.renderer.render(inputs, {node: NodeInputs()}, problems)[node].config
        assert problems == []
        if session.network.is_managed and node.is_controlplane:
            assert config.kube_proxy_enabled == (mode == "enabled")


def test_only_a_managed_one_minds_a_kube_proxy_that_is_missing(session):
    problems = session.network.live_problems(LiveNetwork(daemon_sets=()), "enabled")
    assert any("kube-proxy" in problem.subject for problem in problems) == session.network.is_managed


def test_one_with_an_agent_has_a_chart_that_stays_at_the_running_version_and_shows_its_mode(session):
    network = session.network
    release = network.release(session.cluster, "enabled", None)
    assert isinstance(release, HelmRelease) == bool(network.agent)
    if network.agent:
        running = Version(release.chart.version.major, release.chart.version.minor, 99)
        assert network.release(session.cluster, "enabled", running).chart.version == running
        assert release.namespace == network.agent.namespace
        assert all(any(network.mode_blockers(LiveNetwork(()), mode)) for mode in modes(network))


def test_it_gives_up_no_workload_unasked(session):
    names = [session.network.agent.name] if session.network.agent else []
    assert not any(session.network.is_spent(Reference("apps/v1", "DaemonSet", "", name)) for name in (*names, "other"))
