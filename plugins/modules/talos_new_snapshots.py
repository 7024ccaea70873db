# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_new_snapshots
short_description: List the snapshots for which to run talos_after_backup_tasks
description:
  - Returns the cluster's snapshots that this run has saved since the module last ran.
  - It fails if there are any, and C(talos_after_backup_tasks) names no file that Ansible can load.
  - It loads no cluster and asks no node, so it also works after a failure.
  - Run it on one host of each cluster.
extends_documentation_fragment: [bronze.talos._common, bronze.talos._common.internal]
"""

EXAMPLES = r"""
- name: Find the new snapshots
  bronze.talos.talos_new_snapshots:
  run_once: true
  register: found
"""

RETURN = r"""
snapshots:
  description:
    - Each snapshot's C(file), the SHA-256 of that file as C(checksum), and the absolute path of the hook's C(tasks).
    - It is empty if the hook is not set.
  type: list
  elements: dict
  returned: success
"""

from pathlib import Path

from ..module_utils._base.errors import refuse_if_any
from ..module_utils._cluster.context import Context, Params, Result
from ..module_utils._cluster.etcd.after_backup import HOOK, collect_new_snapshots
from ..module_utils._cluster.hook_files import hook_file_problems
from ..module_utils._inventory.hosts import cluster_name_in


def run(params: Params, context: Context) -> Result:
    snapshots = collect_new_snapshots(context.controller.scratch, cluster_name_in(context.variables))
    for tasks in {each.tasks for each in snapshots}:
        refuse_if_any(hook_file_problems(context.controller, HOOK, Path(tasks)))
    return {"snapshots": [each._asdict() for each in snapshots]}
