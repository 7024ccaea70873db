"""The API endpoint stays up while control planes restart and leave. The lab records a dead endpoint as harm."""

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import DeadlineExpired, Refusal
from ansible_collections.bronze.talos.plugins.module_utils._cluster.disruption import operation
from support.lab import wait_until
from support.rolling import BARE, running_cluster

CONTROLPLANES = ("cp1", "cp2", "cp3")
PATCH = "group_patches/talos_controlplane/change.yaml"
BAD_FLAG = {"cluster": {"apiServer": {"extraArgs": {"no-such-flag": "1"}}}}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    variables = {**BARE, "talos_kubernetes_version": "v1.34.1"}
    with running_cluster(tmp_path_factory.mktemp("endpoint"), variables, workers=0, no_storage=True) as cluster:
        yield cluster


@pytest.fixture
def cluster(running):
    running.new_writes()
    yield running
    assert running.lab.audit() == []


def status(cluster, **variables):
    return cluster.module("talos_info", options={"fail_on_unhealthy": True}, **variables)


def holder(cluster):
    (name,) = wait_until(lambda: status(cluster)["clusters"]["lab"]["endpoint"]["vip"], "a holder of the VIP")
    return name


def writes(cluster):
    return [(call["host"], call["rpc"]) for call in cluster.new_writes()]


def setting(component, value):
    return {"cluster": {component: {"extraArgs": {"v": value}}}}


def converge(cluster, **variables):
    for (host,) in cluster.module("talos_plan", options={"purpose": "apply"}, **variables)["waves"]:
        cluster.module("talos_patch", host, **variables)


@pytest.mark.parametrize("component", ["apiServer", "scheduler"])
def test_the_holder_goes_last_and_hands_the_vip_over_first(cluster, component):
    first = holder(cluster)
    cluster.project.write(PATCH, yaml.safe_dump(setting(component, "3")))
    cluster.project.run("site").says(f"{first} holds the VIP. It goes last")
    others = [(host, "ApplyConfiguration") for host in CONTROLPLANES if host != first]
    assert writes(cluster) == [*others, (first, "ServiceRestart"), (first, "ApplyConfiguration")]
    assert holder(cluster) != first


def test_a_change_that_leaves_the_api_servers_alone_leaves_the_vip_alone(cluster):
    converge(cluster, talos_patches=[setting("controllerManager", "3")])
    converge(cluster)
    assert {rpc for _, rpc in writes(cluster)} == {"ApplyConfiguration"}


def test_a_bad_flag_stops_at_a_control_plane_without_the_vip(cluster):
    first = holder(cluster)
    with pytest.raises(DeadlineExpired) as failure:
        converge(cluster, talos_patches=[BAD_FLAG], talos_wait_timeout=5)
    assert "endpoint is down" not in str(failure.value)
    ((canary, _),) = writes(cluster)
    assert canary != first
    [ailment] = status(cluster)["ailments"]
    assert ailment.startswith(f"{canary}: its API server ")
    converge(cluster)
    assert "failed" not in status(cluster)


def test_a_holder_that_cannot_hand_over_is_left_untouched(cluster):
    first = holder(cluster)
    with cluster.fault("no-pod-status", first), pytest.raises(Refusal, match=f"Talos on {first} cannot read.*downtime"):
        cluster.module("talos_patch", first, talos_patches=[setting("apiServer", "4")], talos_wait_timeout=3)
    assert writes(cluster) == []


def test_a_holder_hands_the_vip_over_before_it_moves_to_another_address(cluster):
    first = holder(cluster)
    old = cluster.lab.address(first)
    new = old.rpartition(".")[0] + ".77"
    link = {"apiVersion": "v1alpha1", "kind": "LinkConfig", "name": "eth0", "addresses": [{"address": f"{new}/16"}]}
    cluster.project.set(first, ansible_host=new, talos_maintenance_address=old, talos_patches=[link])
    cluster.project.run("site")
    assert writes(cluster)[:2] == [(first, "ServiceRestart"), (first, "ApplyConfiguration")]
    assert holder(cluster) != first
    cluster.project.set(first, ansible_host=old, talos_maintenance_address=new, talos_patches=None)
    converge(cluster)
    cluster.project.set(first, talos_maintenance_address=None)


