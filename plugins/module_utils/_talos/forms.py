"""Each setting that the collection makes, in the form that each config contract takes."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from .._base.versions import HOSTNAME_DOCUMENT_CONTRACT, KUBERNETES_DOCUMENTS_CONTRACT, Minor
from .._base.yaml_text import Document, dig, nest
from .disks import DiskSelector
from .machine_config import CNI_MANIFEST_NAME, MachineConfig, Role

DELETE = {"$patch": "delete"}
CEL_DISK_TYPES = {
    "nvme": 'disk.transport == "nvme"',
    "sd": 'disk.transport == "mmc"',
    "hdd": "disk.rotational",
    "ssd": "!disk.rotational",
}

RESERVED_LABEL = re.compile(r"(?:.*\.)?(?:kubernetes|k8s)\.io/.*")
KUBELET_LABEL = re.compile(
    r"(?:.*\.)?(?:kubelet|node)\.kubernetes\.io/.*|kubernetes\.io/(?:hostname|arch|os)"
    r"|beta\.kubernetes\.io/(?:arch|os|instance-type)|(?:topology|failure-domain\.beta)\.kubernetes\.io/(?:zone|region)"
)


@dataclass(frozen=True)
class Setting:
    in_main_document: Callable[..., Document]
    # None where later contracts have no such setting.
    in_own_document: Callable[..., Document] | None
    own_document_from: Minor = KUBERNETES_DOCUMENTS_CONTRACT
    controlplane_only: bool = False

    def patches(self, contract: Minor, role: Role, *values: Any) -> list[Document]:
        form = self.in_own_document if contract >= self.own_document_from else self.in_main_document
        return [] if form is None or (self.controlplane_only and role != "controlplane") else [form(*values)]


def document(kind: str, **fields: Any) -> Document:
    return {"apiVersion": "v1alpha1", "kind": kind, **fields}


def _main(path: str, value: Any) -> Document:
    return dict(nest(path.split("."), value))


def _disk_keys(disk: str | DiskSelector) -> Document:
    return {"disk": disk} if isinstance(disk, str) else {"diskSelector": disk.as_written()}


def disk_expression(disk: str | DiskSelector) -> str:
    if isinstance(disk, str):
        # A link such as /dev/disk/by-id/... is never a disk's own path.
        return f"{json.dumps(disk)} in disk.symlinks" if "/disk/" in disk else f"disk.dev_path == {json.dumps(disk)}"
    terms = [f"glob({json.dumps(pattern)}, disk.{field})" for field, pattern in disk.patterns.items()]
    if size := disk.size_condition:
        terms.append(f"disk.size {size[0]} {size[1]}u")
    if disk.type:
        terms.append(CEL_DISK_TYPES[disk.type])
    return " && ".join([*terms, 'disk.transport != ""', "!disk.readonly", "!disk.cdrom"])


def install_disk_of(config: MachineConfig, stated: str | DiskSelector) -> str | DiskSelector | None:
    """Return the config's install disk, which a patch may have changed, or None if only Talos can evaluate it."""
    if expression := dig(config.documents, "UnattendedInstallConfig", "provisioning", "diskSelector", "match"):
        # talosctl writes the expression back in its own layout.
        return stated if expression.split() == disk_expression(stated).split() else None
    install = dig(config.main, "machine", "install", default={})
    try:
        return (
            DiskSelector.model_validate(install["diskSelector"]) if "diskSelector" in install else install.get("disk")
        )
    except ValidationError:
        return None


