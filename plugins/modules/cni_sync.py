# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: cni_sync
short_description: Keep live Cilium in step with the inventory
description:
  - Talos creates the objects of its inline manifest and never updates them. So until Argo CD has taken Cilium over,
    this module updates them, deletes those that the values no longer render, and waits for the roll-out.
  - After that it changes the Application. One that your Git owns is never edited. The module then writes
    C(gitops/cilium.yaml) and tells you to commit it.
  - It refuses a downgrade, a skipped minor version, and an inventory that contradicts the cluster record. It leaves
    a change of the kube-proxy mode to M(bronze.talos.kube_proxy_switch), and does nothing for other CNIs.
  - Run it on one host of each cluster.
extends_documentation_fragment: bronze.talos._common
attributes: {diff_mode: {support: full}}
requirements:
  - helm
"""

EXAMPLES = r"""
- name: Roll out a change of talos_cilium_values
  bronze.talos.cni_sync:
  run_once: true
"""

RETURN = r"""
differences:
  description: What differed from the inventory, one value a line, with secrets redacted.
  type: list
  elements: str
  returned: success
deferred:
  description: Why the work was left for a later run. Each reason is also shown as a warning.
  type: list
  elements: str
  returned: success
"""

from dataclasses import replace

from ..module_utils._cluster.context import Context, Params, Result, Scope
from ..module_utils._jobs.site.network.own_objects import apply_definitions
from ..module_utils._jobs.site.network.state import Outcome, read_state
from ..module_utils._jobs.site.network.sync import keep_in_step
from ..module_utils._jobs.site.network.takeover import take_over

SCOPE: Scope = "cluster"


def run(params: Params, context: Context) -> Result:
    session = context.session
    state = read_state(session)
    if is_taken_over := take_over(session, state):
        state = read_state(session)
    # First, since the chart renders more for some kinds, and the operator looks for them only as it starts.
    defined = apply_definitions(session).changed
    outcome = keep_in_step(session, state) if session.network.agent else Outcome()
    outcome = replace(outcome, changed=outcome.changed or defined or is_taken_over)
    session.remember_charts()
    result = {
        **outcome.report(session, f"the change of {session.network.name}"),
        "differences": list(outcome.differences),
    }
    return {**result, "diff": {"prepared": "\n".join(outcome.differences)}} if context.shows_diff else result
