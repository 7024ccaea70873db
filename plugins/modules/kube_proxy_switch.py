# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: kube_proxy_switch
short_description: Switch a running cluster between kube-proxy and Cilium's replacement
description:
  - Moves the cluster to the mode in C(talos_kube_proxy), and only if C(talos_confirm_kube_proxy) names that mode.
  - The new side comes up and is verified on every node before the old side goes down, so a failure leaves the old
    side serving. Cilium's agents restart. No node reboots.
  - It finishes an interrupted switch, or takes it back if the inventory has the old mode again.
  - Run it on one host of each cluster.
extends_documentation_fragment: [bronze.talos._common, bronze.talos._common.nodes]
requirements:
  - helm
"""

EXAMPLES = r"""
- name: Let Cilium replace kube-proxy
  bronze.talos.kube_proxy_switch:
  run_once: true
  vars:
    talos_confirm_kube_proxy: replaced
"""

RETURN = r"""
deferred:
  description: Why the work was left for a later run. Each reason is also shown as a warning.
  type: list
  elements: str
  returned: success
"""

from ..module_utils._cluster.context import Context, Params, Result, Scope
from ..module_utils._jobs.site.network.kube_proxy import switch
from ..module_utils._jobs.site.network.state import read_state

SCOPE: Scope = "cluster"
ARGUMENT_SPEC = {"nodes": {"type": "list", "elements": "str"}}


def run(params: Params, context: Context) -> Result:
    session = context.session
    outcome = switch(session, read_state(session), context.targets(session, params["nodes"]))
    return outcome.report(session, "the rest of the kube-proxy switch")
