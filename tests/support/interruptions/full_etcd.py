"""The story of an etcd whose file has reached the default quota."""

from lab.kube.etcd import DEFAULT_QUOTA
from support.interruptions.states import state_of
from support.interruptions.stories import Story

TAKES_WRITES = {"alarms": "", "is fragmented": False}


def quota_patch(quota):
    return f"cluster: {{etcd: {{extraArgs: {{quota-backend-bytes: '{quota}'}}}}}}"


def fill(cluster, in_use):
    """`in_use` is the share of the file that a defragmentation would keep."""
    cluster.lab.kube("etcd-size", str(DEFAULT_QUOTA), str(int(DEFAULT_QUOTA * in_use)))


class FullEtcd(Story):
    def __init__(self, in_use, new_quota=None):
        self._in_use, self._new_quota = in_use, new_quota

    def prepare(self, cluster):
        fill(cluster, self._in_use)
        if self._new_quota:
            cluster.project.write("group_patches/talos_controlplane/etcd.yaml", quota_patch(self._new_quota))

    def end_state(self, cluster, calls):
        # A run that is killed just after the disarm leaves the Nodes to report by themselves.
        cluster.lab.sleep(30)
        address = cluster.lab.address("cp1")
        return state_of(cluster, calls) | {
            "alarms": cluster.project.talosctl(address, "etcd", "alarm", "list").strip(),
            "is fragmented": "(100.00%)" not in cluster.project.talosctl(address, "etcd", "status"),
        }
