from types import SimpleNamespace

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._jobs.site.network.state import rollout_blockers
from ansible_collections.bronze.talos.plugins.module_utils._presets.cilium.preset import Cilium

AGENTS = {"desiredNumberScheduled": 2, "updatedNumberScheduled": 2, "numberAvailable": 1}
OPERATOR = {"replicas": 1, "updatedReplicas": 1, "availableReplicas": 1}


@pytest.mark.parametrize(
    ("status", "message", "blockers"),
    [
        ("Unknown", "Kubelet stopped posting node status.", []),
        ("False", "node is shutting down", []),
        (
            "False",
            "container runtime network not ready: NetworkReady=false",
            ["cilium has 2 of 2 pods updated and 1 available"],
        ),
    ],
)
def test_a_node_that_is_down_is_excused_unless_it_is_the_network_that_it_lacks(status, message, blockers):
    node = {
        "metadata": {"name": "w1"},
        "status": {"conditions": [{"type": "Ready", "status": status, "message": message}]},
    }
    workloads = {
        name: {"metadata": {"name": name, "generation": 1}, "status": {"observedGeneration": 1, **counts}}
        for name, counts in (("cilium", AGENTS), ("cilium-operator", OPERATOR))
    }
    kubernetes = SimpleNamespace(find=lambda kind: [node], get=lambda kind, name, namespace: workloads.get(name))
    session = SimpleNamespace(network=Cilium, kubernetes=kubernetes)
    assert list(rollout_blockers(session, excuse_nodes_down=True)) == blockers
