from itertools import product

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._talos.etcd import Etcd, EtcdMember, EtcdStatus


def ring(size, *, unreachable=(), learners=(), alarms=(), leaders=None):
    numbers = range(1, size + 1)
    members = tuple(EtcdMember(f"a{n}", f"cp{n}", (f"https://192.0.2.{n}:2380",), n in learners) for n in numbers)
    statuses = {f"a{n}": EtcdStatus(f"a{n}", (leaders or {}).get(n, "a1"), "") for n in numbers if n not in unreachable}
    return Etcd(members, statuses, alarms)


def blockers(etcd, number):
    return list(etcd.disruption_blockers(etcd.members[number - 1]))


@pytest.mark.parametrize(("size", "spared"), [(1, False), (2, False), (3, True), (4, True), (5, True)])
def test_one_or_two_members_cannot_spare_one(size, spared):
    etcd = ring(size)
    assert etcd.can_spare(etcd.members[0]) is spared
    assert blockers(etcd, 1) == []


@pytest.mark.parametrize("hostname", ["rack-cp1", "Rack_CP1", "rack-cp1.example.com"])
def test_a_member_on_another_network_is_found_by_its_node_name(hostname):
    member = EtcdMember("a1", hostname, ("https://198.51.100.1:2380",), False)
    unstarted = EtcdMember("a2", "", ("https://198.51.100.2:2380",), True)
    etcd = Etcd((unstarted, member), {})
    assert etcd.member("rack-cp1", "192.0.2.1") == member
    assert etcd.member(None, "192.0.2.1") is None


def test_a_learner_does_not_count_towards_quorum():
    etcd = ring(3, learners=[3])
    assert not etcd.can_spare(etcd.members[0])
    assert blockers(etcd, 1) == ["etcd member cp3 is still a learner"]


def test_an_unhealthy_member_keeps_the_others_up_but_may_go_down_itself():
    etcd = ring(3, unreachable=[3])
    assert blockers(etcd, 1) == blockers(etcd, 2) == ["etcd member cp3 does not answer"]
    assert blockers(etcd, 3) == []


def test_an_alarm_and_a_disputed_leader_both_block():
    etcd = ring(3, alarms=("NOSPACE",), leaders={2: "a2"})
    assert blockers(etcd, 3) == [
        "the etcd members do not agree on a leader",
        "etcd has the alarm NOSPACE, so it is full until you run `ansible-playbook bronze.talos.defrag`",
    ]


@pytest.mark.parametrize("size", range(1, 6))
def test_whatever_passes_the_gate_leaves_a_quorum(size):
    for answers in product([True, False], repeat=size):
        etcd = ring(size, unreachable=[n for n, answer in enumerate(answers, 1) if not answer])
        for number, member in enumerate(etcd.members, 1):
            if etcd.can_spare(member) and not blockers(etcd, number):
                assert sum(answers) - answers[number - 1] > size / 2
