"""Whether etcd can lose a member for good. Talos and etcd allow much that costs the cluster its quorum."""

from collections.abc import Iterator
from dataclasses import replace

from ..._base.errors import Problem
from ..._talos.etcd import Etcd, EtcdMember


def without(etcd: Etcd, member: EtcdMember) -> Etcd:
    return replace(etcd, members=tuple(each for each in etcd.members if each != member))


def leave_problems(etcd: Etcd, member: EtcdMember, *, accepts_downtime: bool) -> Iterator[Problem]:
    rest = without(etcd, member)
    voters = [each for each in rest.members if not each.learner]
    if not voters:
        yield Problem("etcd", "this is the last control plane", "Add another with site.yml first.")
        return
    complaints = [complaint for each in rest.members if (complaint := etcd.complaint_about(each))]
    healthy = sum(not etcd.complaint_about(each) for each in voters)
    is_healthy = not etcd.complaint_about(member)
    if is_healthy and complaints:
        cause = f"a healthy member may not leave while {', and '.join(complaints)}"
        yield Problem("etcd", cause, "Repair or remove that one first.")
    elif not is_healthy and healthy < etcd.quorum:
        cause = f"only {healthy} of its members are healthy, and a change needs {etcd.quorum}: {'; '.join(complaints)}"
        yield Problem("etcd", cause, "Bring a member back, or see restore.yml.")
    elif is_healthy and len(voters) == 1 and not accepts_downtime:
        cause = "one member would be left, and every reboot of it would be an outage"
        yield Problem("etcd", cause, "Add a control plane first, or add downtime to talos_allow.")
