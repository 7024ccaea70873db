# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_pause
short_description: Pause clusters, or lift their pause
description:
  - A run in progress on a paused cluster finishes the nodes that it has begun, and begins no other. Nor does any
    later run, until the pause is lifted.
  - The pause is kept in the cluster record. This module takes no Lease, and does not wait for the run to stop.
  - It needs only the Kubernetes API, with the secrets bundle or a C(talos_kubeconfig) that may update the record.
  - A cluster that fails does not keep the others from being paused. Run it once for the play.
extends_documentation_fragment: bronze.talos._common
options:
  paused:
    description: V(false) lifts the pause. Replaces C(talos_paused), which is true by default.
    type: bool
"""

EXAMPLES = r"""
- name: Stop the upgrade after the nodes that it has begun
  bronze.talos.talos_pause:
  run_once: true

- name: Let runs begin nodes again
  bronze.talos.talos_pause:
    paused: false
  run_once: true
"""

RETURN = r"""
clusters:
  description: The result for each cluster, by its name.
  type: dict
  returned: always
  contains:
    changed:
      description: Whether this task paused the cluster, or lifted its pause.
      type: bool
    pause:
      description: C(by) whom and C(since) when the cluster is paused, or null if it is not.
      type: dict
    finishing:
      description: The hosts in maintenance, which the run in progress finishes before it stops.
      type: list
      elements: str
errors:
  description: Why each of the other clusters failed, by its name.
  type: dict
  returned: always
"""

from ..module_utils._cluster.context import Context, Params, Result, Scope
from ..module_utils._cluster.each_cluster import each_session
from ..module_utils._cluster.metrics.runs import write_pause_metrics
from ..module_utils._cluster.session import Session
from ..module_utils._jobs.pause import set_pause

SCOPE: Scope = "play"
OPTION_VARIABLES = {"paused": "talos_paused"}


def run(params: Params, context: Context) -> Result:
    def change(session: Session) -> Result:
        result = set_pause(session, session.settings.paused)
        write_pause_metrics(context, session, session.settings.paused)
        return result

    outcomes = each_session(context, change)
    clusters = outcomes.results
    return outcomes.finish({"changed": any(each["changed"] for each in clusters.values()), "clusters": clusters})
