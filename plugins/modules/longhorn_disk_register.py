# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: longhorn_disk_register
short_description: Offer a node's data disk to Longhorn
description:
  - Confirms that the node runs Longhorn's extensions and has mounted its data volume at C(/var/mnt/longhorn). Then it
    sets the Node's label C(node.longhorn.io/create-default-disk) and annotation
    C(node.longhorn.io/default-disks-config).
  - The node needs C(talos_storage_preset=longhorn-v1) and C(talos_storage_disk_selector) in the inventory. With those,
    M(bronze.talos.talos_patch) gives it the volume, and its install or M(bronze.talos.talos_upgrade) the extensions.
    Other nodes, and nodes that are out of service, are skipped.
  - It never writes to Longhorn's own resources. Longhorn need not be installed yet.
  - Longhorn reads the annotation only when it adds the disk. After that, change the tags and the reserved space in
    Longhorn. The task warns while they differ.
  - If Longhorn runs, the task waits for the disk to be Ready, and fails if it has another size than the volume. It
    warns where Longhorn would ignore the annotation.
  - When C(talos_storage_register) is V(config), Talos sets label and annotation, and the task only checks.
extends_documentation_fragment:
  - bronze.talos._common
  - bronze.talos._common.inventory
  - bronze.talos._variables.cluster
  - bronze.talos._variables.storage
  - bronze.talos._variables.consent
attributes: {diff_mode: {support: full}}
options:
  nodes:
    description:
      - Hosts to register in one task, which is faster than a task for each. By default the task's host.
      - Ansible counts the change for the task's host. RV(changed_hosts) names those that changed.
    type: list
    elements: str
  tags:
    description: Longhorn tags of the disk. They replace C(talos_storage_tags).
    type: list
    elements: str
  node_tags:
    description: Longhorn tags of the node. They replace C(talos_storage_node_tags).
    type: list
    elements: str
  reserved:
    description: Space that Longhorn leaves alone, in bytes or as in V(50GiB). It replaces C(talos_storage_reserved).
    type: raw
  allow_waiting:
    description: Only warn of a node that still lacks the extensions or the volume. Otherwise such a node is refused.
    type: bool
    default: false
seealso:
  - module: bronze.talos.talos_patch
  - module: bronze.talos.longhorn_evacuate
"""

EXAMPLES = r"""
# The smallest inventory.yml. Create the folder clusters/prod in the working directory too.
#   all:
#     vars:
#       talos_cluster_name: prod
#       talos_endpoint: https://192.0.2.11:6443
#       talos_version: v1.14.0
#       talos_config_contract: v1.14
#       talos_kubernetes_version: v1.34.3
#       talos_install_disk: /dev/sda
#     children:
#       talos_controlplane:
#         hosts:
#           cp1: {ansible_host: 192.0.2.11}
#       talos_worker:
#         vars:
#           talos_storage_preset: longhorn-v1
#           talos_storage_disk_selector: disk.transport == 'nvme' && !system_disk
#         hosts:
#           w1: {ansible_host: 192.0.2.21}

- name: Register the disks as the inventory describes them
  hosts: talos_worker
  gather_facts: false
  tasks:
    - name: Register all disks in one task
      bronze.talos.longhorn_disk_register:
        nodes: "{{ ansible_play_hosts }}"
      run_once: true

- name: Register the disks with tags and reserved space
  hosts: talos_worker
  gather_facts: false
  tasks:
    - name: Register the node's disk
      bronze.talos.longhorn_disk_register:
        tags: [nvme]
        node_tags: [rack-1]
        reserved: 50GiB
      register: disk

    - name: Make sure that Longhorn will take it
      ansible.builtin.assert:
        that:
          - disk.after[inventory_hostname].registered
          - disk.disks[inventory_hostname] != 'ignored'
"""

RETURN = r"""
disks:
  description:
    - The state of each host's disk.
    - V(registered) awaits Longhorn, V(ready) is in its use, V(ignored) will not be taken by it, V(waiting) lacks the
      extensions or the volume, and V(skipped) was not looked at.
  type: dict
  returned: success
  sample: {w1: ready, w2: waiting}
before:
  description:
    - For each host, what its Node offered to Longhorn before the task. The entry of a host that is V(skipped) or
      V(waiting) is empty.
    - An entry has C(registered), the disk's C(path), its C(tags), the C(reserved) bytes, and C(node_tags). A
      C(reserved) of 0 means Longhorn's default.
  type: dict
  returned: success
  sample: {w1: {registered: false, path: null, tags: [], reserved: 0, node_tags: []}}
after:
  description: The same after the task, or in check mode the prediction.
  type: dict
  returned: success
  sample: {w1: {registered: true, path: /var/mnt/longhorn, tags: [nvme], reserved: 53687091200, node_tags: []}}
changed_hosts:
  description: The hosts whose Node changed.
  type: list
  elements: str
  returned: success
inventory_drift:
  description: The variables to which the task gives another value than the inventory does.
  type: list
  elements: str
  returned: success
  sample: [talos_storage_tags]
"""

from ..module_utils._base.errors import Problem
from ..module_utils._cluster import task_overrides
from ..module_utils._cluster.context import Context, Params, Result, Scope
from ..module_utils._presets.longhorn.register import register
from ..module_utils._presets.longhorn.variables import LonghornNodeVariables

SCOPE: Scope = "cluster"
OPTION_VARIABLES = {
    "tags": "talos_storage_tags",
    "node_tags": "talos_storage_node_tags",
    "reserved": "talos_storage_reserved",
}


def run(params: Params, context: Context) -> Result:
    session = context.session
    nodes = [context.node] if params["nodes"] is None else context.targets(session, params["nodes"])
    outcome = register(session, nodes, params["allow_waiting"])
    examined = [node for node in nodes if outcome.after[node.name]]
    by_talos = [node for node in examined if LonghornNodeVariables.of(node.settings).storage_register == "config"]
    for name in task_overrides.overridden(context, by_talos, task_overrides.DISK):
        cause = "the task's value has no effect, since talos_storage_register is config"
        session.warn(Problem(name, cause, "Set it in the inventory, and run talos_patch."))
    by_task = [node for node in examined if node not in by_talos]
    result: Result = {
        "changed": bool(outcome.changes),
        "changed_hosts": list(outcome.changes),
        "disks": outcome.states,
        "before": outcome.before,
        "after": outcome.after,
        "inventory_drift": task_overrides.report_drift(context, by_task, task_overrides.DISK),
    }
    if not outcome.changes:
        return result
    written = (
        f"{host}: set {key}" for host, change in outcome.changes.items() for part in change.values() for key in part
    )
    diff = {side: {host: result[side][host] for host in outcome.changes} for side in ("before", "after")}
    return {**result, "diff": {**diff, "prepared": "\n".join(written)}}
