"""All presets, as the registry fills this in and the action base hands it down."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

from .._base.compatibility.risks import Feature
from .._base.errors import Problem, Refusal
from .._clients.kubernetes import Kubernetes
from .._inventory.cluster import Cluster, Node
from .._inventory.settings import Schema, build_schema
from .._inventory.variables.cni import CniName, CniVariables, GitopsName
from .._inventory.variables.fields import Variables
from .._inventory.variables.storage import StorageVariables
from .features import FeatureReader
from .gitops import GitOps
from .guard import GuardPreset
from .network import Agent, Network
from .release import AddOn, HelmRelease
from .storage import DiskSwap, Storage, StorageSystem


class GitOpsPreset(Protocol):
    """The class of a `GitOps`, with its own inventory variables."""

    @property
    def variables(self) -> type[Variables]: ...

    def __call__(self, session: Any) -> GitOps: ...


@dataclass(frozen=True)
class Presets:
    networks: Mapping[CniName, Network]
    storage_systems: Sequence[StorageSystem]
    add_ons: Sequence[AddOn]
    # These work on a running cluster, so each is made from a session.
    gitops: Mapping[GitopsName, GitOpsPreset]
    guards: Sequence[GuardPreset]
    # One for each feature that a known risk depends on.
    feature_readers: Mapping[Feature, FeatureReader] = field(default_factory=dict)

    @cached_property
    def schema(self) -> Schema:
        shared = [
            *(each.variables for each in self.networks.values()),
            *(each.variables for each in self.gitops.values()),
            *(each.cluster_variables for each in self.storage_systems),
        ]
        return build_schema(
            cluster_groups=[group for group in dict.fromkeys(shared) if group],
            node_groups=[each.node_variables for each in self.storage_systems if each.node_variables],
            needs_disk={name: storage.needs_disk for name, storage in self.storages.items()},
        )

    @cached_property
    def storages(self) -> Mapping[str, Storage]:
        return {name: storage for system in self.storage_systems for name, storage in system.presets.items()}

    @cached_property
    def disk_swaps(self) -> Mapping[str, Callable[[Any, Node], DiskSwap]]:
        return {name: swap for system in self.storage_systems for name, swap in system.disk_swaps.items()}

    @property
    def agents(self) -> list[Agent]:
        """Return the agent of every CNI that has one, since a cluster may run it without its preset."""
        return [network.agent for network in self.networks.values() if network.agent]

    def network(self, settings: CniVariables) -> Network:
        """Return the CNI's preset, and refuse variables that do not fit it."""
        network = self.networks[settings.cni]
        if settings.kube_proxy_mode == "replaced" and not network.can_replace_kube_proxy:
            cause = f"{settings.cni} cannot replace kube-proxy"
            raise Refusal(Problem("talos_kube_proxy", cause, "Set it to enabled."))
        if settings.cni == "custom" and settings.cni_custom is None:
            remedy = "Give it the CNI's Talos documents."
            raise Refusal(Problem("talos_cni_custom", "the preset custom needs it", remedy))
        if settings.cni != "custom" and settings.cni_custom is not None:
            cause = f"the preset {settings.cni} would ignore it"
            raise Refusal(Problem("talos_cni_custom", cause, "Set talos_cni to custom."))
        return network

    def storage(self, settings: StorageVariables) -> Storage | None:
        return self.storages[settings.storage_preset] if settings.storage_preset else None

    def releases(
        self, cluster: Cluster, kubernetes: Kubernetes | None = None, primary_family: Callable[[], int] = lambda: 4
    ) -> list[HelmRelease]:
        """Return all releases but the CNI's."""
        return [
            each.for_family(release, primary_family, kubernetes)
            for each in self._exporters
            for release in each.releases(cluster, kubernetes)
        ]

    def upgrade_problems(self, old: Cluster, new: Cluster) -> list[Problem]:
        return [problem for each in self._exporters for problem in each.upgrade_problems(old, new)]

    @property
    def _exporters(self) -> list[AddOn]:
        return [*self.add_ons, *self.storages.values()]
