# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_soak
short_description: Watch a cluster before the next one begins
description:
  - It waits until the host's cluster is healthy, watches it for C(talos_soak), and fails if it does not stay healthy.
  - Every gate of C(talos_gates) has to be open at the beginning and at the end.
  - A soak that has passed is stored in the cluster record, and counts until a node, a config or a chart changes.
  - If the cluster has work left or is paused, the later clusters are left for a later run, and the task succeeds.
  - Run it once after each cluster's work, without the cluster lock. It never reports a change.
extends_documentation_fragment: [bronze.talos._common, bronze.talos._common.internal]
options:
  later:
    description:
      - The names of the clusters that follow in this run. Their hosts must be in the play.
      - Without any, there is a soak only with C(talos_soak_last).
    type: list
    elements: str
    default: []
  watch:
    description:
      - The hosts whose health counts, besides the control planes. By default, those of the play.
      - Hosts of other clusters are ignored.
    type: list
    elements: str
  always_check:
    description: Whether the cluster has to be healthy even if C(talos_soak) is 0.
    type: bool
    default: true
"""

EXAMPLES = r"""
- name: Watch staging before production begins
  bronze.talos.talos_soak:
    host: staging-cp1
    later: [production]
  run_once: true
  register: soak
"""

RETURN = r"""
may_go_on:
  description: Whether the next cluster may begin.
  type: bool
  returned: success
"""

from ..module_utils._cluster.context import Context, Params, Result, Scope
from ..module_utils._cluster.fleet.soak import Soak
from ..module_utils._cluster.fleet.workflow import leave_to_next_run
from ..module_utils._cluster.left_over import left_over

SCOPE: Scope = "play"


def run(params: Params, context: Context) -> Result:
    session, later = context.session, params["later"]
    may_go_on = not left_over(session)
    if may_go_on and (later or session.settings.soak_last):
        hosts = set(params["watch"] or context.play_hosts)
        nodes = [node for node in session.cluster.nodes if node.name in hosts]
        may_go_on = Soak(session, nodes, later).run(always_check=params["always_check"])
    if not may_go_on:
        leave_to_next_run([each for each in context.sessions if each.cluster.name in later])
    return {"may_go_on": may_go_on}
