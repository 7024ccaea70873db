"""The pod and service subnets of a draft, which must fit the machines' IP families."""

import hashlib
import json
from collections.abc import Sequence
from ipaddress import IPv6Network

from ..._base.versions import KUBERNETES_DOCUMENTS_CONTRACT, Minor
from ..._config.node_ips import routable
from ..._config.subnets import DEFAULT_SUBNETS, PODS, SERVICES
from ..._talos import forms
from .scan import Blank


def subnet_lines(blanks: Sequence[Blank], contract: Minor) -> list[str]:
    """Return inventory variables with their comments. Talos's own subnets fit wherever all machines have IPv4."""
    shared = set.intersection(*map(_families, blanks))
    if not shared:
        return ["# The machines have no IP family in common. Give them one, or build two clusters."]
    if 6 not in shared:
        return []
    pods, services = _unique_local(blanks)
    if 4 not in shared:
        reason = "# Not all machines have IPv4, so the cluster is IPv6 only. Its subnets cannot be changed later."
        return [reason, _variable(contract, [pods], [services])]
    reason = "# The machines have IPv6 too. For dual stack, uncomment this before the cluster is built."
    return [reason, f"# {_variable(contract, [DEFAULT_SUBNETS[PODS], pods], [DEFAULT_SUBNETS[SERVICES], services])}"]


def _families(blank: Blank) -> set[int]:
    held = (address for link in blank.links for address in link.addresses)
    return {address.version for address in routable([blank.machine.address, *held])}


def _unique_local(blanks: Sequence[Blank]) -> tuple[str, str]:
    """RFC 4193 wants 40 random bits. These come from the hardware, so that a second scan drafts the same."""
    hardware = sorted(f"{each.machine.uuid} {[link.mac for link in each.links]}" for each in blanks)
    prefix = b"\xfd" + hashlib.sha256(" ".join(hardware).encode()).digest()[:5]
    # Each node takes a /64 of the pod subnet, so a /52 has room for 4,096.
    pods, services = (prefix + b"\x10").ljust(16, b"\0"), (prefix + b"\x20").ljust(16, b"\0")
    return str(IPv6Network((pods, 52))), str(IPv6Network((services, 112)))


def _variable(contract: Minor, pods: list[str], services: list[str]) -> str:
    subnets = {PODS: pods, SERVICES: services}
    if contract >= KUBERNETES_DOCUMENTS_CONTRACT:
        patch = forms.document("KubeNetworkConfig", **subnets)
    else:
        patch = {"cluster": {"network": subnets}}
    return f"talos_patches: {json.dumps([patch])}"