def test_a_vip_that_is_not_the_endpoint_stops_nothing(cluster):
    first, warnings = holder(cluster), []
    elsewhere = {"talos_endpoint": f"https://{cluster.lab.address(next(h for h in CONTROLPLANES if h != first))}:6443"}
    with cluster.fault("no-pod-status", first):
        cluster.module("node_guards", first, talos_wait_timeout=3, warnings=warnings, **elsewhere)
    assert "it was not handed over" in warnings[0]


@pytest.mark.parametrize("is_to_move", [False, True], ids=["at-its-address", "before-an-address-change"])
def test_an_evacuated_holder_hands_the_vip_to_a_node_in_service(cluster, is_to_move):
    first = holder(cluster)
    old = cluster.lab.address(first)
    cluster.project.run("evacuate", "--check", talos_nodes=first)
    assert holder(cluster) == first
    cluster.project.run("evacuate", talos_nodes=first)
    if is_to_move:
        cluster.project.set(first, ansible_host=old.rpartition(".")[0] + ".77", talos_maintenance_address=old)
    # Within two more moves, the evacuated node is first in the election's queue.
    for _ in range(2):
        assert holder(cluster) != first
        cluster.module("node_guards", holder(cluster), talos_allow="downtime")
    assert holder(cluster) != first
    assert writes(cluster).count((first, "ServiceRestart")) == 2
    cluster.project.set(first, ansible_host=old, talos_maintenance_address=None)
    cluster.project.run("resume", talos_nodes=first)


def test_a_kubernetes_upgrade_moves_the_vip_once_for_each_stage_that_restarts_api_servers(cluster):
    cluster.project.set(talos_kubernetes_version="v1.34.2")
    run = cluster.project.run("upgrade")
    assert "will be down" not in run.text
    assert [rpc for _, rpc in writes(cluster)].count("ServiceRestart") == 2


def test_a_rotation_keeps_the_vip_on_a_serving_control_plane(cluster):
    # Before Talos 1.14 a control plane holds only one aggregator CA.
    cluster.lab.expect("API-servers-disagree")
    cluster.project.run("rotate", talos_rotate="aggregator_ca", talos_confirm="lab", talos_allow="downtime")
    assert [rpc for _, rpc in writes(cluster)].count("ServiceRestart") == 1


def test_an_endpoint_on_one_control_plane_is_down_once_and_the_plan_says_so(cluster):
    vip = yaml.safe_load(cluster.project.inventory.read_text())["all"]["vars"]["talos_endpoint"]
    same_tokens = {"cluster": {"apiServer": {"extraArgs": {"service-account-issuer": vip, "api-audiences": vip}}}}
    own = {"talos_endpoint": f"https://{cluster.lab.address('cp1')}:6443", "talos_patches": [same_tokens]}
    plan = cluster.module("talos_plan", **own)
    assert plan["clusters"][0]["endpoint"] == [
        "The API endpoint will be down when cp1 restarts its API server, since talos_endpoint is its own address."
    ]
    assert plan["waves"][-1] == ["cp1"]
    converge(cluster, **own)
    cluster.project.set(**own, talos_kubernetes_version="v1.34.3")
    with pytest.raises(
        Refusal, match=r"will be down 2 times, when cp1 reboots, and when it starts.* Add -e talos_allow=downtime"
    ):
        cluster.module("talos_operation name=upgrade defer_rollouts=true", talos_schematic=cluster.new_schematic())

    cluster.project.fail("shutdown", talos_nodes="cp1").says(
        "will be down when cp1 is off", "Add -e talos_allow=downtime"
    )

    cluster.new_writes()
    cluster.project.run("upgrade").says("The API endpoint will be down when cp1 starts the API server of Kubernetes")
    applied = [host for host, rpc in writes(cluster) if rpc == "ApplyConfiguration"]
    # After the API servers come the other two schedulers, and then kube-proxy on all three.
    assert (applied[2], sorted(applied[3:5])) == ("cp1", ["cp2", "cp3"])
    cluster.project.set(talos_endpoint=vip, talos_patches=None)
    converge(cluster)


