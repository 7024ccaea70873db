"""Where a task's own options or variables describe the cluster differently from the inventory."""

from collections.abc import Collection, Iterable, Iterator

from .._base.errors import Problem, Refusal
from .._inventory.cluster import Node
from .._inventory.hosts import InventoryHost
from .._inventory.settings import parse_variables, variable_names
from .._inventory.variables.fields import PREFIX, Variables
from .context import Context

CNI = ("talos_cilium_version", "talos_cilium_values", "talos_cilium_tunnel")
DISK = ("talos_storage_tags", "talos_storage_node_tags", "talos_storage_reserved")
IMAGE = ("talos_version", "talos_schematic", "talos_extensions", "talos_installer_image")
CONFIG = (
    *IMAGE,
    "talos_patches",
    "talos_hostname",
    "talos_node_labels",
    "talos_node_taints",
    "talos_install_disk",
    "talos_endpoint",
    "talos_schedule_on_controlplanes",
    "talos_kubelet_serving_certs",
    "talos_storage_preset",
    "talos_storage_disk_selector",
)
# Where the inventory leaves one of these unset, it accepts whatever runs.
FOLLOW_THE_CLUSTER = ("talos_cilium_version", "talos_schematic")


def overridden(context: Context, nodes: Iterable[Node], names: Collection[str]) -> dict[str, bool]:
    """Return the variables to which the task gives another value, each with whether the inventory sets it."""
    hosts, cluster = {host.name: host for host in context.hosts}, context.session.cluster
    found = dict(_differing(hosts[cluster.controlplanes[0].name], cluster.settings, names))
    for node in nodes:
        for name, is_set in _differing(hosts[node.name], node.settings, names):
            found[name] = is_set or found.get(name, False)
    return found


def report_drift(context: Context, nodes: Iterable[Node], names: Collection[str]) -> list[str]:
    """Warn of each variable that a run from the inventory alone would set back, and return their names."""
    drifted = []
    for name, is_set in overridden(context, nodes, names).items():
        if not is_set and name in FOLLOW_THE_CLUSTER:
            continue
        cause = "the task replaces the inventory's whole value" if is_set else "only the task sets it"
        remedy = "Put the task's value in the inventory, or the playbooks will take the change back or refuse to run."
        context.session.warn(Problem(name, cause, remedy))
        drifted.append(name)
    return sorted(drifted)


def _differing(host: InventoryHost, settings: Variables, names: Collection[str]) -> Iterator[tuple[str, bool]]:
    """Compare parsed values, since `50Gi` and `50GiB` are the same size."""
    model = type(settings)
    for name in sorted(host.set_by_task & variable_names(model) & set(names)):
        values = {each: host.variables[each] for each in variable_names(model) if each in host.variables}
        try:
            stated = host.without_task().get(name)
            inventory = parse_variables(model, {**values, name: stated})
        except Refusal:
            # The inventory alone lacks a required value, or has one that only works in this play.
            yield name, name in host.without_task()
            continue
        field = name.removeprefix(PREFIX)
        if getattr(inventory, field) != getattr(settings, field):
            yield name, stated not in (None, "", [], {})
