"""Steps that break only some clusters. `_cluster/risks` judges them against one."""

from dataclasses import dataclass
from typing import Literal

from ..versions import Version

# Something that a cluster uses, and that only its Kubernetes objects show. Each has a reader in the presets' registry.
Feature = Literal[
    "nvidia-device-plugin", "old-gateway-api", "alpha-tls-routes", "proxylib-policies", "alpha-node-configs"
]


@dataclass(frozen=True)
class Releases:
    """The releases from `first` to `last`, both included. An empty bound is open."""

    first: str
    last: str

    def __contains__(self, version: Version) -> bool:
        if self.first and version < Version.parse(self.first):
            return False
        return not self.last or version <= Version.parse(self.last)


def only(*releases: str) -> tuple[Releases, ...]:
    return tuple(Releases(each, each) for each in releases)


def since(first: str) -> tuple[Releases, ...]:
    return (Releases(first, ""),)


@dataclass(frozen=True)
class Risk:
    """A step has this risk if it enters `into` from another release, and if the cluster meets every condition."""

    name: str
    system: str
    into: tuple[Releases, ...]
    cause: str
    remedy: str
    source: str
    # Only a step from one of these releases has the risk.
    out_of: tuple[Releases, ...] = ()
    # False where we cannot tell that an exposed cluster would break. Such a risk is a warning.
    refuses: bool = True
    # Conditions on a node: it keeps an extension whose name begins so, its config lacks a document, or its role.
    extension: str = ""
    lacks_document: str = ""
    only_controlplanes: bool = False
    # Conditions on the cluster: it uses a feature, or another system runs one of some releases.
    feature: Feature | None = None
    beside: tuple[str, tuple[Releases, ...]] | None = None


# These ship open-iscsi 2.1.12 without the patch that reads both names of a renamed key.
NEW_ISCSI_RECORDS = (*only("1.13.8"), Releases("1.14.0-beta.0", "1.14.0-beta.1"))
OLD_ISCSI_RECORDS = (Releases("", "1.13.7"), Releases("1.14.0-alpha.0", "1.14.0-alpha.2"))
ISCSI_ISSUE = "https://github.com/siderolabs/extensions/issues/1182"

VERIFIER_TALOS, VERIFIER_CILIUM = only("1.12.2"), only("1.18.6", "1.19.0")
VERIFIER_FAULT = "a fault in the BPF verifier of Talos 1.12.2 has taken down the network with Cilium 1.18.6 and 1.19.0"
VERIFIER_ISSUE = "https://github.com/cilium/cilium/issues/44216"

CILIUM_1_20 = since("1.20.0-pre.0")
GATEWAY_API_FOR_CILIUM_1_20 = Version(1, 6, 1)
CILIUM_NOTES = "https://github.com/cilium/cilium/blob/1c47b4ba565f/Documentation/operations/upgrade-current.inc"

RISKS = (
    Risk(
        "iscsi-old-records",
        "Talos",
        into=NEW_ISCSI_RECORDS,
        extension="iscsi-tools",
        cause="its iscsi-tools cannot read the records that other releases leave in /var/lib/iscsi/nodes, "
        "so no iSCSI or Longhorn volume would attach",
        remedy="Use Talos v1.13.9 or a later release.",
        source=ISCSI_ISSUE,
    ),
    Risk(
        "iscsi-new-records",
        "Talos",
        out_of=NEW_ISCSI_RECORDS,
        into=OLD_ISCSI_RECORDS,
        extension="iscsi-tools",
        cause="its iscsi-tools cannot read the records that the running release leaves in /var/lib/iscsi/nodes, "
        "so no iSCSI or Longhorn volume would attach",
        remedy="Upgrade to Talos v1.13.9 or a later release instead, which reads the records of both.",
        source=ISCSI_ISSUE,
    ),
    Risk(
        "bpf-verifier",
        "Talos",
        into=VERIFIER_TALOS,
        beside=("Cilium", VERIFIER_CILIUM),
        cause=VERIFIER_FAULT,
        remedy="Use the last patch release of Talos v1.12.",
        source=VERIFIER_ISSUE,
    ),
    Risk(
        "bpf-verifier",
        "Cilium",
        into=VERIFIER_CILIUM,
        beside=("Talos", VERIFIER_TALOS),
        cause=VERIFIER_FAULT,
        remedy="Upgrade Talos first, and use the last patch release of Cilium.",
        source=VERIFIER_ISSUE,
    ),
    Risk(
        "nvidia-device-plugin",
        "Talos",
        into=since("1.13.0-alpha.0"),
        extension="nvidia-container-toolkit",
        feature="nvidia-device-plugin",
        cause="from v1.13 on, Talos serves GPUs through CDI and NVIDIA's GPU operator, and not the device plugin",
        remedy="Uninstall the device plugin's chart, and delete the RuntimeClass nvidia. "
        "After the upgrade, install the GPU operator.",
        source="https://docs.siderolabs.com/talos/v1.13/configure-your-talos-cluster/lifecycle-management/upgrading-talos",
    ),
    Risk(
        "multipath-config",
        "Talos",
        into=since("1.14.0-rc.2"),
        extension="multipath-tools",
        lacks_document="EtcFileConfig/multipath.conf",
        cause="from v1.14 on, multipath-tools ships no configuration, and multipathd does not start without one",
        remedy="Add a patch with an EtcFileConfig named multipath.conf, together with the new talos_version.",
        source="https://github.com/siderolabs/extensions/blob/main/storage/multipath-tools/README.md",
    ),
    Risk(
        "etcd-http-port",
        "Talos",
        into=since("1.14.0-alpha.2"),
        only_controlplanes=True,
        refuses=False,
        cause="from v1.14 on, etcd serves /metrics and /health on port 2383, and no longer on 2379",
        remedy="Move whatever scrapes 2379, and close 2383 in any firewall that closes 2379. "
        "A listen-metrics-urls of your own stays as it is.",
        source="https://github.com/siderolabs/talos/blob/v1.14.0-rc.1/hack/release.toml",
    ),
    Risk(
        "gateway-api-version",
        "Cilium",
        into=CILIUM_1_20,
        feature="old-gateway-api",
        cause=f"from 1.20 on, Cilium's gateways need Gateway API {GATEWAY_API_FOR_CILIUM_1_20} or later",
        remedy="Upgrade Gateway API's CRDs first.",
        source=CILIUM_NOTES,
    ),
    Risk(
        "tls-route-version",
        "Cilium",
        into=CILIUM_1_20,
        feature="alpha-tls-routes",
        refuses=False,
        cause="the standard channel of Gateway API v1.6, which it needs, cannot read TLSRoutes stored as v1alpha2",
        remedy="Back them up, and take the TLSRoute CRD from the experimental channel.",
        source=CILIUM_NOTES,
    ),
    Risk(
        "proxylib-policies",
        "Cilium",
        into=CILIUM_1_20,
        feature="proxylib-policies",
        cause="from 1.20 on, Cilium has no policy rules with kafka, l7 or l7proto",
        remedy="Take those rules out of the policies first.",
        source=CILIUM_NOTES,
    ),
    Risk(
        "node-config-version",
        "Cilium",
        into=CILIUM_1_20,
        feature="alpha-node-configs",
        refuses=False,
        cause="from 1.20 on, a CiliumNodeConfig can no longer be applied as cilium.io/v2alpha1",
        remedy="Change its manifest to cilium.io/v2.",
        source=CILIUM_NOTES,
    ),
)