def test_a_removed_holder_hands_the_vip_over_before_it_leaves_etcd(cluster):
    first = holder(cluster)
    cluster.project.run("remove", talos_nodes=first, talos_confirm=first).says("it hands over the VIP")
    rpcs = [rpc for _, rpc in writes(cluster)]
    assert rpcs.index("ServiceRestart") < rpcs.index("EtcdLeaveCluster")
    cluster.project.run("site", talos_confirm=first)


def test_the_vip_can_be_handed_over_right_after_a_removal(cluster):
    """The removed node's key stays in the election's queue, and within two moves it would be the first."""
    removed = next(host for host in CONTROLPLANES if host != holder(cluster))
    cluster.module("talos_operation name=remove", talos_nodes=removed, talos_confirm=removed)
    for _ in range(2):
        cluster.module("node_guards", holder(cluster), talos_allow="downtime")
    assert cluster.lab.audit() == []
    cluster.project.run("site", talos_confirm=removed)


def test_a_dead_endpoint_is_named_by_failures_and_by_status(cluster):
    """From here on the outage is declared."""
    cluster.lab.expect("endpoint-down")
    first = holder(cluster)
    forced = {"talos_patches": [BAD_FLAG], "talos_wait_timeout": 3, "talos_allow": "downtime"}
    dead = f"the API endpoint is down: .* {first} holds the VIP, and its API server is down"
    with cluster.fault("no-pod-status", first), pytest.raises(DeadlineExpired, match=dead):
        cluster.module("talos_patch", first, **forced)
    run = cluster.project.fail("status", talos_fail_on_unhealthy=True)
    run.says(f"is down, and {first} holds the VIP", f"{first}: its API server", "service kubelet restart")

    # The repair begins with the broken node, and brings the endpoint back before that node's API server.
    cluster.new_writes()
    converge(cluster, talos_patches=[setting("apiServer", "5")])
    assert writes(cluster)[:2] == [(first, "ServiceRestart"), (first, "ApplyConfiguration")]


def test_a_kubelet_upgrade_does_not_move_the_vip_while_another_api_server_restarts(cluster, monkeypatch):
    converge(cluster)
    first = holder(cluster)
    restarting = next(host for host in CONTROLPLANES if host != first)
    with pytest.raises(DeadlineExpired):
        cluster.module("talos_patch", restarting, talos_patches=[BAD_FLAG], talos_wait_timeout=3)
    cluster.new_writes()
    # As within a node's maintenance, whose first task has named the operation.
    monkeypatch.setattr(operation, "EVACUATE", "kubelet")
    cluster.module("node_guards", first)
    new_kubelet = {"machine": {"kubelet": {"extraArgs": {"v": "3"}}}}
    with pytest.raises(DeadlineExpired, match=f"the control planes to be healthy.*{first} is untouched"):
        cluster.module("talos_patch", first, talos_patches=[new_kubelet], talos_wait_timeout=3)
    assert (writes(cluster), holder(cluster)) == ([], first)


def test_the_vip_is_passed_on_from_a_control_plane_whose_api_server_is_down(cluster):
    cluster.lab.expect("endpoint-down")
    converge(cluster)
    broken = next(host for host in CONTROLPLANES if host != holder(cluster))
    with pytest.raises(DeadlineExpired):
        cluster.module("talos_patch", broken, talos_patches=[BAD_FLAG], talos_wait_timeout=3)
    # Within two moves, the broken node is first in the election's queue.
    for _ in range(2):
        first = holder(cluster)
        cluster.module("node_guards", first)
        assert holder(cluster) not in (first, broken)
    assert (broken, "ServiceRestart") in writes(cluster)
