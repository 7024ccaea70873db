# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_upgrade
short_description: Upgrade, reboot or roll back a Talos node, and verify what booted
description:
  - Upgrades the node if its running version or its running schematic differs from the inventory's, and reboots it if
    its config needs that. Both share one reboot where the running version accepts the config.
  - Refuses a downgrade, a step that the installer does not take, a Talos version that does not support the running
    Kubernetes, a talosctl older than the target, and the loss of Secure Boot or of an extension.
  - Checks etcd's quorum and Longhorn's replicas itself, before the drain and again right before the node goes down.
  - Afterwards it requires a new boot ID and the wanted version and schematic. Anything else is a failure.
  - Used alone, it also waits for the node's turn, evacuates and drains the node, and returns it to service once it is
    healthy. So it is safe with any number of forks and any strategy. A node that was out of service stays out.
extends_documentation_fragment: bronze.talos._common
attributes: {diff_mode: {support: full}}
options:
  version:
    description: The Talos version. Replaces C(talos_version).
    type: str
  reboot:
    description: Only reboot the node, whatever it needs, and leave its image and config as they are.
    type: bool
    default: false
  rollback:
    description:
      - Go back to the image from before the last upgrade, unless the node runs it already. This wins over O(reboot).
      - Refuses where that version could not read the node's config or etcd's data.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Bring each node to the inventory's version and schematic
  bronze.talos.talos_upgrade:

- name: Reboot safely
  bronze.talos.talos_upgrade:
    reboot: true
"""

RETURN = r"""
steps:
  description: What the node needed, in words. If nothing changed all the same, C(talos_window_end) had passed.
  type: list
  elements: str
  returned: success
  sample: [config that needs a reboot]
image:
  description: The installer image that the inventory asks for.
  type: str
  returned: unless the node is removed, or out of service and off
"""

from ..module_utils._cluster.context import Context, Params, Result
from ..module_utils._jobs.roll.restart import upgrade_node
from ..module_utils._jobs.roll.work import Aim

ARGUMENT_SPEC = {
    "version": {"type": "str"},
    "reboot": {"type": "bool", "default": False},
    "rollback": {"type": "bool", "default": False},
}
OPTION_VARIABLES = {"version": "talos_version"}


def run(params: Params, context: Context) -> Result:
    aim: Aim = "rollback" if params["rollback"] else "reboot" if params["reboot"] else "upgrade"
    work, changed = upgrade_node(context.session, context.node, context.play_hosts, aim)
    if work is None:
        return {"steps": [], "msg": "The node is removed, or out of service and off."}
    diff = {"prepared": "\n".join(f"{context.host}: {step}" for step in work.steps)}
    return {"changed": changed, "steps": work.steps, "image": work.target.image.reference, "diff": diff}
