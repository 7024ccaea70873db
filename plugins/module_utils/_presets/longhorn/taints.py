"""Storage nodes on which Longhorn will never start."""

from collections.abc import Iterator, Sequence

from ..._base.errors import Problem
from ..._base.workloads import untolerated_taints
from ..._base.yaml_text import dig
from ..._clients.kubernetes import DAEMON_SET, NODE, POD
from ..._cluster.record.format import Record
from ..._cluster.session import Session
from ..._inventory.cluster import Node
from .preset import PRESET

MANAGER = "metadata.name=longhorn-manager"


def taint_problems(session: Session, record: Record, nodes: Sequence[Node]) -> Iterator[Problem]:
    entries = {node: record.node(node.name) for node in nodes if node.settings.storage_preset == PRESET}
    names = {entry.node_name: node for node, entry in entries.items() if entry and entry.state == "in-service"}
    for manager in session.kubernetes.find(DAEMON_SET, fields=MANAGER) if names else ():
        tolerations = dig(manager, "spec", "template", "spec", "tolerations", default=[])
        pods = session.kubernetes.find(POD, manager["metadata"]["namespace"], labels="app=longhorn-manager")
        # A pod that was there before the taint stays.
        served = {dig(pod, "spec", "nodeName") for pod in pods}
        for registered in session.kubernetes.find(NODE):
            name = registered["metadata"]["name"]
            if name in names and name not in served and (taints := untolerated_taints(registered, tolerations)):
                cause = f"it does not tolerate the node's taint {', '.join(taints)}, so it will never use its disk"
                remedy = "Add the toleration to Longhorn's global.tolerations and its setting taintToleration."
                yield Problem("Longhorn", cause, remedy, (names[name].name,))
