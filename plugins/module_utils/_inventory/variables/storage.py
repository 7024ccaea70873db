import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ByteSize, Field

from ..._base.versions import Version
from .fields import AnyCase, FullVersion, Names, Seconds, Text, Url, Variables


def _longhorn_tags(tags: tuple[str, ...]) -> tuple[str, ...]:
    """For one bad tag, Longhorn drops the whole disk and only logs it."""
    for tag in tags:
        if not re.fullmatch(r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?", tag, re.ASCII):
            raise ValueError(
                f"{tag!r} is not a Longhorn tag. Use up to 63 letters, digits, '-', '_' and '.', "
                "with a letter or digit at both ends"
            )
    return tuple(sorted(set(tags)))


def _with_unit(value: Any) -> Any:
    """Kubernetes writes 50Gi for 50GiB."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([KMGT]i?)?B?", str(value).strip(), re.IGNORECASE)
    if not match:
        raise ValueError(f"{value!r} is not a size. Write bytes, or a number with a unit, such as 50GiB")
    return f"{match[1]}{match[2] or ''}B"


Size = Annotated[ByteSize, BeforeValidator(_with_unit)]
Tags = Annotated[Names, AfterValidator(_longhorn_tags)]


class StorageVariables(Variables):
    """Storage of each node"""

    storage_preset: Annotated[Literal["longhorn-v1", "longhorn-client", "rook-ceph"], AnyCase] | None = None
    """The storage preset. `longhorn-client` mounts volumes and has no disk. Unset means no storage."""
    storage_disk_selector: Text | None = None
    """A CEL expression that picks the data disk. Required with a preset that has one."""
    storage_tags: Tags = ()
    """Longhorn tags of the disk."""
    storage_node_tags: Tags = ()
    """Longhorn tags of the node."""
    storage_reserved: Size | None = None
    """Space on the disk that Longhorn leaves alone, in bytes or as in `50GiB`. Unset or 0 means Longhorn's default."""
    storage_register: Annotated[Literal["api", "config"], AnyCase] = "api"
    """Label the Node for Longhorn once its disk is checked (`api`), or through the machine config, unchecked."""


class EvacuationVariables(Variables):
    """Longhorn, and taking nodes out of service"""

    longhorn_export: bool = True
    """Export a release for Longhorn when a node has its preset. Turn it off if you install it yourself."""
    longhorn_version: FullVersion = Version.parse("1.12.1")
    """The chart version in that release."""
    longhorn_repo: Url = "https://charts.longhorn.io"
    """The chart repository in that release."""
    longhorn_values: dict[str, Any] = Field(default_factory=dict)
    """Helm values, merged over those that Talos needs."""
    evacuation: Annotated[Literal["auto", "always"], AnyCase] = "auto"
    """Before a reboot, move only last healthy replicas off the node (`auto`), or all of them."""
    evacuation_timeout: Seconds = 600
    """Seconds without progress after which an evacuation is given up."""
    drain_timeout: Seconds = 600
    """Seconds in which a node's pods must leave and its volumes detach."""


class RookVariables(Variables):
    """Rook"""

    rook_export: bool = True
    """Export Rook's releases when a node has its preset. Turn it off if you install it yourself."""
    rook_version: FullVersion = Version.parse("1.20.6")
    """The version of the charts `rook-ceph` and `rook-ceph-cluster`."""
    rook_repo: Url = "https://charts.rook.io/release"
    """Their repository."""
    rook_values: dict[str, Any] = Field(default_factory=dict)
    """Helm values for the operator."""
    rook_cluster_values: dict[str, Any] = Field(default_factory=dict)
    """Helm values for the cluster, merged over those that give it the preset's partitions."""
    rook_csi_version: FullVersion = Version.parse("1.0.4")
    """The version of the chart `ceph-csi-drivers`, which Rook needs from 1.20 on."""
    rook_csi_repo: Url = "https://ceph.github.io/ceph-csi-operator"
    """Its repository."""
    rook_csi_values: dict[str, Any] = Field(default_factory=dict)
    """Helm values for the drivers, merged over those that Rook needs."""
