# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_startup
short_description: Bring nodes, or a whole cluster, back after they were off
description:
  - Waits for the machines, which may come on in any order, and undoes what M(bronze.talos.talos_shutdown) did.
  - Then, and after a power cut too, it waits for etcd, volumes, Ceph and databases. It fails with what has not
    recovered within C(talos_wait_timeout).
  - It switches no machine on. Only the playbook runs C(talos_power_on_tasks). Run it on one host of each cluster.
extends_documentation_fragment: [bronze.talos._common, bronze.talos._common.nodes]
"""

EXAMPLES = r"""
- name: Wait for the cluster, and resume its workloads
  bronze.talos.talos_startup:
  run_once: true
"""

RETURN = r"""
changed_hosts:
  description: The hosts that the run's summary names as changed. Ansible counts the change for the task's host.
  type: list
  elements: str
  returned: success
started:
  description: The hosts whose shutdown this task undid.
  type: list
  elements: str
  returned: success
casualties:
  description: What has not recovered.
  type: list
  elements: str
  returned: once the machines are there
"""


from ..module_utils._cluster.context import Context, Params, Result, Scope
from ..module_utils._contracts.plan import hosts_changed_by
from ..module_utils._engine import runner
from ..module_utils._operations.power.startup import Startup

SCOPE: Scope = "cluster"


def run(params: Params, context: Context) -> Result:
    operation = Startup(context.session, context.targets(context.session, params["nodes"]))
    report = runner.run(operation)
    return {"changed": report.changed, "changed_hosts": hosts_changed_by(report.changes), **operation.result(report)}
