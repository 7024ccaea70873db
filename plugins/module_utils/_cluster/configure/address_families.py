"""Comparing a new machine's addresses with the families of the cluster's subnets."""

from collections.abc import Iterator

from ..._base.errors import Problem
from ..._config.node_ips import SecondFamily, problems_on_machine, valid_subnets
from ..._inventory.cluster import Node
from ..._talos.links import runs_default_dhcp
from ..._talos.machine_config import MachineConfig
from ..machines.hardware import global_addresses
from ..session import Session
from ..state import ClusterState, Phase


def family_problems(session: Session, state: ClusterState, node: Node, config: MachineConfig) -> Iterator[Problem]:
    # Usually the inventory's address settles it, and the machine need not be asked.
    if not valid_subnets(config) and not any(problems_on_machine(node, config, ())):
        return
    probe = state.machines[node].probe
    kept = {each["address"] for each in global_addresses(session.talos, probe)}
    if not runs_default_dhcp(config):
        specs = session.talos.get(probe, "addressspecs", namespace="network-config")
        kept -= {each.spec["address"] for each in specs if each.id.startswith("dhcp4/")}
    for problem in problems_on_machine(node, config, kept):
        # A cluster that runs has its subnets for good, and may never have used its second family.
        if isinstance(problem, SecondFamily) and state.phase is not Phase.NEW:
            session.warn(Problem(problem.subject, problem.cause, "Give it one in a patch.", (node.name,)))
        else:
            yield problem
