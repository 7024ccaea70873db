import pytest

from ansible_collections.bronze.talos.plugins.module_utils._presets.longhorn import evacuate
from ansible_collections.bronze.talos.plugins.module_utils._presets.longhorn.verdicts import (
    Situation,
    judge_evacuation,
    recovery_blockers,
    stop_problems,
    wipe_problems,
)
from support.objects.longhorn import Objects

WAITING_POD = {"kubernetesStatus": {"workloadsStatus": [{"podStatus": "Pending"}]}}


def three_nodes(**settings):
    return Objects("w1", "w2", "w3", **settings)


def judge(objects, purpose="reboot", always=False, **situation):
    return judge_evacuation(Situation(objects.read(), "w1", **situation), purpose, always)


def names(volumes):
    return [volume.name for volume in volumes]


def text(problems):
    return " ".join(map(str, problems))


def test_a_reboot_moves_only_last_healthy_replicas():
    objects = three_nodes().volume("whole", "w1 w2 w3", on="w1").volume("single", "w1").volume("other", "w2")
    verdict = judge(objects.volume("worn", "w1 w2:failed"))
    assert names(verdict.to_move) == ["single", "worn"]
    assert (verdict.refusals, verdict.waits, verdict.empties_node) == ([], [], False)


@pytest.mark.parametrize(
    ("purpose", "always", "policy"),
    [("removal", False, "always-allow"), ("reboot", True, "always-allow"), ("reboot", False, "block-for-eviction")],
)
def test_emptying_names_every_volume_that_cannot_move(purpose, always, policy):
    objects = three_nodes(node_drain_policy=policy).volume("a", "w1 w2 w3").volume("b", "w1 w2")
    objects.volume("c", "w1", dataEngine="v2").volume("d", "w1:failed").volume("e", "w1", diskSelector=["nvme"])
    verdict = judge(objects, purpose, always, allows_downtime=True)
    assert names(verdict.to_move) == ["b"]
    assert [(problem.subject, problem.cause.partition(": ")[2]) for problem in verdict.refusals] == [
        ("volume a", "every other node that takes replicas has one already (node anti-affinity)"),
        ("volume c", "the collection moves no replicas of the v2 data engine"),
        ("volume d", "it has no healthy replica to copy"),
        ("volume e", "no free disk matches its disk tags"),
    ]


def test_volumes_compete_for_room():
    verdict = judge(Objects("w1", "w2").volume("a", "w1", size=60).volume("b", "w1", size=60), "removal")
    assert "volume b: its replica cannot leave the node: no suitable disk has room" in text(verdict.refusals)


def test_an_eviction_under_way_has_first_claim_on_the_spare_node():
    objects = Objects("w1", "w3", "w4").node("w2", allowScheduling=False, evictionRequested=True).disk("w2")
    assert "node anti-affinity" in text(judge(objects.volume("a", "w1 w2 w3"), "removal").refusals)


def test_a_node_that_is_out_of_service_takes_no_replicas():
    assert judge(Objects("w1", "w2").volume("a", "w1"), others_out=frozenset({"w2"})).refusals


@pytest.mark.parametrize("downtime", [False, True])
@pytest.mark.parametrize("state", ["failed", "rebuilding"])
def test_a_volume_degraded_by_another_node_is_waited_for(state, downtime):
    verdict = judge(three_nodes().volume("a", f"w1 w2:{state} w3", on="w3"), allows_downtime=downtime)
    assert "its replica on w2 is not healthy" in text(verdict.waits)


def test_a_degraded_volume_is_waited_for_while_it_follows_its_pod():
    assert judge(three_nodes().volume("a", "w1 w2:failed w3", status=WAITING_POD)).waits


def test_a_replica_that_is_yet_to_be_scheduled_is_waited_for():
    assert judge(three_nodes().volume("a", "w1 w2", on="w1", numberOfReplicas=3)).waits


def test_longhorn_is_believed_when_it_alone_calls_a_volume_degraded():
    assert judge(three_nodes().volume("a", "w1 w2", on="w1", status={"robustness": "degraded"})).waits


@pytest.mark.parametrize(
    ("replicas", "options"),
    [
        ("w1:rebuilding w2 w3", {"on": "w2"}),
        ("w1:failed w2:failed w3", {"on": "w3"}),
        ("w1 w2:failed w3", {}),
        ("w1 w2 w3", {"on": "w2", "numberOfReplicas": 4}),
    ],
    ids=["own rebuild", "own replica is lost already", "detached", "more replicas than nodes"],
)
def test_nothing_is_waited_for_that_waiting_would_not_improve(replicas, options):
    assert list(stop_problems(Situation(three_nodes().volume("a", replicas, **options).read(), "w1"))) == []


@pytest.mark.parametrize(
    ("node", "disk"), [({"ready": False}, {}), ({"manager": False}, {}), ({}, {"ready": False})], ids=str
)
def test_a_replica_that_could_not_run_is_no_second_copy(node, disk):
    objects = Objects("w1").node("w2", **node).disk("w2", **disk).volume("a", "w1 w2")
    assert "its last healthy replica is on the node" in text(judge(objects).refusals)


def test_a_node_that_shares_a_volume_with_one_out_of_service_is_refused():
    objects, out = three_nodes().volume("a", "w1 w2 w3"), frozenset({"w2"})
    assert "w2, which is out of service" in text(judge(objects, others_out=out, allows_downtime=True).refusals)
    assert not judge(three_nodes().volume("a", "w1 w3").volume("b", "w2 w3"), others_out=out).refusals


