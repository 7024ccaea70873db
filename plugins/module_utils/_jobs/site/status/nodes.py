"""The table of a cluster's nodes."""

from typing import Any

from ...._base.workloads import is_ready
from ...._base.yaml_text import dig
from ...._cluster.diagnosis.cluster.operations import armed_image
from ...._cluster.diagnosis.readings import NodeReading, Readings
from ...._talos.etcd import Etcd

HEADINGS = {key: key.upper() for key in "host role stage talos schematic kubernetes ready etcd api service".split()}


def node_row(reading: NodeReading, readings: Readings) -> dict[str, Any]:
    """Return the node's row, with None for what could not be read."""
    node, machine, entry, registered = reading.node, reading.machine, reading.entry, reading.registered
    api = None
    if node.is_controlplane and reading.is_member:
        api = "down" if reading.api_blocker else "ready"
    return {
        "host": node.name,
        "role": node.role,
        "address": reading.probe.address,
        "stage": machine.stage if machine else reading.stage or reading.probe.access.value,
        "talos": str(machine.version) if machine else None,
        "schematic": machine.booted.schematic_id if machine else None,
        "kubernetes": dig(registered, "status", "nodeInfo", "kubeletVersion"),
        "ready": is_ready(registered) if registered else None,
        "etcd": _etcd_role(readings.etcd, reading) if readings.etcd and node.is_controlplane else None,
        "api": api,
        "service": entry.state if entry else None,
        "armed": str(armed) if (armed := armed_image(reading)) else None,
    }


def _etcd_role(etcd: Etcd, reading: NodeReading) -> str:
    member = etcd.member(reading.node_name, reading.node.address)
    if member is None:
        return "absent"
    if member.learner:
        return "learner"
    if etcd.problem_with(member):
        return "unhealthy"
    return "leader" if member == etcd.leader else "follower"
