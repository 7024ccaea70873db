# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: node_metadata
short_description: Give workers the labels and taints that they may not give themselves
description:
  - Sets C(talos_node_taints), and those of C(talos_node_labels) that Kubernetes keeps from a kubelet, through the API.
    A control plane has both in its config.
  - It removes only what it has set. A new C(NoExecute) taint that would end pods needs C(downtime) in C(talos_allow).
  - Run it on one host of each cluster.
extends_documentation_fragment: [bronze.talos._common, bronze.talos._common.nodes]
"""

EXAMPLES = r"""
- name: Label and taint the workers
  bronze.talos.node_metadata:
  run_once: true
"""

RETURN = r"""
changes:
  description: For each host whose Node changed, how.
  type: dict
  returned: success
  sample: {w1: [gets the label node-role.kubernetes.io/storage]}
changed_hosts:
  description: The hosts whose Node changed.
  type: list
  elements: str
  returned: success
"""

from ..module_utils._cluster.context import Context, Params, Result, Scope
from ..module_utils._jobs.site.node_metadata import align_metadata

SCOPE: Scope = "cluster"


def run(params: Params, context: Context) -> Result:
    changed = align_metadata(context.session, context.targets(context.session, params["nodes"]))
    changes = {each.node.name: each.changes for each in changed}
    return {"changed": bool(changes), "changes": changes, "changed_hosts": list(changes)}
