from itertools import product

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._talos.etcd import (
    Etcd,
    EtcdMember,
    EtcdStatus,
    leave_problems,
)


def reasons(states, downtime=False):
    """Why the first member may not leave. One letter a member: healthy, dead, or learner."""
    members = tuple(EtcdMember(f"{n}", f"cp{n}", (), state == "l") for n, state in enumerate(states, 1))
    alive = [member for member, state in zip(members, states, strict=True) if state != "d"]
    etcd = Etcd(members, {member.id: EtcdStatus(member.id, "a", "") for member in alive})
    return " ".join(map(str, leave_problems(etcd, members[0], accepts_downtime=downtime)))


@pytest.mark.parametrize("states", ["hhh", "hhhh", "dhh", "ddhhh", "lh", "lhhd"])
def test_a_member_may_leave(states):
    assert reasons(states) == ""


@pytest.mark.parametrize(
    ("states", "reason"),
    [
        ("h", "last control plane"),
        ("hl", "last control plane"),
        ("hhd", "cp3 does not answer"),
        ("hhhhd", "cp5 does not answer"),
        ("hhhl", "still a learner"),
        ("dh", "bronze.talos.restore"),
        ("ddhh", "bronze.talos.restore"),
    ],
)
def test_no_override_lets_a_member_leave(states, reason):
    assert reason in reasons(states, downtime=True)


def test_going_down_to_one_member_needs_consent():
    assert "downtime" in reasons("hh")
    assert reasons("hh", downtime=True) == ""


def test_whatever_is_allowed_leaves_a_healthy_majority():
    for states in ("".join(each) for size in range(1, 7) for each in product("hdl", repeat=size)):
        if not reasons(states, downtime=True):
            assert states[1:].count("h") > states[1:].count("d"), states
