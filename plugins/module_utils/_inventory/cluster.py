"""A cluster as the inventory describes it."""

import ipaddress
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache, cached_property
from os.path import lexists
from pathlib import Path

from .._base.errors import Problem, Refusal, did_you_mean
from .._talos.machine_config import Role
from .settings import ClusterSettings, NodeSettings
from .variables.cluster import Override


@cache
def parse_ip(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(text)
    except ValueError:
        return None


def canonical(host: str) -> str:
    """Return an IP address in the spelling that Talos and Kubernetes use, and a DNS name as it is."""
    return str(parse_ip(host) or host)


def url_host(address: str) -> str:
    return f"[{address}]" if ":" in address else address


@dataclass(frozen=True, eq=False)
class Node:
    name: str
    role: Role
    address: str
    # In the order in which Ansible lets their variables win, `all` first.
    groups: tuple[str, ...]
    settings: NodeSettings
    # The name in `ansible_host`, once `address` holds what it resolves to.
    dns_name: str = ""

    @property
    def reached_as(self) -> list[str]:
        return [self.address, self.dns_name] if self.dns_name else [self.address]

    @property
    def is_controlplane(self) -> bool:
        return self.role == "controlplane"

    def is_among(self, names: Collection[str]) -> bool:
        """Return whether the names include the node or one of its groups."""
        return self.name in names or any(group in names for group in self.groups)

    @property
    def hostname(self) -> str | None:
        """None leaves the choice to Talos."""
        if self.settings.hostname is None:
            return None if parse_ip(self.name) else self.name.lower()
        return self.settings.hostname or None


@dataclass(frozen=True)
class ClusterFolder:
    root: Path

    @property
    def secrets(self) -> Path:
        """If both files exist, this is the plain one: people keep a decrypted copy beside the encrypted one."""
        plain = self.root / "secrets.yaml"
        return self.sops_secrets if lexists(self.sops_secrets) and not lexists(plain) else plain

    @property
    def secrets_files(self) -> list[Path]:
        """Return the secrets files that exist, the plain one first."""
        return [path for path in (self.root / "secrets.yaml", self.sops_secrets) if lexists(path)]

    @property
    def sops_secrets(self) -> Path:
        return self.root / "secrets.sops.yaml"

    @property
    def bundles(self) -> Path:
        """This folder has a subfolder for every secrets bundle that a rotation has made or replaced."""
        return self.root / "bundles"

    @property
    def outgoing(self) -> "ClusterFolder":
        """An unfinished rotation keeps the old secrets bundle here."""
        return ClusterFolder(self.bundles / "rotating")

    @property
    def incoming(self) -> "ClusterFolder":
        return ClusterFolder(self.outgoing.root / "next")

    @property
    def is_rotating(self) -> bool:
        return lexists(self.incoming.secrets)

    @property
    def retired(self) -> list["ClusterFolder"]:
        """Return the secrets bundles that rotations have replaced, newest first, and then those that they set aside."""
        return self._copies("until-*", "leftover-*", "leftover-*/next")

    @property
    def issued(self) -> list["ClusterFolder"]:
        """Return the secrets bundles that finished rotations have made, newest first."""
        return self._copies("since-*")

    def _copies(self, *patterns: str) -> list["ClusterFolder"]:
        paths = (path for pattern in patterns for path in sorted(self.bundles.glob(pattern), reverse=True))
        return [folder for folder in map(ClusterFolder, paths) if folder.secrets_files]

    @property
    def group_patches(self) -> Path:
        return self.root / "group_patches"

    @property
    def host_patches(self) -> Path:
        return self.root / "host_patches"

    @property
    def gitops(self) -> Path:
        return self.root / "gitops"

    @property
    def out(self) -> Path:
        return self.root / "out"

    @property
    def journal(self) -> Path:
        """This file records that a run has shut the cluster down or destroyed it, until the cluster runs again."""
        return self.out / "journal.json"


@dataclass(frozen=True, eq=False)
class Cluster:
    settings: ClusterSettings
    # Control planes first. A module that acts on one node gets only that node and the control planes.
    nodes: tuple[Node, ...]

    @property
    def name(self) -> str:
        return self.settings.cluster_name

    @property
    def folder(self) -> ClusterFolder:
        return ClusterFolder(self.settings.cluster_dir or Path.cwd() / "clusters" / self.name)

    @property
    def backup_dir(self) -> Path:
        return self.settings.backup_dir or self.folder.out / "snapshots"

    @property
    def gitops_path(self) -> str:
        return self.settings.gitops_path or f"clusters/{self.name}/gitops"

    @cached_property
    def controlplanes(self) -> list[Node]:
        return [node for node in self.nodes if node.is_controlplane]

    @cached_property
    def workers(self) -> list[Node]:
        return [node for node in self.nodes if not node.is_controlplane]

    @property
    def bootstrap_node(self) -> Node:
        return self.node(self.settings.bootstrap_host or min(node.name for node in self.controlplanes))

    @cached_property
    def _by_name(self) -> dict[str, Node]:
        return {node.name: node for node in self.nodes}

    def node(self, name: str) -> Node:
        if name not in self._by_name:
            raise Refusal(Problem(name, f"cluster {self.name} has no such host", did_you_mean(name, self._by_name)))
        return self._by_name[name]

    def allows(self, override: Override) -> bool:
        return override in self.settings.allow
