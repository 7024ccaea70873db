"""Running `diagnose`, and judging what it says by the faults that were injected."""

import re
from dataclasses import dataclass

from ansible_collections.bronze.talos.plugins.modules import talos_diagnose
from support.faults.cases import SETTLING_SECONDS, Cause
from support.in_process import open_context

# The code that stands for each cause.
CODES = {
    Cause.NO_ANSWER: "machine-unreachable",
    Cause.API_HANGS: "machine-hangs",
    Cause.LOST_ITS_SYSTEM: "machine-wiped",
    Cause.NEVER_INSTALLED: "machine-not-installed",
    Cause.ANOTHER_MACHINE: "machine-replaced",
    Cause.ADDRESSES_SWAPPED: "machine-mixed-up",
    Cause.ANOTHER_ADDRESS: "machine-moved",
    Cause.FELL_BACK: "boot-fell-back",
    Cause.NOT_THE_DEFAULT_IMAGE: "boot-default",
    Cause.IMAGE_LACKS_EXTENSIONS: "image-lacks-extensions",
    Cause.STUCK_GOING_DOWN: "machine-busy",
    Cause.CLOCK_IS_WRONG: "clock-skew",
    Cause.TIME_NOT_SYNCED: "time-not-synced",
    Cause.VOLUME_NOT_MOUNTED: "volume-not-ready",
    Cause.VOLUME_FAILED: "volume-failed",
    Cause.DISK_IS_GONE: "data-disk-failed",
    Cause.DISK_IS_FULL: "disk-full",
    Cause.CANNOT_PULL: "image-pull-failed",
    Cause.ETCD_NEVER_STARTED: "etcd-not-bootstrapped",
    Cause.ETCD_CANNOT_JOIN: "etcd-not-joined",
    Cause.ETCD_MEMBER_IS_DOWN: "etcd-member-down",
    Cause.ETCD_LEARNER: "etcd-learner",
    Cause.ETCD_IS_FULL: "etcd-no-space",
    Cause.ETCD_IS_CORRUPT: "etcd-corrupt",
    Cause.API_SERVER_IS_DOWN: "api-server-down",
    Cause.PODS_UNREADABLE: "pod-status-missing",
    Cause.KUBELET_IS_DOWN: "kubelet-down",
    Cause.NODE_IS_STALE: "kubelet-not-reporting",
    Cause.CNI_CRASHES: "cni-crashing",
    Cause.LONGHORN_DISK: "longhorn-disk-not-ready",
    Cause.REPLICA_REBUILDS: "longhorn-volume-degraded",
    Cause.CERTIFICATE_EXPIRES: "certificate-expiring",
}
# The playbooks that work on a node through its own API.
NEED_THEIR_NODE = ("upgrade", "reboot", "rollback", "resume", "replace_disk", "reinstall", "evacuate")
# A sentence with one of these words advises its command only for when the node is back.
LATER = re.compile(r"\b([Oo]nce|[Tt]hen)\b")


@dataclass(frozen=True)
class Report:
    text: str
    findings: list
    seconds: float
    # The addresses of the hosts whose Talos API is closed or hangs.
    silent: dict

    @property
    def problems(self):
        return [each for each in self.findings if each["severity"] == "problem"]

    @property
    def causes(self):
        return [(each["code"], each["hosts"]) for each in self.problems]

    def commands_for_silent_nodes(self):
        sentences = (part for each in self.findings for part in re.split(r"(?<=\.) ", each["next"]))
        commands = (each for sentence in sentences if not LATER.search(sentence) for each in sentence.split("`")[1::2])
        return [each for each in commands if any(_needs(each, *node) for node in self.silent.items())]


def _needs(command, host, address):
    words = re.split(r"[ ,=]", command)
    if words[0] == "talosctl":
        return address in words
    return host in words and any(f"bronze.talos.{name}" in words for name in NEED_THEIR_NODE)


def examine(cluster):
    """Let the faults take effect, and diagnose. That may change nothing."""
    lab = cluster.lab
    lab.sleep(SETTLING_SECONDS)
    writes, began = lab.command("writes"), lab.clock.monotonic()
    with lab.process():
        context = open_context(lab.directory)
        result = talos_diagnose.run({"nodes": None, "fail_on_unhealthy": False}, context)
        context.close()
    seconds = lab.clock.monotonic() - began
    assert lab.command("writes") == writes
    silent = {
        each.name: each.address for each in lab.world.site.machines if not each.answers or "hung-api" in each.faults
    }
    return Report("\n".join(context.controller.said), result["clusters"]["lab"]["findings"], seconds, silent)
