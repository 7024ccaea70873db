"""From an Ansible inventory's hosts to clusters, with every problem reported at once."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from .._base.errors import Problem, Refusal, collecting, did_you_mean, nearest, refuse_if_any
from .._base.limits import MOST_HOSTS, check_host_count
from .._base.version_steps import pairing_problems
from .._talos.machine_config import Role
from .cluster import Cluster, Node, canonical, parse_ip, url_host
from .settings import ClusterSettings, Schema, parse_variables, variable_names
from .variables.fields import PREFIX
from .variables.node import HOSTNAME
from .variables.run_hooks import GIVEN_TO_HOOKS

ROLE_GROUPS: dict[str, Role] = {"talos_controlplane": "controlplane", "talos_worker": "worker"}
# Often a lookup that decrypts, so one host's value stands for the cluster's.
READ_ONCE = frozenset(
    {"talos_secrets", "talos_linkerd_trust_anchor", "talos_talosconfig", "talos_kubeconfig", "talos_backup_identity"}
)
SURELY_A_TYPO = 0.9
# `remove` adds the nodes that the inventory lacks as hosts with this variable. They do not count towards the limit.
ADDED_FOR_REMOVAL = "_talos_added_for_removal"
# With their remedies. Ignoring one of these would change what a run does to the cluster.
REMOVED_VARIABLES = {"talos_argocd_enabled": "Use talos_gitops instead: none for false, and argocd for true."}


@dataclass(frozen=True)
class InventoryHost:
    name: str
    groups: tuple[str, ...]
    # Reading a value evaluates it, and raises a Refusal if it cannot be.
    variables: Mapping[str, Any]
    # The variables that the task's own options or `vars` set, and the host's variables as a bare playbook has them.
    set_by_task: frozenset[str] = frozenset()
    without_task: Callable[[], Mapping[str, Any]] = dict
    # What only Ansible can tell is wrong with the host's variables.
    problems: tuple[Problem, ...] = ()

    @property
    def roles(self) -> list[Role]:
        return [role for group, role in ROLE_GROUPS.items() if group in self.groups]

    @property
    def cluster_name(self) -> str:
        return _cluster_name(self.variables)


def _cluster_name(variables: Mapping[str, Any]) -> str:
    return str(variables.get("talos_cluster_name") or "").strip()


def cluster_name_of(host: InventoryHost) -> str:
    return cluster_name_in(host.variables)


def cluster_name_in(variables: Mapping[str, Any]) -> str:
    """Return the empty name if the host has none, or if it cannot be evaluated. `load_clusters` reports both."""
    with suppress(Refusal):
        return _cluster_name(variables)
    return ""


def hosts_by_cluster(hosts: Sequence[InventoryHost]) -> dict[str, list[InventoryHost]]:
    """Sort the hosts for a `load_clusters` of each cluster. With one cluster, a misnamed worker can only be its own."""
    with_controlplane = {cluster_name_of(host) for host in hosts if "controlplane" in host.roles}
    if len(with_controlplane) == 1:
        return {with_controlplane.pop(): list(hosts)}
    members = defaultdict(list)
    for host in hosts:
        members[cluster_name_of(host)].append(host)
    return dict(members)


def load_clusters(
    hosts: Sequence[InventoryHost],
    schema: Schema,
    *,
    with_all_workers: bool = True,
    needs_folder: bool = True,
) -> list[Cluster]:
    if len(hosts) > MOST_HOSTS:
        for name, cluster_hosts in hosts_by_cluster(hosts).items():
            check_host_count(name, sum(ADDED_FOR_REMOVAL not in host.variables for host in cluster_hosts))
    problems = [*(problem for host in hosts for problem in host.problems), *_misspelt_variables(hosts, schema)]
    members: dict[str, list[InventoryHost]] = defaultdict(list)
    for host in hosts:
        with collecting(problems, host.name):
            members[host.cluster_name].append(host)
    clusters: list[Cluster] = []
    nodes: list[Node] = []
    for name, cluster_hosts in members.items():
        ordered = sorted(cluster_hosts, key=lambda host: "controlplane" not in host.roles)
        own_nodes = [node for host in ordered if (node := _load_node(host, schema, problems))]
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
    """Warn of unknown names that start with `talos_`. They may be the user's own, so they are not refused."""
    for name, holders in _strange_names(hosts, schema).items():
        if name not in REMOVED_VARIABLES and not nearest(name, schema.names, SURELY_A_TYPO):
            yield Problem(name, "the collection has no such variable", did_you_mean(name, schema.names), holders)


def _strange_names(hosts: Iterable[InventoryHost], schema: Schema) -> dict[str, tuple[str, ...]]:
    holders = defaultdict(list)
    for host in hosts:
        for name in host.variables:
            if name.lower().startswith(PREFIX) and name not in schema.names and name not in GIVEN_TO_HOOKS:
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


def _load_node(host: InventoryHost, schema: Schema, problems: list[Problem]) -> Node | None:
    if len(host.roles) != 1:
        cause = "a host must be in exactly one of talos_controlplane and talos_worker"
        problems.append(Problem("groups", cause, hosts=(host.name,)))
        return None
    values = _read(host, {*variable_names(schema.node), "ansible_host"}, problems)
    address = str(values.get("ansible_host") or host.name).strip().lower()
    is_dns_name = HOSTNAME.fullmatch(address.replace("_", "-")) and not address.rpartition(".")[2].isdigit()
    if not parse_ip(address) and not is_dns_name:
        cause = f"{address!r} is neither an IP address nor a DNS name"
        remedy = "Write it without a port or prefix length, and an IPv6 address in quotes and without brackets."
        problems.append(Problem("ansible_host", cause, remedy, (host.name,)))
    with collecting(problems, host.name):
        settings = parse_variables(schema.node, values)
        if first := settings.maintenance_address:
            settings = settings.model_copy(update={"maintenance_address": canonical(first)})
        return Node(host.name, host.roles[0], str(parse_ip(address) or address), host.groups, settings)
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


