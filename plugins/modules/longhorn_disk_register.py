# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: longhorn_disk_register
short_description: Offer a node's data disk to Longhorn
description:
  - Confirms that the node runs Longhorn's extensions and has mounted its data volume. Then it sets the Node's label
    C(node.longhorn.io/create-default-disk) and annotation C(node.longhorn.io/default-disks-config).
  - It never writes to Longhorn's own resources. Longhorn need not be installed yet.
  - If Longhorn runs, the task waits for the disk to be Ready, and fails if it has another size than the volume. It
    warns where Longhorn would ignore the annotation.
  - When C(talos_storage_register) is V(config), Talos sets label and annotation, and the task only checks.
  - Nodes without the preset V(longhorn-v1), and nodes that are out of service, are skipped.
extends_documentation_fragment: bronze.talos._common
attributes: {diff_mode: {support: full}}
options:
  nodes:
    description: Hosts to register in one task, which is faster than a task for each. By default the task's host.
    type: list
    elements: str
  tags:
    description: Longhorn tags of the disk. Replaces C(talos_storage_tags).
    type: list
    elements: str
  reserved:
    description: Space that Longhorn leaves alone, in bytes or as in V(50GiB). Replaces C(talos_storage_reserved).
    type: raw
  allow_waiting:
    description: Only warn of a node that waits for the upgrade playbook to bring its extensions or its config.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Register each node's disk
  bronze.talos.longhorn_disk_register:
    tags: [nvme]
    reserved: 50GiB

- name: Register all disks in one task
  bronze.talos.longhorn_disk_register:
    nodes: "{{ ansible_play_hosts }}"
  run_once: true
"""

RETURN = r"""
disks:
  description:
    - The state of each host's disk.
    - V(registered) awaits Longhorn, V(ready) is in its use, V(ignored) will not be taken by it, V(waiting) awaits the
      upgrade playbook, and V(skipped) was not looked at.
  type: dict
  returned: success
  sample: {w1: ready, w2: waiting}
"""

from ..module_utils._base import yaml_text
from ..module_utils._cluster.context import Context, Params, Result, Scope
from ..module_utils._presets.longhorn.register import register

SCOPE: Scope = "cluster"
OPTION_VARIABLES = {"tags": "talos_storage_tags", "reserved": "talos_storage_reserved"}


def run(params: Params, context: Context) -> Result:
    session = context.session
    nodes = [context.node] if params["nodes"] is None else context.targets(session, params["nodes"])
    outcome = register(session, nodes, params["allow_waiting"])
    diff = {"diff": {"prepared": yaml_text.dump(outcome.changes)}} if outcome.changes else {}
    return {"changed": bool(outcome.changes), "changed_hosts": list(outcome.changes), "disks": outcome.states, **diff}
