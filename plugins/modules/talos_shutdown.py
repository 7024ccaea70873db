# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_shutdown
short_description: Switch some nodes off, or a whole cluster
description:
  - The hosts in C(talos_nodes) are evacuated and drained first, as far as every guard agrees.
  - The whole cluster needs its name in C(talos_confirm). It saves a snapshot, hibernates databases, stops the pods
    with volumes despite their PodDisruptionBudgets, stops Ceph, and switches off the workers, then the control planes.
  - It fails if one of the machines stays on, such as one with another certificate authority or in maintenance mode.
  - Run it on one host of each cluster. M(bronze.talos.talos_startup) undoes it.
extends_documentation_fragment: [bronze.talos._common, bronze.talos._common.nodes]
"""

EXAMPLES = r"""
- name: Switch the cluster off
  bronze.talos.talos_shutdown:
  vars:
    talos_confirm: prod
  run_once: true
"""

RETURN = r"""
changed_hosts:
  description: The hosts that the run's summary names as changed. Ansible counts the change for the task's host.
  type: list
  elements: str
  returned: success
stopped:
  description: The hosts that this task switched off.
  type: list
  elements: str
  returned: success
"""

from ..module_utils._cluster.context import Context, Params, Result, Scope
from ..module_utils._contracts.plan import hosts_changed_by
from ..module_utils._engine import runner
from ..module_utils._operations.power.shutdown import Shutdown

SCOPE: Scope = "cluster"


def run(params: Params, context: Context) -> Result:
    operation = Shutdown(context.session, context.targets(context.session, params["nodes"]))
    report = runner.run(operation)
    return {"changed": report.changed, "changed_hosts": hosts_changed_by(report.changes), **operation.result(report)}
