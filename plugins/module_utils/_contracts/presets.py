"""All presets, as the registry fills this in and the action base hands it down."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .._base.errors import Problem, Refusal
from .._inventory.cluster import Cluster, Node
from .._inventory.variables.cni import CniName, CniVariables, GitopsName
from .._inventory.variables.storage import StorageVariables
from .gitops import GitOps
from .guard import Guard
from .network import Agent, Network
from .release import AddOn, HelmRelease
from .storage import DiskSwap, Storage


@dataclass(frozen=True)
class Presets:
    networks: Mapping[CniName, Network]
    storages: Mapping[str, Storage]
    add_ons: Sequence[AddOn]
    # These work on a running cluster, so each is made from a session.
    gitops: Mapping[GitopsName, Callable[[Any], GitOps]]
    guards: Sequence[Callable[[Any], Guard]]
    # By storage preset, for those that can have their disk replaced.
    disk_swaps: Mapping[str, Callable[[Any, Node], DiskSwap]] = field(default_factory=dict)

    @property
    def agents(self) -> list[Agent]:
        """Of every CNI that has one, since a cluster may run it without its preset."""
        return [network.agent for network in self.networks.values() if network.agent]

    def network(self, settings: CniVariables) -> Network:
        """Refuses variables that do not fit it."""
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

    def releases(self, cluster: Cluster) -> list[HelmRelease]:
        """All but the CNI's."""
        return [release for each in (*self.add_ons, *self.storages.values()) for release in each.releases(cluster)]