INSTALL = Setting(
    lambda disk, image: _main("machine.install", {**_disk_keys(disk), "image": image}),
    lambda disk, image: document(
        "UnattendedInstallConfig",
        installer={"image": image},
        # Left out, wipe is true.
        provisioning={"diskSelector": {"match": disk_expression(disk)}, "wipe": False},
    ),
)
HOSTNAME = Setting(
    lambda name: _main("machine.network.hostname", name),
    lambda name: document("HostnameConfig", auto="off", hostname=name),
    own_document_from=HOSTNAME_DOCUMENT_CONTRACT,
)
NODE_LABELS = Setting(
    lambda labels: _main("machine.nodeLabels", labels),
    lambda labels: document("KubeNodeConfig", labels=labels),
)
NODE_TAINTS = Setting(
    lambda taints: _main("machine.nodeTaints", taints),
    lambda taints: document("KubeNodeConfig", taints=taints),
)
FIRST_TAINTS = Setting(
    lambda taints: _main("machine.kubelet.extraConfig.registerWithTaints", taints),
    lambda taints: document("KubeletConfig", config={"registerWithTaints": taints}),
)
NODE_ANNOTATIONS = Setting(
    lambda annotations: _main("machine.nodeAnnotations", annotations),
    lambda annotations: document("KubeNodeConfig", annotations=annotations),
)
WORKLOADS_ON_CONTROLPLANES = Setting(
    lambda: _main("cluster.allowSchedulingOnControlPlanes", True),
    lambda: document("KubeNodeConfig", taints={"node-role.kubernetes.io/control-plane": DELETE}),
    controlplane_only=True,
)
NO_TALOS_CNI = Setting(
    lambda: _main("cluster.network.cni.name", "none"),
    lambda: document("KubeFlannelCNIConfig", **DELETE),
    controlplane_only=True,
)
NO_KUBE_PROXY = Setting(
    lambda: _main("cluster.proxy.disabled", True),
    # Deleting the document would leave kube-proxy on.
    lambda: document("KubeProxyConfig", enabled=False),
    controlplane_only=True,
)
INLINE_CNI = Setting(
    lambda manifest: _main("cluster.inlineManifests", [{"name": CNI_MANIFEST_NAME, "contents": manifest}]),
    lambda manifest: document("KubeInlineManifestConfig", name=CNI_MANIFEST_NAME, manifest=manifest),
    controlplane_only=True,
)
KUBELET_ARGUMENTS = Setting(
    lambda arguments: _main("machine.kubelet.extraArgs", arguments),
    lambda arguments: document("KubeletConfig", extraArgs=arguments),
)
KUBELET_MOUNTS = Setting(lambda mounts: _main("machine.kubelet.extraMounts", mounts), None)

# Sections of the main document that a contract with Kubernetes documents rejects, and what replaces each.
REPLACED_SECTIONS = {
    "machine.install": "UnattendedInstallConfig",
    "machine.kubelet.nodeIP": "KubeNodeConfig",
    "machine.kubelet": "KubeletConfig",
    "machine.nodeLabels": "KubeNodeConfig",
    "machine.nodeAnnotations": "KubeNodeConfig",
    "machine.nodeTaints": "KubeNodeConfig",
    "machine.features.kubePrism": "KubePrismConfig",
    "machine.features.hostDNS": "ResolverConfig",
    "cluster.allowSchedulingOnControlPlanes": "KubeNodeConfig",
    "cluster.network.cni": "KubeFlannelCNIConfig",
    "cluster.network": "KubeNetworkConfig",
    "cluster.proxy": "KubeProxyConfig",
    "cluster.apiServer": "KubeAPIServerConfig",
    "cluster.controllerManager": "KubeControllerManagerConfig",
    "cluster.scheduler": "KubeSchedulerConfig",
    "cluster.coreDNS": "KubeCoreDNSConfig",
    "cluster.discovery": "DiscoveryServiceConfig",
}
# Talos refuses these on a worker, where it let the sections that they replace pass.
CONTROLPLANE_KINDS = frozenset(
    """
    KubeAPIServerConfig KubeAdmissionControlConfig KubeAggregatorCAConfig KubeAuditPolicyConfig KubeAuthenticationConfig
    KubeAuthorizerConfig KubeControllerManagerConfig KubeCoreDNSConfig KubeEtcdEncryptionConfig KubeFlannelCNIConfig
    KubeProxyConfig KubeSchedulerConfig KubeServiceAccountConfig KubeTalosAPIAccessConfig
    """.split()
)


def is_restricted(label: str) -> bool:
    """Return whether Kubernetes's NodeRestriction forbids a worker to give its own Node this label."""
    return bool(RESERVED_LABEL.fullmatch(label)) and not KUBELET_LABEL.fullmatch(label)


def as_taints(written: Mapping[str, str]) -> list[Document]:
    """Convert taints from Talos's `key: value:Effect` to Kubernetes's form."""
    parts = ((key, *text.rpartition(":")) for key, text in written.items())
    return [{"key": key, **({"value": value} if value else {}), "effect": effect} for key, value, _, effect in parts]
