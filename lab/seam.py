"""What the Talos half of the lab and its Kubernetes half know of each other.

The Talos half owns the machines and calls `lab.kube.cluster.KubernetesCluster`:

    cluster = KubernetesCluster(directory, address, hosts, harm, on_write=None, in_memory=False)
    cluster.real_gitops = "argocd"                 # before a start: that controller, or flux, is the real one
    cluster.port                                   # the API server listens on address:port
    await cluster.start(config_documents, snapshot=None)   # returns once the API answers; may follow stop()
    await cluster.restart(secrets, etcd_trust)     # the same data under other secrets; returns once the API answers
    await cluster.watch_readiness(report)          # report(name, is_ready) on each change, until cancelled
    await cluster.accepts_token(token)             # whether the API server lets this bearer in
    await cluster.stop()                           # kills the servers; their data is not reused
    cluster.host_changed(host)                     # after any change to a Host attribute; returns at once
    await cluster.snapshot()                       # bytes: the etcd database and its SHA-256
    cluster.database_file()                        # bytes: etcd's member/snap/db, which has no checksum
    await cluster.database()                       # its sizes and alarms, or None if no cluster has been started
    await cluster.defragment(); await cluster.disarm()
    cluster.folders.on(host)                       # Longhorn's and the kubelet's files, which outlast stop()
    cluster.containers(host)                       # [(pod, container status), ...] for what this boot has started
    await cluster.drain(host)                      # a legacy upgrade's own drain; uncordons after the next boot
    await cluster.before_power_off(host, for_good) # while host.up is still true; for_good: it stays off
    await cluster.add_volume(name, hosts)          # hosts: inventory names, or Host objects
    cluster.manifests(host)                        # {id: [object, ...]}; needs no running cluster
    await cluster.announce_push()                  # tells the GitOps controller of a commit
    await cluster.command(name, args)              # text to print; raises KubeError

With `in_memory`, no server runs and nothing listens. These take the place of the port, and raise
`lab.kube.memory.errors.Unsupported` for what only the real servers can do:

    await cluster.serve(method, url, headers, body, certificate)   # (status, headers, body) of one HTTP request
    cluster.locate = lambda url: path              # before a start: the file or Git repository behind a URL, or None
    cluster.serving_certificate                    # in PEM
    await cluster.kubectl(arguments, stdin)        # (exit code, output, errors)
    await cluster.helm_install(chart, release, namespace, values_files)   # raises KubeError

`hosts` is read again on every use, so a list that grows is fine. Only `restart`, `watch_readiness`, `drain`,
`snapshot`, `database_file`, `defragment`, `disarm`, `add_volume` and `command` need a started cluster; the rest does
nothing without one.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Protocol

Document = Mapping[str, Any]

Harm = Callable[[str, str, str], None]
"""Records a harm: its kind (as `volume faulted`), the inventory name of the host (or ""), and a sentence of detail."""

OnWrite = Callable[[str], None]
"""Called after each write by an outside client, with a line such as `patch nodes w1`."""

KUBE_FAULTS: Mapping[str, str] = {
    "slow-rebuild": "Longhorn's replicas and Ceph's OSDs recover in ten minutes here, or when the fault is cleared",
    "disk-not-ready": "Longhorn finds this host's disks not Ready",
    "kubelet-down": "the kubelet stops reporting, so the Node is not Ready although the machine is up",
    "cni-crash": "CNI agents that start on this host crash",
}
"""The names in `Host.faults` that the Kubernetes half acts on, and what each does."""


class KubeError(Exception):
    """A request that the Kubernetes half cannot carry out; the message is meant for the user."""


class EtcdMember(Protocol):
    @property
    def running(self) -> bool:
        """Whether its process runs."""

    @property
    def quota(self) -> int:
        """The one with which it was started."""


class Host(Protocol):
    """A machine, as the Kubernetes half sees it. It writes nothing to one but an OSD."""

    @property
    def name(self) -> str:
        """The inventory name."""

    @property
    def hostname(self) -> str:
        """The name under which its kubelet registers."""

    @property
    def address(self) -> str:
        """The current address."""

    @property
    def addresses(self) -> Sequence[str]:
        """All at which the LAN reaches it, of either family."""

    @property
    def role(self) -> str:
        """`controlplane` or `worker`."""

    @property
    def up(self) -> bool:
        """Whether it is booted with a config of this cluster, so that its kubelet runs."""

    @property
    def boot_id(self) -> str:
        """Differs after every boot."""

    @property
    def kubelet_started(self) -> float:
        """Differs after every start of its kubelet."""

    @property
    def kubelet_issuer(self) -> str:
        """The CA of its kubelet's client certificate."""

    @property
    def talos_version(self) -> str:
        """The running version, as `v1.12.6`."""

    @property
    def documents(self) -> Sequence[Document]:
        """The active machine config, parsed; empty in maintenance mode."""

    @property
    def extensions(self) -> Collection[str]:
        """The running extensions, as `iscsi-tools` or `siderolabs/iscsi-tools`."""

    @property
    def volumes(self) -> Mapping[str, int]:
        """Mounted user volumes: mount point (as `/var/mnt/longhorn`) to size in bytes."""

    @property
    def filesystems(self) -> Mapping[str, str]:
        """Those of them that can be read: mount point to an ID that no other filesystem has."""

    @property
    def system_disk_size(self) -> int:
        """In bytes."""

    @property
    def faults(self) -> Collection[str]:
        """The faults in force."""

    @property
    def etcd(self) -> EtcdMember | None:
        """The member whose data it holds."""

    @property
    def osds(self) -> Collection[str]:
        """An ID for each OSD on its disks. A disk that is wiped and prepared again has another."""

    def prepare_osd(self, device: str) -> bool:
        """Make an OSD on this `/dev/disk/by-partlabel` path, unless it is missing or has a BlueStore label."""

    def seconds_of(self, fault: str) -> float:
        """The value of a fault that takes a number of seconds."""
