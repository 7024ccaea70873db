"""An inventory and its cluster folder, before they are written."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

from ...._base.errors import Problem
from ...._base.yaml_text import Document, dump
from ...._inventory.hosts import ROLE_GROUPS, InventoryHost
from ...._talos.machine_config import MachineConfig, Role
from .texts import InventoryDumper, comment

GROUPS: dict[Role, str] = {role: group for group, role in ROLE_GROUPS.items()}
# A host that is added later must not inherit these, even where the hosts so far agree on them.
NEVER_SHARED = ("ansible_host", "talos_hostname", "talos_node_labels", "topf_node_data")


@dataclass(frozen=True, eq=False)
class Host:
    name: str
    role: Role
    variables: dict[str, Any]

    @property
    def patch_folder(self) -> str:
        return f"host_patches/{self.name}"


@dataclass
class Draft:
    variables: dict[str, Any]
    hosts: Sequence[Host]
    # By their path in the cluster folder.
    patches: dict[str, str] = field(default_factory=dict, repr=False)
    bundle: str | None = field(default=None, repr=False)
    # Values that are secret because of where they came from, wherever they end up.
    confidential: set[str] = field(default_factory=set, repr=False)
    # What could not be carried over, or needs the operator's attention.
    leftovers: list[Problem] = field(default_factory=list)

    def inventory_hosts(self, overrides: Mapping[str, Any]) -> list[InventoryHost]:
        return [
            InventoryHost(host.name, ("all", GROUPS[host.role]), {**self.variables, **host.variables, **overrides})
            for host in self.hosts
        ]

    def inventory(self, remarks: Iterable[str]) -> str:
        """Each variable is stated once, as high up as it holds."""
        everywhere = _shared(self.hosts)
        children: Document = {}
        for role, group in GROUPS.items():
            members = [host for host in self.hosts if host.role == role]
            in_group = _shared(members)
            own = _without(in_group, everywhere)
            hosts = {host.name: _without(host.variables, in_group) for host in members}
            children[group] = {**({"vars": own} if own else {}), "hosts": hosts}
        inventory = {"all": {"vars": {**self.variables, **everywhere}, "children": children}}
        return comment(remarks) + dump(inventory, InventoryDumper)


def group_folder(role: Role | None) -> str:
    return f"group_patches/{GROUPS[role] if role else 'all'}"


def file_stem(path: PurePath) -> str:
    return as_name(re.sub(r"(\.sops)?\.ya?ml(\.tpl)?$|\.\w+$", "", path.name))


def as_name(text: str) -> str:
    """Turn text into a valid name for a cluster, a host or a file."""
    return re.sub(r"[^A-Za-z0-9._-]+", "-", text).strip("._-") or "unnamed"


def network_variables(controlplanes: Sequence[MachineConfig]) -> dict[str, Any]:
    """State all three variables, because each default would install something in a running cluster."""
    is_stock = all(config.talos_cni == "flannel" and config.kube_proxy_enabled for config in controlplanes)
    has_proxy = any(config.kube_proxy_enabled for config in controlplanes)
    return {
        "talos_cni": "flannel" if is_stock else "unmanaged",
        "talos_kube_proxy": "enabled" if has_proxy else "replaced",
        "talos_gitops": "none",
    }


def _shared(hosts: Sequence[Host]) -> dict[str, Any]:
    if not hosts:
        return {}
    return {
        name: value
        for name, value in hosts[0].variables.items()
        if name not in NEVER_SHARED and all(host.variables.get(name) == value for host in hosts)
    }


def _without(variables: Mapping[str, Any], inherited: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in variables.items() if name not in inherited}
