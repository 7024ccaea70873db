from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Unreachable
from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Minor
from ansible_collections.bronze.talos.plugins.module_utils._cluster.configure.subnet_changes import (
    read_subnet_use,
    subnet_change_problems,
)
from ansible_collections.bronze.talos.plugins.module_utils._config import paths, subnets
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine_config import MachineConfig
from support.subnet_cases import (
    DUAL_PODS,
    DUAL_SERVICES,
    MANAGER_FINDINGS,
    MASK,
    MASK_6,
    SERVER_FINDINGS,
    SERVICE_FLAG,
    Case,
)

PODS, SERVICES = "cluster.network.podSubnets", "cluster.network.serviceSubnets"


def assert_says(problems, words):
    if words is None:
        assert problems == []
    else:
        (problem,) = problems
        assert words in problem


@pytest.mark.parametrize(("case", "words"), SERVER_FINDINGS)
def test_what_the_api_server_refuses_is_refused(case, words):
    assert_says(case.server_problems(), words)


@pytest.mark.parametrize(("case", "words"), MANAGER_FINDINGS)
def test_what_the_controller_manager_refuses_is_refused(case, words):
    assert_says(case.manager_problems(), words)


def test_an_older_api_server_takes_no_large_service_subnet():
    assert_says(Case(services="10.96.0.0/11", kubernetes="v1.33.4").server_problems(), "Use a /12")


def test_the_last_value_of_a_repeated_flag_counts():
    assert_says(Case(manager={MASK: ["8", "24"]}).manager_problems(), None)
    assert_says(Case(manager={MASK: ["24", "8"]}).manager_problems(), "smaller than the /8")


def test_the_mask_size_of_a_network_document_counts_unless_a_flag_replaces_it():
    network = "kind: KubeNetworkConfig\npodSubnets: [10.244.0.0/16]\nnodeCIDRMaskSizeIPv4: 17\n"
    ((path, problem),) = subnets.capacity_problems(MachineConfig(network), 3)
    assert paths.show(path) == "KubeNetworkConfig.nodeCIDRMaskSizeIPv4"
    assert "raise nodeCIDRMaskSizeIPv4 of KubeNetworkConfig" in problem.remedy
    flag = "---\nkind: KubeControllerManagerConfig\nextraArgs: {node-cidr-mask-size-ipv4: '18'}"
    assert not list(subnets.capacity_problems(MachineConfig(network + flag), 3))


def test_a_controller_manager_that_is_turned_off_refuses_nothing():
    text = "kind: KubeControllerManagerConfig\nenabled: %s\nextraArgs: {node-cidr-mask-size: '25'}"
    assert list(subnets.start_problems(MachineConfig(text % "true"), Minor(1, 14)))
    assert not list(subnets.start_problems(MachineConfig(text % "false"), Minor(1, 14)))


def fixed(before, after, role="controlplane"):
    use = subnets.Use(nodes=3)
    return list(map(paths.show, subnets.fixed_places(before.config(role), after.config(role), use)))


@pytest.mark.parametrize("role", ["controlplane", "worker"])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        (Case(), Case(DUAL_PODS, DUAL_SERVICES)),
        (Case(pods="10.244.0.0/16 10.245.0.0/16"), Case()),
        (Case(services="10.96.0.0/12 10.112.0.0/16"), Case()),
        (Case(pods=f"{DUAL_PODS} fd00:11::/56"), Case(DUAL_PODS)),
        (Case(pods="10.244.0.0/16 fd00:10::/40"), Case(DUAL_PODS)),
        (Case(pods="10.244.0.0/16 fd00:10::/64"), Case()),
        (Case(DUAL_PODS, manager={MASK: "24"}), Case(manager={MASK: "24"})),
        (Case(DUAL_PODS, manager={MASK_6: "120"}), Case()),
        (Case(services="10.96.0.0/12 fd00:96::/48"), Case(services=DUAL_SERVICES)),
        (Case(pods="10.244.0.0/25"), Case()),
        (Case(manager={"cluster-cidr": "10.244.0.0/16,10.245.0.0/16"}), Case()),
        (Case(manager={"cluster-cidr": "10.244.0.0/16"}), Case()),
    ],
)
def test_a_subnet_may_be_added_and_a_bad_one_taken_back(before, after, role):
    assert fixed(before, after, role) == []


@pytest.mark.parametrize(
    ("before", "after", "place"),
    [
        (Case(), Case(pods="10.245.0.0/16"), PODS),
        (Case(DUAL_PODS), Case(), PODS),
        (Case(services=DUAL_SERVICES), Case(services="fd00:96::/112 10.96.0.0/12"), SERVICES),
        (Case(pods="10.244.0.0/16 10.245.0.0/16"), Case(pods="10.245.0.0/16"), PODS),
        (Case(), Case(manager={"cluster-cidr": "10.245.0.0/16"}), "cluster.controllerManager.extraArgs.cluster-cidr"),
        (Case(server={SERVICE_FLAG: "10.112.0.0/16"}), Case(), f"cluster.apiServer.extraArgs.{SERVICE_FLAG}"),
    ],
)
def test_a_subnet_in_use_stays(before, after, place):
    assert fixed(before, after) == [place]


@pytest.mark.parametrize("role", ["controlplane", "worker"])
def test_a_subnet_that_is_too_small_stays_while_a_node_has_part_of_it(role):
    def problems(find):
        session = SimpleNamespace(kubernetes=SimpleNamespace(find=find), all_nodes=lambda: ["cp1", "w1", "w2"])
        running = Case(pods="10.244.0.0/16 fd00:10::/63").config(role)
        found = subnet_change_problems(lambda: read_subnet_use(session), running, Case().config(role), [])
        return [problem.subject for problem in found]

    assert problems(lambda kind: [{"spec": {"podCIDRs": ["10.244.0.0/24", "fd00:10::/64"]}}]) == [PODS]
    assert problems(lambda kind: [{"spec": {"podCIDRs": ["10.244.0.0/24"]}}]) == []
    assert problems(Mock(side_effect=Unreachable("the API is down"))) == []