@pytest.mark.parametrize(
    ("replicas", "policy", "on", "is_refused"),
    [
        ("w1 w2", "block-if-contains-last-replica", "", True),
        ("w1 w2 w3", "block-if-contains-last-replica", "", False),
        ("w1 w2", "allow-if-replica-is-stopped", "w3", True),
        ("w1 w2", "allow-if-replica-is-stopped", "", False),
        ("w1 w2", "always-allow", "w3", False),
    ],
)
def test_a_drain_that_longhorn_would_hold_for_a_cordoned_node_is_refused(replicas, policy, on, is_refused):
    verdict = judge(three_nodes(node_drain_policy=policy).volume("a", replicas, on=on), cordoned=frozenset({"w2"}))
    assert ("all on cordoned nodes (w2)" in text(verdict.refusals)) == is_refused


def test_a_move_that_a_killed_run_began_needs_no_second_place():
    verdict = judge(Objects("w1", "w2").volume("a", "w1 w2:rebuilding", on="w1", numberOfReplicas=1))
    assert (names(verdict.to_move), verdict.refusals) == (["a"], [])


def test_downtime_keeps_only_a_last_replica_that_has_nowhere_to_go():
    objects = three_nodes().volume("local", "w1", on="w1", dataLocality="strict-local").volume("free", "w1")
    verdict = judge(objects, allows_downtime=True)
    assert (names(verdict.kept), names(verdict.to_move), verdict.refusals) == (["local"], ["free"], [])
    problems = stop_problems(Situation(objects.read(), "w1", allows_downtime=True))
    assert [problem.subject for problem in problems] == ["volume free", "volume local"]


def test_downtime_does_not_cover_a_volume_that_another_node_uses():
    verdict = judge(Objects("w1").volume("a", "w1", on="w2"), allows_downtime=True)
    assert "attached on w2" in text(verdict.refusals)


def test_a_live_node_is_wiped_only_when_empty_and_a_dead_one_unless_it_has_a_last_replica():
    longhorn = three_nodes().volume("a", "w1 w2").volume("b", "w1:failed").read()
    assert [each.subject for each in wipe_problems(Situation(longhorn, "w1"))] == ["volume a", "volume b"]
    assert [each.subject for each in wipe_problems(Situation(longhorn, "w1", is_dead=True))] == ["volume b"]


@pytest.mark.parametrize(
    ("node", "disk", "replica", "blocker"),
    [
        ({}, {}, "w1", ""),
        ({"ready": False}, {}, "w1", "Longhorn's node is not Ready (Broken)"),
        ({"manager": False}, {}, "w1", "Longhorn has not started its instance manager there"),
        ({}, {"ready": False}, "w1", "disk /var/mnt/longhorn is not Ready (Broken)"),
        ({}, {}, "w1:failed", "volume a has 1 of 2 healthy replicas"),
        ({"allowScheduling": False}, {}, "w1:failed", ""),
    ],
)
def test_a_node_is_back_when_its_disks_and_volumes_are(node, disk, replica, blocker):
    objects = Objects("w2").node("w1", **node).disk("w1", **disk).volume("a", f"{replica} w2", on="w2")
    assert next(recovery_blockers(objects.read(), "w1", is_cordoned=False), "") == blocker


def test_a_node_without_disks_is_back_though_its_manager_crashes():
    assert list(recovery_blockers(Objects().node("w1", ready=False).read(), "w1", is_cordoned=False)) == []


def test_holders_include_failed_replicas():
    assert three_nodes().volume("a", "w1 w2:failed").read().holders() == {"a": {"w1", "w2"}}


def test_a_sharded_volume_stops_every_gate_although_it_has_no_replica():
    objects = three_nodes().volume("ec", "", dataEngine="v2", dataLayout={"type": "sharded", "parityChunks": 1})
    for purpose in ("reboot", "removal"):
        assert "volume ec: it is sharded" in text(judge(objects, purpose, allows_downtime=True).refusals)
    assert "it is sharded" in text(wipe_problems(Situation(objects.read(), "w1", is_dead=True)))
    assert not judge(three_nodes().volume("plain", "w1 w2", dataLayout={"type": "replicated"})).refusals


@pytest.mark.parametrize(
    ("kind", "node", "detaches", "refusals", "waits"),
    [
        ("longhorn-api", "w1", "false", 1, 0),
        ("longhorn-api", "w1", "true", 0, 0),
        ("longhorn-api", "w2", "false", 0, 0),
        ("volume-clone-controller", "w1", "false", 0, 1),
        ("csi-attacher", "w1", "false", 0, 0),
    ],
)
def test_a_lasting_ticket_refuses_and_a_passing_one_is_waited_for(kind, node, detaches, refusals, waits):
    objects = three_nodes(detach_manually_attached_volumes_when_cordoned=detaches).volume("a", "w2 w3", on=node)
    verdict = judge(objects.ticket("a", kind, node))
    assert (len(verdict.refusals), len(verdict.waits)) == (refusals, waits)


@pytest.mark.parametrize(
    ("away", "wanted", "is_said"), [(700, "w1 w2", True), (500, "w1 w2", False), (700, "w1 w2 w3", False)]
)
def test_a_turn_that_outlasts_longhorns_patience_is_said_where_a_spare_node_gets_copies(away, wanted, is_said):
    notes = evacuate._recovery_warnings(three_nodes().volume("a", wanted, on="w2").read(), "w1", away)
    assert ("replica-replenishment-wait-interval" in text(notes)) is is_said
