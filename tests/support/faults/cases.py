"""Each of the lab's faults, what brings it out, and what an engineer would call the cause."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from support.faults import triggers as do
from support.interruptions.clusters import CILIUM, Shape

RUNNING = Shape(controlplanes=3, workers=2, variables=CILIUM, replicas=("w1", "w2"))
BLANK = Shape(is_installed=False)
# Longer than any wait of a trigger.
FOR_GOOD = "3000"
# How long a fault has lasted when somebody looks.
SETTLING_SECONDS = 60


class Cause(Enum):
    NONE = auto()
    NO_ANSWER = auto()
    API_HANGS = auto()
    LOST_ITS_SYSTEM = auto()
    NEVER_INSTALLED = auto()
    ANOTHER_MACHINE = auto()
    ANOTHER_ADDRESS = auto()
    ADDRESSES_SWAPPED = auto()
    FELL_BACK = auto()
    NOT_THE_DEFAULT_IMAGE = auto()
    IMAGE_LACKS_EXTENSIONS = auto()
    STUCK_GOING_DOWN = auto()
    CLOCK_IS_WRONG = auto()
    TIME_NOT_SYNCED = auto()
    VOLUME_NOT_MOUNTED = auto()
    VOLUME_FAILED = auto()
    DISK_IS_GONE = auto()
    DISK_IS_FULL = auto()
    CANNOT_PULL = auto()
    ETCD_NEVER_STARTED = auto()
    ETCD_CANNOT_JOIN = auto()
    ETCD_MEMBER_IS_DOWN = auto()
    ETCD_LEARNER = auto()
    ETCD_IS_FULL = auto()
    ETCD_IS_CORRUPT = auto()
    API_SERVER_IS_DOWN = auto()
    PODS_UNREADABLE = auto()
    KUBELET_IS_DOWN = auto()
    NODE_IS_STALE = auto()
    CNI_CRASHES = auto()
    LONGHORN_DISK = auto()
    REPLICA_REBUILDS = auto()
    CERTIFICATE_EXPIRES = auto()


@dataclass(frozen=True)
class Case:
    fault: str
    cause: Cause
    host: str = "w1"
    value: str = ""
    before: Callable = do.nothing
    then: Callable = do.nothing
    shape: Shape = RUNNING
    # Why a diagnosis cannot tell the fault itself. `cause` is then only what it looks like from outside.
    hidden: str = ""
    # Other hosts that it affects in the same way.
    others: tuple = ()

    @property
    def is_slow(self):
        return self.shape is BLANK or bool({self.before, self.then} & {do.upgrade, do.reboot})

    def bring_about(self, cluster):
        """Return the error of the run that met the fault, if one did."""
        assert not self.before(cluster, self.host)
        cluster.lab.fault(self.fault, self.host, self.value)
        return self.then(cluster, self.host)


def _first_build(fault, cause, host="w1", value="", hidden="", others=()):
    return Case(fault, cause, host, value, then=do.site, shape=BLANK, hidden=hidden, others=others)


ONLY_ITS_CONSOLE = "only its console shows why it does not boot"
SITE_NAMES_IT = "site refuses the disk and names it, so all machines stay in maintenance mode"

_ALL = [
    # Power, cables and hardware.
    Case("down", Cause.NO_ANSWER),
    Case("unplugged", Cause.NO_ANSWER),
    Case("hung-api", Cause.API_HANGS),
    Case("wipe", Cause.LOST_ITS_SYSTEM),
    Case("pull-system-disk", Cause.LOST_ITS_SYSTEM),
    Case("new-board", Cause.ANOTHER_MACHINE),
    Case("swap-address", Cause.ADDRESSES_SWAPPED, value="w2", others=("w2",)),
    Case("dhcp", Cause.ANOTHER_ADDRESS),
    # Boots.
    Case("iso-first", Cause.NO_ANSWER, then=do.power_cycle, hidden=ONLY_ITS_CONSOLE),
    Case("pxe", Cause.IMAGE_LACKS_EXTENSIONS, then=do.power_cycle),
    Case("slow-mount", Cause.VOLUME_NOT_MOUNTED, value=FOR_GOOD, then=do.power_cycle),
    Case("slow-ready", Cause.TIME_NOT_SYNCED, value=FOR_GOOD, then=do.power_cycle),
    Case("no-time-server", Cause.TIME_NOT_SYNCED, then=do.power_cycle),
    Case("clock-ahead", Cause.CLOCK_IS_WRONG, value="600", then=do.power_cycle),
    Case("no-mirror", Cause.CANNOT_PULL, then=do.wipe_ephemeral),
    # Disks.
    Case("full-disk", Cause.DISK_IS_FULL),
    Case("pull-disk", Cause.DISK_IS_GONE),
    Case("swap-disk", Cause.DISK_IS_GONE),
    Case("unmounted", Cause.VOLUME_FAILED, then=do.power_cycle),
    # etcd.
    Case("etcd-unhealthy", Cause.ETCD_MEMBER_IS_DOWN, "cp2"),
    Case("etcd-alarm", Cause.ETCD_IS_FULL, "cp2"),
    Case("etcd-corrupt", Cause.ETCD_IS_CORRUPT, "cp2"),
    Case("etcd-learner", Cause.ETCD_LEARNER, "cp3", then=do.wipe_ephemeral),
    Case("etcd-gave-up", Cause.ETCD_CANNOT_JOIN, "cp3", before=do.wait_to_join_etcd),
    # Kubelets, the CNI and Longhorn.
    Case("kubelet-down", Cause.KUBELET_IS_DOWN),
    Case("fragile-kubelet", Cause.KUBELET_IS_DOWN, then=do.change_kubelet),
    Case("late-kubelet", Cause.NODE_IS_STALE, value=FOR_GOOD, then=do.power_cycle),
    Case("no-pod-status", Cause.PODS_UNREADABLE, "cp2"),
    Case("old-kubelet-certificates", Cause.CERTIFICATE_EXPIRES),
    Case("cni-crash", Cause.CNI_CRASHES, then=do.restart_cni),
    Case("disk-not-ready", Cause.LONGHORN_DISK),
    Case("slow-rebuild", Cause.REPLICA_REBUILDS, "w2", then=do.outage),
    # No trouble at all.
    Case("up", Cause.NONE, before=do.power_off),
    Case("clear", Cause.NONE, before=do.hang_kubelet),
    Case("grub", Cause.NONE, then=do.power_cycle),
    Case("board", Cause.NONE, then=do.power_cycle),
    Case("own-image", Cause.NONE, then=do.power_cycle),
    Case("secure-boot", Cause.NONE, then=do.power_cycle),
    Case("file", Cause.NONE, value="/var/lib/app/data"),
    Case("no-trim", Cause.NONE),
    Case("second-disk", Cause.NONE),
    # Reboots.
    Case("slow-stop", Cause.STUCK_GOING_DOWN, value=FOR_GOOD, then=do.reboot),
    Case("slow-reboot", Cause.NO_ANSWER, value=FOR_GOOD, then=do.reboot, hidden=ONLY_ITS_CONSOLE),
    Case("no-kexec", Cause.NO_ANSWER, then=do.reboot, hidden=ONLY_ITS_CONSOLE),
    # The run that meets this one or `broken-upgrade` fails, and puts the node back in service as it was.
    Case("dropped-reboot", Cause.NONE, then=do.reboot),
    # Upgrades.
    Case("fallback", Cause.FELL_BACK, then=do.upgrade),
    Case("boot-menu", Cause.NOT_THE_DEFAULT_IMAGE, before=do.upgrade),
    Case("broken-image", Cause.NO_ANSWER, then=do.upgrade, hidden=ONLY_ITS_CONSOLE),
    Case("broken-upgrade", Cause.NONE, then=do.upgrade),
    Case("failing-installer", Cause.FELL_BACK, then=do.upgrade, hidden="the reboot has erased the log"),
    Case("slow-pull", Cause.NONE, then=do.upgrade),
    # First builds.
    _first_build("slow-install", Cause.NO_ANSWER, "cp1", FOR_GOOD, "before Talos 1.13, an install closes the API"),
    _first_build("slow-etcd", Cause.ETCD_NEVER_STARTED, "cp1", FOR_GOOD),
    _first_build("late-api", Cause.API_SERVER_IS_DOWN, "cp1", FOR_GOOD),
    _first_build("lose-bootstrap-reply", Cause.NONE, "cp1"),
    _first_build("closed-at-bootstrap", Cause.NONE, "cp1"),
    _first_build("iso-extension", Cause.NONE, value="siderolabs/intel-ucode"),
    _first_build("disk-image", Cause.NONE),
    _first_build("user-volume", Cause.NEVER_INSTALLED, hidden=SITE_NAMES_IT, others=("cp1",)),
    _first_build("foreign-disk", Cause.NEVER_INSTALLED, hidden=SITE_NAMES_IT, others=("cp1",)),
]
CASES = {case.fault: case for case in _ALL}
