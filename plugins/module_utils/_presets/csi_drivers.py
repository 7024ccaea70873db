"""A guard that stops a rollout while a CSI driver may replicate across the nodes, and nothing awaits its rebuilds."""

from collections import Counter
from collections.abc import Iterator
from fnmatch import fnmatchcase

from .._base.errors import Problem, refuse_if_any
from .._base.yaml_text import Document, dig
from .._clients.kubernetes import NODE
from .._cluster.machines.local_data import PERSISTENT_VOLUME
from .._cluster.session import Session
from .._contracts.guard import Disruption, Guard, Limit

# Rook puts its namespace before the names of Ceph's drivers. A Ceph without Rook is outside the cluster.
GUARDED = ("driver.longhorn.io", "*.csi.ceph.com")
NOT_REPLICATED_ACROSS_NODES = (
    # File servers and object stores.
    "nfs.csi.k8s.io",
    "smb.csi.k8s.io",
    "iscsi.csi.k8s.io",
    "s3.csi.aws.com",
    "ru.yandex.s3.csi",
    "csi.juicefs.com",
    # The disks of one node.
    "hostpath.csi.k8s.io",
    "local.csi.openebs.io",
    "zfs.csi.openebs.io",
    "device.csi.openebs.io",
    "rawfile.csi.openebs.io",
    "topolvm.io",
    "topolvm.cybozu.com",
    "directpv-min-io",
    # External arrays. Every backend of democratic-csi is either that or a disk of one node.
    "org.democratic-csi.*",
    "csi.truenas.io",
    "csi.san.synology.com",
    "csi.trident.netapp.io",
    "csi.trident.qnap.io",
    "csi.hpe.com",
    "csi-*.dellemc.com",
    "block.csi.ibm.com",
    "pure-csi",
    # The disks of a hypervisor or a cloud.
    "csi.proxmox.sinextra.dev",
    "csi.vsphere.vmware.com",
    "csi.nutanix.com",
    "csi.kubevirt.io",
    "driver.harvesterhci.io",
    "*.csi.openstack.org",
    "csi.hetzner.cloud",
    "*.csi.aws.com",
    "*.csi.azure.com",
    "*.csi.storage.gke.io",
    # Secrets and identities.
    "secrets-store.csi.k8s.io",
    "csi.cert-manager.io",
    "csi.spiffe.io",
)


class CsiDriverGuard(Guard):
    """It looks at volumes, since a driver without any has nothing to lose, and Mayastor may have no CSIDriver."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def limits(self) -> Iterator[Limit]:
        """A gate sees that a rebuild has ended, but not which nodes share a volume, so they go one at a time."""
        for gate in self._session.settings.gates:
            if gate.csi_driver:
                names = (each["metadata"]["name"] for each in self._session.kubernetes.find(NODE))
                yield Limit(f"the volumes of {gate.csi_driver}", 1, dict.fromkeys(names, 1))

    def problems_with(self, disruption: Disruption) -> Iterator[Problem]:
        if len(disruption.nodes) > 1:
            yield from self._unguarded_drivers()

    def admit(self, disruption: Disruption) -> None:
        """A user's own play has no plan, so there the second node of the run is refused."""
        if disruption.reason == "kubelet":
            return
        first = self._session.run_file("first-node")
        with self._session.exclusive("first-node"):
            if not first.exists():
                first.write_text(disruption.node.name)
        if first.read_text() != disruption.node.name:
            refuse_if_any(self._unguarded_drivers())

    def _unguarded_drivers(self) -> Iterator[Problem]:
        if self._session.cluster.allows("untested"):
            return
        pages = self._session.kubernetes.pages(PERSISTENT_VOLUME)
        sources = (dig(volume, "spec", "csi") for page in pages for volume in page)
        unguarded = Counter(source["driver"] for source in sources if source and not self._is_covered(source))
        for driver, count in sorted(unguarded.items()):
            cause = (
                f"it may keep replicas of its volumes ({count}) on the nodes, "
                "and no guard would wait for their rebuild before the next node goes down"
            )
            remedy = (
                f"Add a gate with `csi_driver: {driver}` to talos_gates; docs/reference/guards.md has those for "
                "Mayastor and LINSTOR. If it does not replicate across the nodes, list it in talos_csi_ignore. "
                "Or add -e talos_allow=untested. For upgrade or reboot, you can also take one node in each run."
            )
            yield Problem(f"CSI driver {driver}", cause, remedy)

    def _is_covered(self, source: Document) -> bool:
        settings, driver = self._session.settings, source["driver"]
        if driver in settings.csi_ignore or any(gate.csi_driver == driver for gate in settings.gates):
            return True
        # Its users choose the name of a democratic-csi driver, and it marks each volume with this attribute.
        if dig(source, "volumeAttributes", "provisioner_driver"):
            return True
        return any(fnmatchcase(driver, pattern) for pattern in (*GUARDED, *NOT_REPLICATED_ACROSS_NODES))
