"""The clusters that a playbook acts on. None is loaded, so this is quick and works with an invalid inventory."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain

from .._base.errors import Refusal
from .._inventory.hosts import ROLE_GROUPS, cluster_name_in
from .._inventory.settings import parse_variables
from .._inventory.variables.fields import InventoryNames, Variables
from .context import Context


class _Selection(Variables):
    clusters: InventoryNames = ()
    nodes: InventoryNames = ()


def cluster_of(context: Context, host: str) -> str:
    return cluster_name_in(context.controller.variables(host))


def find_delegates(context: Context, *, by_talos_nodes: bool = True) -> dict[str, str]:
    """Return one host of the play for each selected cluster, in the clusters' order.

    If there is none, the task's host stands in. Its cluster's name is empty if that is unknown or not selected.
    """
    controlplanes, workers = map(context.controller.hosts_in, ROLE_GROUPS)
    selection = _selection(context)
    names = dict.fromkeys(cluster_of(context, host) for host in controlplanes)
    wanted = [name for name in selection.clusters or names if name in names]
    targets = _targets(context, selection.nodes if by_talos_nodes else ())
    found = _first_hosts(context, wanted, (host for host in chain(controlplanes, workers) if host in targets))
    if delegates := {name: found[name] for name in wanted if name in found}:
        return delegates
    own = cluster_of(context, context.host)
    return {own if own in selection.clusters or not selection.clusters else "": context.host}


def _selection(context: Context) -> _Selection:
    with suppress(Refusal):
        given = {name: context.variables.get(name) for name in ("talos_clusters", "talos_nodes")}
        return parse_variables(_Selection, given)
    return _Selection()


def _targets(context: Context, named: Sequence[str]) -> set[str]:
    """`remove` also takes nodes that the inventory lacks, and those could be in any cluster."""
    controller, in_play = context.controller, set(context.play_hosts)
    if not named or set(named) - controller.host_names() - controller.group_names():
        return in_play
    return in_play & {*named, *(host for name in named for host in controller.hosts_in(name))}


def _first_hosts(context: Context, clusters: Sequence[str], hosts: Iterable[str]) -> dict[str, str]:
    """Reading a host's variables takes time, so this stops once each cluster has a host."""
    found: dict[str, str] = {}
    for host in hosts:
        if found.keys() >= set(clusters):
            break
        found.setdefault(cluster_of(context, host), host)
    return found
