# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_backup
short_description: Save a verified snapshot of a cluster's etcd
description:
  - Takes the snapshot from a healthy member, verifies its checksum, and writes it atomically with mode 0600.
  - Old snapshots of the cluster are deleted only after the new one is safe. No other file is ever deleted.
  - Under AWX it refuses a folder that would vanish with the job.
  - If a control plane has C(talos_power_on_tasks), it also saves the machines' MAC addresses in that folder.
  - It does not run C(talos_after_backup_tasks), as the playbook does. In a play of your own, use RV(path).
  - It changes nothing in the cluster and takes no Lease. It always reports a change.
  - Run it on one host of each cluster.
extends_documentation_fragment: bronze.talos._common
options:
  directory:
    description: Where snapshots are kept. By default C(talos_backup_dir).
    type: path
  keep:
    description: How many of the cluster's snapshots stay, or V(0) for all. By default C(talos_backup_keep).
    type: int
  recipients:
    description: Public keys, of age or SSH, to encrypt the snapshot to. By default C(talos_backup_recipients).
    type: list
    elements: str
"""

EXAMPLES = r"""
- name: Keep a week of daily snapshots, encrypted
  bronze.talos.talos_backup:
    directory: /srv/backup/etcd
    keep: 7
    recipients:
      - "{{ lookup('ansible.builtin.file', 'backup-key.pub') }}"
  run_once: true
"""

RETURN = r"""
path:
  description: The snapshot file, which in check mode is not written.
  type: str
  returned: success
  sample: /srv/backup/etcd/etcd-prod-20260301T020000Z.snapshot.age
source:
  description: The control plane that gave the snapshot.
  type: str
  returned: success
deleted:
  description: The old snapshots that were deleted.
  type: list
  elements: str
  returned: success
"""

from ..module_utils._cluster.context import Context, Params, Result
from ..module_utils._cluster.each_cluster import own_session
from ..module_utils._cluster.etcd.backup import back_up
from ..module_utils._cluster.machines.machine_list import save_machine_list
from ..module_utils._cluster.metrics.runs import write_backup_metrics

OPTION_VARIABLES = {
    "directory": "talos_backup_dir",
    "keep": "talos_backup_keep",
    "recipients": "talos_backup_recipients",
}


def run(params: Params, context: Context) -> Result:
    session = own_session(context)
    backup = back_up(session)
    write_backup_metrics(context, session, backup.path)
    # A power cut comes without a shutdown. The list is read only while the control planes are off.
    if not context.check_mode and any(node.settings.power_on_tasks for node in session.cluster.controlplanes):
        save_machine_list(session)
    deleted = list(map(str, backup.deleted))
    return {"changed": True, "path": str(backup.path), "source": backup.source.name, "deleted": deleted}
