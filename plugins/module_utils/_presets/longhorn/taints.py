"""Storage nodes on which Longhorn will never start."""

from collections.abc import Iterator, Mapping

from ..._base.errors import Problem
from ..._base.workloads import untolerated_taints
from ..._base.yaml_text import dig
from ..._clients.kubernetes import DAEMON_SET, NODE, POD, Kubernetes
from ..._inventory.cluster import Node

MANAGER = "metadata.name=longhorn-manager"


def taint_problems(kubernetes: Kubernetes, names: Mapping[str, Node]) -> Iterator[Problem]:
    for manager in kubernetes.find(DAEMON_SET, fields=MANAGER) if names else ():
        tolerations = dig(manager, "spec", "template", "spec", "tolerations", default=[])
        pods = kubernetes.find(POD, manager["metadata"]["namespace"], labels="app=longhorn-manager")
        # A pod that was there before the taint stays.
        served = {dig(pod, "spec", "nodeName") for pod in pods}
        for registered in kubernetes.find(NODE):
            name = registered["metadata"]["name"]
            if name in names and name not in served and (taints := untolerated_taints(registered, tolerations)):
                cause = f"it does not tolerate the node's taint {', '.join(taints)}, so it will never use its disk"
                remedy = "Add the toleration to Longhorn's global.tolerations and its setting taintToleration."
                yield Problem("Longhorn", cause, remedy, (names[name].name,))
