"""Which clusters `talos_clusters` selects, and in which order."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from .._base.errors import Problem, Refusal, did_you_mean, name_some
from .hosts import InventoryHost, cluster_name_of
from .settings import parse_variables
from .variables.cluster import RunVariables
from .variables.fleet import FleetVariables

VARIABLE = "talos_clusters"


@dataclass(frozen=True)
class Selection:
    # What talos_clusters names. It is empty if the variable is unset.
    named: Sequence[str]
    # Every cluster that has a control plane, in the inventory's order.
    known: Sequence[str]

    @classmethod
    def of(cls, hosts: Sequence[InventoryHost]) -> Self:
        """Read the variable from the control planes, and evaluate no other variable but their cluster's name."""
        controlplanes = [host for host in hosts if "controlplane" in host.roles]
        values = {host.name: _named_by(host) for host in controlplanes}
        first = next(iter(values), "")
        if differing := tuple(host for host, named in values.items() if named != values[first]):
            cause = f"it differs from its value on {first}"
            raise Refusal(Problem(VARIABLE, cause, "Set it once for all clusters, as in group_vars/all.", differing))
        known = dict.fromkeys(filter(None, map(cluster_name_of, controlplanes)))
        return cls(values.get(first, ()), list(known))

    @property
    def left_out(self) -> list[str]:
        return [name for name in self.known if name not in self.named] if self.named else []

    def apply(self, hosts: Sequence[InventoryHost]) -> list[InventoryHost]:
        """A host whose cluster is unknown stays, so that its wrong name is reported rather than the host overlooked."""
        if not self.named:
            return list(hosts)
        left_out, places = self.left_out, {name: place for place, name in enumerate(self.named)}
        kept = (host for host in hosts if cluster_name_of(host) not in left_out)
        return sorted(kept, key=lambda host: places.get(cluster_name_of(host), len(places)))

    def unknown_names(self) -> Iterator[Problem]:
        for name in self.named:
            if name not in self.known:
                remedy = did_you_mean(name, self.known) or f"Its clusters are {name_some(self.known) or 'unnamed'}."
                yield Problem(VARIABLE, f"the inventory has no cluster {name}", remedy)

    def conflicts(self, hosts: Sequence[InventoryHost], limit: Collection[str], is_order: bool) -> Iterator[Problem]:
        """Yield the contradictions with --limit and talos_nodes. `hosts` are all nodes of the inventory."""
        selected = [host for host in hosts if cluster_name_of(host) in self.named]
        yield from self._missed_by("--limit", [host for host in selected if host.name in limit], is_order)
        nodes = {name for host in selected if "controlplane" in host.roles for name in _nodes_of(host)}
        for name in sorted(nodes):
            owners = [cluster_name_of(host) for host in hosts if name in (host.name, *host.groups)]
            if owners and set(owners).issubset(self.left_out):
                cause = f"{name} belongs to cluster {owners[0]}, which {VARIABLE} leaves out"
                yield Problem("talos_nodes", cause, f"Select that cluster with -e {VARIABLE}={owners[0]}.")
        # A name that matches no host at all is reported later, with a suggestion.
        if named := [host for host in selected if nodes & {host.name, *host.groups}]:
            yield from self._missed_by("talos_nodes", named, is_order)

    def _missed_by(self, option: str, remaining: Sequence[InventoryHost], is_order: bool) -> Iterator[Problem]:
        """An option may narrow a list that stands in the inventory to some of its clusters, but not one from -e."""
        reached = set(map(cluster_name_of, remaining))
        missed = [name for name in self.named if name not in reached]
        if missed and (is_order or not reached):
            remedy = f"Change {option}, or name the clusters that you mean with -e {VARIABLE}."
            yield Problem(VARIABLE, f"it selects {name_some(missed)}, of which {option} leaves no host", remedy)


def _named_by(host: InventoryHost) -> tuple[str, ...]:
    if VARIABLE not in host.variables:
        return ()
    return tuple(dict.fromkeys(parse_variables(FleetVariables, {VARIABLE: host.variables[VARIABLE]}).clusters))


def _nodes_of(host: InventoryHost) -> tuple[str, ...]:
    return parse_variables(RunVariables, {"talos_nodes": host.variables.get("talos_nodes")}).nodes
