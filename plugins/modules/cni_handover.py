# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: cni_handover
short_description: Hand Cilium over from Talos to Argo CD, without a restart
description:
  - Renders the Application as Argo CD will, and refuses with the difference if a pod would be replaced. Then it
    creates the Application, unless you have your own, and waits until that is Synced and Healthy for this very spec.
  - It then takes the inline manifest off every control plane, without a reboot, and Cilium's objects out of Talos's
    bootstrap inventory, so that a Kubernetes upgrade neither reverts nor deletes them.
  - The cluster record has the phase, so an interrupted hand-over goes on where it stopped.
  - For the preset V(custom) it only creates the Application.
  - Run it on one host of each cluster.
extends_documentation_fragment: [bronze.talos._common, bronze.talos._common.nodes]
requirements:
  - helm
"""

EXAMPLES = r"""
- name: Hand Cilium over to the Argo CD that the cluster has
  bronze.talos.cni_handover:
  run_once: true
  register: handover
"""

RETURN = r"""
phase:
  description: Where the hand-over stands now.
  type: str
  choices: [pending, started, adopted, done]
  returned: success
deferred:
  description: Why the work was left for a later run. Each reason is also shown as a warning.
  type: list
  elements: str
  returned: success
"""

from ..module_utils._cluster.context import Context, Params, Result, Scope
from ..module_utils._jobs.site.network.handover import hand_over
from ..module_utils._jobs.site.network.state import read_state

SCOPE: Scope = "cluster"
ARGUMENT_SPEC = {"nodes": {"type": "list", "elements": "str"}}


def run(params: Params, context: Context) -> Result:
    session = context.session
    state = read_state(session)
    outcome = hand_over(session, state, context.targets(session, params["nodes"]))
    record = (session.records.read() if outcome.changed else None) or state.record
    return {**outcome.report(session, f"the hand-over to {session.gitops.name}"), "phase": record.handover}
