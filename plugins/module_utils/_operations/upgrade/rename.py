"""Renaming a Node. The old Node is emptied, drained and deleted, like that of a removed machine."""

from collections.abc import Iterator

from ..._base.commands import command
from ..._base.errors import Problem
from ..._clients.kubernetes import NODE
from ..._cluster.configure.plan import NodePlan
from ..._cluster.disruption import guards
from ..._cluster.machines.local_data import read_workloads
from ..._cluster.machines.losses import Contents, Loss, losses
from ..._cluster.machines.wipe import Wipe
from ..._cluster.record.identity import record_identities
from ..._cluster.record.maintenance import read_maintenance, update_maintenance
from ..._cluster.record.service import node_name
from ..._cluster.session import Session
from ..._contracts.guard import Disruption
from ..._inventory.cluster import Node
from ..._talos.machine import Machine

REMAKE = "It has to be made anew for the new name afterwards."


def rename_problems(session: Session, plan: NodePlan) -> Iterator[Problem]:
    old, new = plan.node_names
    if new and session.kubernetes.get(NODE, new):
        remedy = "Two machines would share it. Rename or remove that one first, in a run of its own."
        yield Problem("talos_hostname", f"the cluster has a Node {new} already", remedy)
    if not old:
        return
    for loss in _losses(session, old):
        if session.cluster.allows("local_data"):
            session.warn(Problem(loss.subject, loss.cause, REMAKE, (plan.node.name,)))
        else:
            yield Problem(loss.subject, loss.cause, f"{REMAKE} To accept that, add -e talos_allow=local_data.")


def _losses(session: Session, old_name: str) -> list[Loss]:
    workloads, storages = read_workloads(session.kubernetes), session.presets.storages.values()
    return losses(Wipe(()), Contents(old_name), workloads, storages, renames=True)


def retire_old_name(session: Session, node: Node, machine: Machine) -> bool:
    """Delete the old Node of a renamed machine. The record changes last, so that a rerun still knows the old name."""
    maintenance = read_maintenance(session.records, node)
    if maintenance is None or not maintenance.renames:
        return False
    old = node_name(session.records, node)
    if machine.node_name in (None, old):
        return False
    guards.require_no_losses(session, Disruption({node: old}, maintenance.purpose, [node]))
    if lost := _losses(session, old):
        session.say(f"{node.name}: left without a Node: {'; '.join(loss.subject for loss in lost)}.")
    guards.delete_node(session, old)
    record_identities(session, {node: machine})
    update_maintenance(session.records, node, renames=False)
    if (storage := session.presets.storage(node.settings)) and storage.registers_disks:
        cause = f"it is {machine.node_name} now, and its disk is not registered under that name"
        session.warn(Problem(f"Node {old}", cause, f"Run {command('site')}.", (node.name,)))
    return True
