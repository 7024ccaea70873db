# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_ready
short_description: Wait until a cluster's nodes are Ready
description:
  - Waits for each node that the cluster record has in service, and fails for one that never joined.
  - With C(talos_cni=unmanaged) it waits only until they have registered, since their network is not ours to bring up.
  - Run it on one host of each cluster. It changes nothing, and does not wait in check mode.
extends_documentation_fragment: [bronze.talos._common, bronze.talos._common.nodes, bronze.talos._common.internal]
options:
  restarted:
    description: Those of the hosts that may just have booted. Only a status from the present boot counts for them.
    type: list
    elements: str
    default: []
"""

EXAMPLES = r"""
- name: Wait for the nodes
  bronze.talos.talos_ready:
  run_once: true
"""

RETURN = r"""
nodes:
  description: The Kubernetes names of the nodes that were waited for.
  type: list
  elements: str
  returned: success
"""

from ..module_utils._base.errors import refuse_if_any
from ..module_utils._cluster.configure.first_build import missing_node_problems
from ..module_utils._cluster.context import Context, Params, Result, Scope
from ..module_utils._cluster.readiness import node_blockers, serving_node_names
from ..module_utils._cluster.stale_status import StalePods, stale_node_blockers

SCOPE: Scope = "cluster"
ARGUMENT_SPEC = {
    "nodes": {"type": "list", "elements": "str"},
    "restarted": {"type": "list", "elements": "str", "default": []},
}


def run(params: Params, context: Context) -> Result:
    session = context.session
    nodes = context.targets(session, params["nodes"])
    names = serving_node_names(session.records, nodes)
    if not session.check_mode:
        refuse_if_any(missing_node_problems(session.records, nodes))
        need_ready = session.network.comes_with_the_cluster
        left = "They have their configs. See status.yml."
        record = session.records.read()
        entries = {node: record.node(node.name) for node in nodes if record and node.name in params["restarted"]}
        restarted = {node: entry.node_name for node, entry in entries.items() if entry and entry.node_name in names}
        if restarted:
            stale_pods = StalePods(session, restarted)
            session.wait("the kubelets", lambda: stale_node_blockers(session, restarted), left=left)
            session.wait("the pods' statuses", stale_pods.blockers, left=left)
        session.wait("the nodes", lambda: node_blockers(session.kubernetes, names, need_ready=need_ready), left=left)
    return {"nodes": names}