def cluster_problems(
    cluster: Cluster, schema: Schema, roles: Mapping[str, list[Role]], with_all_workers: bool, needs_folder: bool
) -> Iterator[Problem]:
    settings = cluster.settings
    controlplanes = [name for name, held in roles.items() if "controlplane" in held]
    if needs_folder and not cluster.folder.root.is_dir() and not settings.has_given_credentials:
        yield Problem("talos_cluster_dir", f"{cluster.folder.root} does not exist", "Create it, or name another.")
    if settings.bootstrap_host and settings.bootstrap_host not in controlplanes:
        cause = f"{settings.bootstrap_host} is not a control plane of cluster {cluster.name}"
        yield Problem("talos_bootstrap_host", cause, did_you_mean(settings.bootstrap_host, controlplanes))
    if with_all_workers and len(controlplanes) == len(roles) and settings.schedule_on_controlplanes is None:
        cause = f"cluster {cluster.name} has no workers, so it must be stated"
        yield Problem("talos_schedule_on_controlplanes", cause, "Set it to true to run workloads on them.")
    for node in cluster.nodes:
        yield from (problem.on(node.name) for problem in _node_problems(cluster, schema, node))
    # Talos names the Kubernetes Node after the part before the first dot.
    short_names = ((node.hostname.partition(".")[0], node.name) for node in cluster.nodes if node.hostname)
    for hostname, hosts in _shared(short_names):
        yield Problem("talos_hostname", f"several hosts would be named {hostname}", "Give each its own.", hosts)


def _node_problems(cluster: Cluster, schema: Schema, node: Node) -> Iterator[Problem]:
    settings, contract = node.settings, cluster.settings.config_contract
    if "/" in node.name or node.name in (".", ".."):
        cause = "it names the host's files, so it cannot be a path"
        yield Problem("the inventory name", cause, "Rename the host, as in w1.")
    yield from pairing_problems(settings.version, cluster.settings.kubernetes_version)
    if contract > settings.version.series:
        cause = f"contract {contract} is newer than Talos {settings.version}, which could not read such a config"
        yield Problem("talos_config_contract", cause, f"Use {settings.version.series} or older.")
    if node.hostname and not HOSTNAME.fullmatch(node.hostname):
        yield Problem("talos_hostname", "the inventory name is not a valid hostname", "Set talos_hostname.")
    if settings.storage_preset in schema.storage_presets_with_disk and not settings.storage_disk_selector:
        remedy = "Set it to a CEL expression, such as \"disk.transport == 'nvme' && !system_disk\"."
        yield Problem("talos_storage_disk_selector", "a storage preset needs it", remedy)
    if settings.installer_image and (settings.schematic or settings.extensions):
        cause = "with an image of your own, talos_schematic and talos_extensions would have no effect"
        yield Problem("talos_installer_image", cause, "Remove one or the other.")


def duplicate_problems(nodes: Sequence[Node], clusters: Sequence[Cluster]) -> Iterator[Problem]:
    # Sites behind different proxies may use the same private addresses.
    behind = {each.name: f" behind {each.settings.proxy}" if each.settings.proxy else "" for each in clusters}
    node_behind = {node: behind[each.name] for each in clusters for node in each.nodes}
    addresses = (
        (address + node_behind.get(node, ""), node.name)
        for node in nodes
        for address in dict.fromkeys([node.address, node.settings.maintenance_address])
        if address
    )
    for address, hosts in _shared(addresses):
        yield Problem("ansible_host", f"several hosts have the address {address}", "Give each its own.", hosts)
    endpoints = ((_authority(each.settings.endpoint) + behind[each.name], each.name) for each in clusters)
    for endpoint, names in _shared(endpoints):
        yield Problem("talos_endpoint", f"clusters {', '.join(names)} share {endpoint}", "Give each its own.")
    for folder, names in _shared(_folders(clusters)):
        yield Problem("talos_cluster_dir", f"clusters {', '.join(names)} share {folder}", "Give each its own.")


def _folders(clusters: Sequence[Cluster]) -> Iterator[tuple[str, str]]:
    """Yield each cluster's folder in one spelling, since on macOS `clusters/Prod` is `clusters/prod`."""
    spellings: dict[str, Path] = {}
    for cluster in clusters:
        folder = cluster.folder.root.resolve()
        first = spellings.setdefault(str(folder).lower(), folder)
        is_same = folder.is_dir() and first.is_dir() and folder.samefile(first)
        yield str(first if is_same else folder), cluster.name


def _authority(url: str) -> str:
    parts = urlsplit(url)
    return f"{url_host(canonical(parts.hostname or ''))}:{parts.port or 443}"


def _shared(claims: Iterable[tuple[str | None, str]]) -> Iterator[tuple[str, tuple[str, ...]]]:
    owners = defaultdict(list)
    for value, owner in claims:
        owners[value].append(owner)
    return ((value, tuple(names)) for value, names in owners.items() if value and len(names) > 1)
