# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_clusters
short_description: List the clusters in the play
description:
  - Validates the inventory without asking any node, and picks one host of the play to stand for each cluster.
  - Run it once for the play.
extends_documentation_fragment: [bronze.talos._common, bronze.talos._common.internal]
options:
  require_nodes:
    description: Fail unless C(talos_nodes) names hosts of the play.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Find the clusters
  bronze.talos.talos_clusters:
  run_once: true
  register: found

- name: Create each one's bundle
  bronze.talos.talos_secrets:
    host: "{{ item }}"
  loop: "{{ found.leads }}"
  run_once: true
"""

RETURN = r"""
leads:
  description: One host of the play for each cluster.
  type: list
  elements: str
  returned: success
targets:
  description: The Talos nodes of the play, narrowed to C(talos_nodes) when that is set.
  type: list
  elements: str
  returned: success
"""

from ..module_utils._cluster.context import Context, Params, Result, Scope
from ..module_utils._jobs.site.survey import delegate_of, warn_of_unknown_variables

SCOPE: Scope = "play"
ARGUMENT_SPEC = {"require_nodes": {"type": "bool", "default": False}}


def run(params: Params, context: Context) -> Result:
    warn_of_unknown_variables(context)
    targets = (
        context.named_targets()
        if params["require_nodes"]
        else {each: context.targets(each) for each in context.sessions}
    )
    return {
        "leads": [delegate_of(session, nodes).name for session, nodes in targets.items() if nodes],
        "targets": [node.name for nodes in targets.values() for node in nodes],
    }
