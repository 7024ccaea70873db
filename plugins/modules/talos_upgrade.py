# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_upgrade
short_description: Upgrade, reboot or roll back a Talos node, and verify what booted
description:
  - Upgrades the node if its running version or its running schematic differs from the inventory's, and reboots it if
    its config needs that. Both share one reboot where the running version accepts the config.
  - A change that could cut the node off is tried by itself before that reboot, and rolled back if it does.
  - Refuses a downgrade, a step that the installer does not take, a Talos version that does not support the running
    Kubernetes, a talosctl older than the target, and the loss of Secure Boot or of an extension.
  - Checks etcd's quorum and Longhorn's replicas itself, before the drain and again right before the node goes down.
  - Afterwards it requires a new boot ID and the wanted version and schematic. Anything else is a failure.
  - Used alone, it also waits until the node may go down, evacuates and drains it, and returns it to service once it
    is healthy. So it is safe with any number of forks and any strategy. A node that was out of service stays out.
  - Used alone, it saves a snapshot of etcd in C(talos_backup_dir) before it upgrades the run's first control plane.
extends_documentation_fragment: bronze.talos._common
attributes: {diff_mode: {support: full}}
options:
  version:
    description: The Talos version. Replaces C(talos_version).
    type: str
  patches:
    description:
      - Patches to apply after all patch files, as for M(bronze.talos.talos_patch). Replaces C(talos_patches).
      - The config is rendered whole on every run, so a later run without these patches takes them back.
      - A node that needs neither an upgrade nor a reboot is left to M(bronze.talos.talos_patch), with a warning.
    type: list
    elements: raw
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

from ..module_utils._base.errors import Problem, Refusal
from ..module_utils._cluster.context import Context, Params, Result
from ..module_utils._contracts.plan import Step
from ..module_utils._engine.maintenance import NodeMaintenance
from ..module_utils._engine.runner import run_steps
from ..module_utils._operations.upgrade.node import TalosWork
from ..module_utils._operations.upgrade.work import Aim

OPTION_VARIABLES = {"version": "talos_version", "patches": "talos_patches"}


def run(params: Params, context: Context) -> Result:
    aim: Aim = "rollback" if params["rollback"] else "reboot" if params["reboot"] else "upgrade"
    if params["patches"] and aim != "upgrade":
        raise Refusal(Problem("patches", f"a {aim} leaves the config as it is", f"Leave out either patches or {aim}."))
    work = TalosWork(context.session, context.node, aim)
    report = run_steps(context.session, Step.check(NodeMaintenance(work, context.play_hosts).whole))
    if params["patches"] and work.assessed and not work.assessed.steps and work.assessed.plan.differences:
        cause = "the change needs no reboot, so it was not applied"
        context.session.warn(Problem("patches", cause, "Give talos_patch the same patches.", (context.host,)))
    return {"changed": report.changed, **work.result}
