"""From an Ansible inventory's hosts to clusters, with every problem reported at once."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .._base.errors import Problem, collecting, did_you_mean, nearest, refuse_if_any
from .._talos.machine_config import Role
from .checks import cluster_problems, duplicate_problems
from .cluster import Cluster, Node, parse_ip
from .settings import ClusterSettings, Schema, parse_variables, variable_names
from .variables.fields import PREFIX
from .variables.node import HOSTNAME

ROLE_GROUPS: dict[str, Role] = {"talos_controlplane": "controlplane", "talos_worker": "worker"}
# Often a lookup that decrypts, so one host's value stands for the cluster's.
READ_ONCE = frozenset(
    {"talos_secrets", "talos_linkerd_trust_anchor", "talos_talosconfig", "talos_kubeconfig", "talos_backup_identity"}
)
SURELY_A_TYPO = 0.9
# With their remedies. Ignoring one of these would change what a run does to the cluster.
REMOVED_VARIABLES = {"talos_argocd_enabled": "Use talos_gitops instead: none for false, and argocd for true."}


@dataclass(frozen=True)
class InventoryHost:
    name: str
    groups: tuple[str, ...]
    # Reading a value evaluates it, and raises a Refusal if it cannot be.
    variables: Mapping[str, Any]

    @property
    def roles(self) -> list[Role]:
        return [role for group, role in ROLE_GROUPS.items() if group in self.groups]

    @property
    def cluster_name(self) -> str:
        return str(self.variables.get("talos_cluster_name") or "").strip()


def load_clusters(
    hosts: Sequence[InventoryHost],
    schema: Schema,
    *,
    with_all_workers: bool = True,
    needs_folder: bool = True,
    resolve: Callable[[str], str] = str,
) -> list[Cluster]:
    """Talos knows a node by its addresses, not by what DNS calls it, so names go through `resolve`."""
    problems = list(_misspelt_variables(hosts, schema))
    members: dict[str, list[InventoryHost]] = defaultdict(list)
    for host in hosts:
        with collecting(problems, host.name):
            members[host.cluster_name].append(host)
    clusters: list[Cluster] = []
    nodes: list[Node] = []
    for name, cluster_hosts in members.items():
        ordered = sorted(cluster_hosts, key=lambda host: "controlplane" not in host.roles)
        own_nodes = [node for host in ordered if (node := _load_node(host, schema, resolve, problems))]
        nodes += own_nodes
        if name and "controlplane" not in ordered[0].roles:
            cause = f"cluster {name} has no host in the group talos_controlplane"
            remedy = did_you_mean(name, set(members) - {name}) or "Add one."
            problems.append(Problem("talos_cluster_name", cause, remedy, tuple(host.name for host in ordered)))
        elif settings := _load_settings(ordered, schema, problems):
            clusters.append(Cluster(settings, tuple(own_nodes)))
            roles = {host.name: host.roles for host in ordered}
            problems += cluster_problems(clusters[-1], schema, roles, with_all_workers, needs_folder)
    refuse_if_any([*problems, *duplicate_problems(nodes, clusters)])
    return clusters


def unknown_variables(hosts: Iterable[InventoryHost], schema: Schema) -> Iterator[Problem]:
    """Names that look like ours but may well be the user's own, so they only get a warning."""
    for name, holders in _strange_names(hosts, schema).items():
        yield Problem(name, "the collection has no such variable", did_you_mean(name, schema.names), holders)


def _strange_names(hosts: Iterable[InventoryHost], schema: Schema) -> dict[str, tuple[str, ...]]:
    holders = defaultdict(list)
    for host in hosts:
        for name in host.variables:
            if name.lower().startswith(PREFIX) and name not in schema.names:
                holders[name].append(host.name)
    return {name: tuple(names) for name, names in holders.items()}


def _misspelt_variables(hosts: Iterable[InventoryHost], schema: Schema) -> Iterator[Problem]:
    for name, holders in _strange_names(hosts, schema).items():
        if name in REMOVED_VARIABLES:
            yield Problem(name, "there is no such variable any more", REMOVED_VARIABLES[name], holders)
        elif match := nearest(name, schema.names, SURELY_A_TYPO):
            yield Problem(name, "there is no such variable", f"Did you mean {match}? If not, rename it.", holders)


def _read(host: InventoryHost, names: Iterable[str], problems: list[Problem]) -> dict[str, Any]:
    values = {}
    for name in sorted(names):
        if name in host.variables:
            with collecting(problems, host.name):
                values[name] = host.variables[name]
    return values


def _load_node(
    host: InventoryHost, schema: Schema, resolve: Callable[[str], str], problems: list[Problem]
) -> Node | None:
    if len(host.roles) != 1:
        cause = "a host must be in exactly one of talos_controlplane and talos_worker"
        problems.append(Problem("groups", cause, hosts=(host.name,)))
        return None
    values = _read(host, {*variable_names(schema.node), "ansible_host"}, problems)
    address = str(values.get("ansible_host") or host.name).strip().lower()
    if not parse_ip(address) and (
        not HOSTNAME.fullmatch(address.replace("_", "-")) or address.rpartition(".")[2].isdigit()
    ):
        cause = f"{address!r} is neither an IP address nor a DNS name"
        problems.append(Problem("ansible_host", cause, "Write it without a port or prefix length.", (host.name,)))
    with collecting(problems, host.name):
        settings = parse_variables(schema.node, values)
        return Node(host.name, host.roles[0], str(parse_ip(address) or resolve(address)), host.groups, settings)
    return None


def _load_settings(hosts: Sequence[InventoryHost], schema: Schema, problems: list[Problem]) -> ClusterSettings | None:
    """The control planes' values count, so that a module can do without the other workers' variables."""
    values: dict[str, Any] = {}
    source: dict[str, str] = {}
    for host in hosts:
        names = variable_names(schema.cluster) - (READ_ONCE & set(values))
        for name, value in _read(host, names, problems).items():
            if name not in values and ("controlplane" in host.roles or not host.cluster_name):
                values[name], source[name] = value, host.name
            elif value != values.get(name):
                cause = f"it differs from its value on {source.get(name, 'the control planes')}"
                problems.append(Problem(name, cause, "Set it once, for the whole cluster.", (host.name,)))
    with collecting(problems, *(host.name for host in hosts)):
        return parse_variables(schema.cluster, values)
    return None
