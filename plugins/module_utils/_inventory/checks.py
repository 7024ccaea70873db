"""Problems that no single variable shows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from urllib.parse import urlsplit

from .._base.errors import Problem, did_you_mean
from .._base.versions import pairing_problems
from .._talos.machine_config import Role
from .cluster import Cluster, Node
from .settings import Schema
from .variables.node import HOSTNAME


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
    addresses = (
        (address, node.name)
        for node in nodes
        for address in dict.fromkeys([node.address, node.settings.maintenance_address])
    )
    for address, hosts in _shared(addresses):
        yield Problem("ansible_host", f"several hosts have the address {address}", "Give each its own.", hosts)
    for endpoint, names in _shared((urlsplit(each.settings.endpoint).netloc, each.name) for each in clusters):
        yield Problem("talos_endpoint", f"clusters {', '.join(names)} share {endpoint}", "Give each its own.")
    for folder, names in _shared((str(each.folder.root.resolve()), each.name) for each in clusters):
        yield Problem("talos_cluster_dir", f"clusters {', '.join(names)} share {folder}", "Give each its own.")


def _shared(claims: Iterable[tuple[str | None, str]]) -> Iterator[tuple[str, tuple[str, ...]]]:
    owners = defaultdict(list)
    for value, owner in claims:
        owners[value].append(owner)
    return ((value, tuple(names)) for value, names in owners.items() if value and len(names) > 1)
