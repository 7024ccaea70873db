"""The readings of a healthy cluster, for tests that spoil one part of them and ask the rules."""

from datetime import UTC, datetime
from types import SimpleNamespace

from ansible_collections.bronze.talos.plugins.module_utils._cluster.diagnosis.folding import fold
from ansible_collections.bronze.talos.plugins.module_utils._cluster.diagnosis.readings import (
    COMPONENTS,
    NodeReading,
    Readings,
)
from ansible_collections.bronze.talos.plugins.module_utils._cluster.diagnosis.rules.judge import judge
from ansible_collections.bronze.talos.plugins.module_utils._cluster.record.format import NodeEntry
from ansible_collections.bronze.talos.plugins.module_utils._inventory.cluster import Node
from ansible_collections.bronze.talos.plugins.module_utils._talos.etcd import Etcd, EtcdMember, EtcdStatus
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine import Access, Probe
from ansible_collections.bronze.talos.plugins.module_utils._talos.tables import Service

NOW = datetime(2027, 1, 2, 12, tzinfo=UTC)
NO_LEADER = "0000000000000000"


def ready(status="True", **fields):
    return {"conditions": [{"type": "Ready", "status": status, **fields}]}


def healthy_node(name, number):
    is_controlplane, address = name.startswith("cp"), f"192.0.2.{number}"
    node = Node(name, "controlplane" if is_controlplane else "worker", address, (), SimpleNamespace(hostname=None))
    reading = NodeReading(node, Probe(Access.MEMBER, address, "fingerprint"), logs_read_at=NOW)
    reading.resources["machinestatus"] = {"machine": {"stage": "running", "status": {"ready": True}}}
    reading.entry, reading.registered = NodeEntry(node_name=name), {"metadata": {"name": name}, "status": ready()}
    for service in ("cri", "kubelet", *(["etcd"] if is_controlplane else [])):
        reading.services[service] = Service(service, "Running", "OK", "3h0m0s", "Health check successful")
    if is_controlplane:
        reading.etcd_status, reading.has_etcd_data = EtcdStatus(f"a{number}", "a1", ""), True
        reading.resources["staticpodstatus"] = {f"kube-system/{each}-{name}": ready() for each in COMPONENTS}
    return reading


def healthy(hosts="cp1 cp2 cp3 w1 w2"):
    nodes = {name: healthy_node(name, number) for number, name in enumerate(hosts.split(), 1)}
    readings = Readings("prod", nodes, "https://192.0.2.100:6443", has_api=True)
    readings.registered = {name: each.registered for name, each in nodes.items()}
    members = {
        EtcdMember(each.etcd_status.member_id, each.host, (f"https://{each.node.address}:2380",), False): each
        for each in readings.controlplanes
    }
    readings.etcd = Etcd(tuple(members), {member.id: each.etcd_status for member, each in members.items()})
    return readings


def cut_off(readings, *hosts, access=Access.UNREACHABLE, fingerprint="", failure=None):
    """Nothing can be read of these machines."""
    for host in hosts:
        old = readings.nodes[host]
        probe = Probe(access, old.node.address, fingerprint, "it timed out")
        readings.nodes[host] = NodeReading(old.node, probe, failure, entry=old.entry, registered=old.registered)
        if old.node.is_controlplane:
            readings.nodes[host].api_blocker = "it does not answer (timed out)"


def lose_api(readings, blocker="it does not answer (Connection refused)"):
    readings.has_api, readings.registered, readings.endpoint_blocker = False, None, blocker
    for reading in readings.nodes.values():
        reading.entry = reading.registered = None
        reading.api_blocker = blocker if reading.node.is_controlplane else None


def lose_quorum(readings):
    lose_api(readings)
    readings.etcd = None
    for reading in readings.controlplanes:
        if reading.etcd_status:
            reading.etcd_status = EtcdStatus(reading.etcd_status.member_id, NO_LEADER, "etcdserver: no leader")


def findings_of(readings):
    return fold(judge(readings))


def causes_of(readings):
    return [(finding.code, " ".join(finding.hosts)) for finding in findings_of(readings)]
