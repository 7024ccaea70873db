"""A new node gets the inventory's Talos at once, although the cluster may still be several upgrades behind it."""

from collections.abc import Iterator, Mapping

from ..._base.compatibility.etcd import REQUIRED
from ..._base.errors import Problem, certain
from ..._base.version_steps import pairing_problems
from ..._config.etcd_version import etcd_version
from ..._inventory.cluster import Node
from ..._talos.machine_config import MachineConfig
from ..state import ClusterState, controlplane_configs


def joining_version_problems(state: ClusterState, configs: Mapping[Node, MachineConfig]) -> Iterator[Problem]:
    for node, config in configs.items():
        for cause in (*_kubernetes_causes(node, config), *_etcd_causes(state, node, config)):
            yield Problem("talos_version", cause, _remedy(state), (node.name,))


def _kubernetes_causes(node: Node, config: MachineConfig) -> Iterator[str]:
    for kubernetes in sorted(set(config.kubernetes_versions.values())):
        for problem in pairing_problems(node.settings.version, kubernetes):
            yield f"{problem.cause}, which the cluster still runs"


def _etcd_causes(state: ClusterState, node: Node, config: MachineConfig) -> Iterator[str]:
    new = etcd_version(config, node.settings.version) if node.is_controlplane else None
    peers = (state.machines[each] for each in state.controlplane_members if each != node)
    members = [etcd for peer in peers if (etcd := etcd_version(certain(peer.config), peer.version))]
    # Once a member runs the new version, others may follow.
    if not new or not members or new.series not in REQUIRED or max(members).series >= new.series:
        return
    if min(members) < (needed := REQUIRED[new.series][0]):
        yield (
            f"the node would run etcd {new.series}, which needs {needed} or later on every member, "
            f"and the cluster still has {min(members)}"
        )


def _remedy(state: ClusterState) -> str:
    talos = max(state.machines[node].version for node in state.controlplane_members)
    kubernetes = max(max(config.kubernetes_versions.values()) for config in controlplane_configs(state.machines))
    running = f"-e talos_version={talos} -e talos_kubernetes_version={kubernetes}"
    return f"Upgrade the cluster first, or install the node in the versions that run, with {running}."
