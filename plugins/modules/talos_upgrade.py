# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_upgrade
short_description: Upgrade, reboot or roll back a Talos node, and verify what booted
description:
  - Upgrades the node if it runs another version or schematic than the wanted one, and reboots it if its config needs
    that. Both share one reboot where the running version accepts the config. It does not upgrade Kubernetes.
  - It waits until the node may go down, moves its last storage replicas, drains it, and returns it to service once it
    is healthy. So it is safe with any number of forks and any strategy. A node that was out of service stays out.
  - Refuses a downgrade, a step that the installer does not take, a Talos version that does not support the running
    Kubernetes, and the loss of Secure Boot or of an extension.
  - Checks etcd's quorum and the storage replicas before the drain, and again right before the node goes down.
  - A change that could cut the node off is tried by itself before the reboot, and rolled back if it does.
  - Afterwards it requires a new boot ID and the wanted version and schematic. Anything else is a failure.
  - It saves a snapshot of etcd in C(talos_backup_dir) before it upgrades the run's first control plane.
  - Run it for each node of a running cluster. The API is down while an only control plane reboots, so that needs
    V(downtime) in C(talos_allow).
extends_documentation_fragment:
  - bronze.talos._common
  - bronze.talos._common.inventory
  - bronze.talos._variables.cluster
  - bronze.talos._variables.config
  - bronze.talos._variables.maintenance
  - bronze.talos._variables.cni
  - bronze.talos._variables.storage
  - bronze.talos._variables.consent
attributes: {diff_mode: {support: full}}
options:
  version:
    description: The Talos version, such as V(v1.14.1). It replaces C(talos_version).
    type: str
  schematic:
    description: An Image Factory schematic, as a mapping or an ID. It replaces C(talos_schematic).
    type: raw
  extensions:
    description: Official extensions to add to the schematic. They replace C(talos_extensions).
    type: list
    elements: str
  image:
    description:
      - An installer image, instead of the one that the Image Factory builds. It replaces C(talos_installer_image).
      - It excludes a schematic and extensions. If the inventory has those, give their options empty values.
      - Without a tag it gets the Talos version. A tag that is a version has to be that of O(version).
      - A node does not tell which installer it came from. So a node that has the wanted version is upgraded only if
        the image's name holds another schematic ID.
    type: str
  patches:
    description:
      - Patches to apply after all patch files, as for M(bronze.talos.talos_patch). They replace C(talos_patches).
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
seealso:
  - module: bronze.talos.talos_patch
  - module: bronze.talos.talos_info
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
#         hosts:
#           w1: {ansible_host: 192.0.2.21}

- name: Upgrade Talos, the control planes first
  hosts: talos_controlplane:talos_worker
  gather_facts: false
  serial: 1
  any_errors_fatal: true
  tasks:
    - name: Bring the node to the inventory's version and schematic
      bronze.talos.talos_upgrade:

- name: Try a release on one worker
  hosts: w1
  gather_facts: false
  tasks:
    - name: Upgrade it
      bronze.talos.talos_upgrade:
        version: v1.14.1
      register: upgraded

    - name: Say what happened
      ansible.builtin.debug:
        msg: "Talos {{ upgraded.before.version }} is now {{ upgraded.after.version }}"

    - name: Go back to the image from before
      bronze.talos.talos_upgrade:
        rollback: true

    - name: Upgrade it with an installer from your own registry
      bronze.talos.talos_upgrade:
        version: v1.14.1
        image: registry.example.com/talos/installer

    - name: Add an extension
      bronze.talos.talos_upgrade:
        version: v1.14.1
        extensions: [siderolabs/intel-ucode]

- name: Reboot the workers
  hosts: talos_worker
  gather_facts: false
  serial: 1
  tasks:
    - name: Drain and reboot the node, and wait until it is healthy
      bronze.talos.talos_upgrade:
        reboot: true
"""

RETURN = r"""
before:
  description: The node before the task.
  type: dict
  returned: unless the node is removed, or out of service and off
  contains: &state
    version:
      description: The Talos version that it runs.
      type: str
      sample: v1.14.0
    schematic:
      description: The ID of the schematic that it runs.
      type: str
    boot_id:
      description: The kernel's boot ID, which changes with each reboot.
      type: str
    config:
      description:
        - The value at each path where the node's config differed from the rendered one, with secrets redacted. It is
          null for a path that the config lacks.
        - It is empty with O(reboot) or O(rollback).
      type: dict
after:
  description:
    - The node after the task. Its version, schematic and boot ID are read from it.
    - In check mode it is the prediction, in which a value that shows only after the reboot is null.
  type: dict
  returned: unless the node is removed, or out of service and off
  contains: *state
steps:
  description: What the node needed, in words. If nothing changed all the same, a window or a pause has held it back.
  type: list
  elements: str
  returned: success
  sample: [config that needs a reboot]
image:
  description: The installer image that the task or the inventory asks for.
  type: str
  returned: unless the node is removed, or out of service and off
inventory_drift:
  description: The variables to which the task gives another value than the inventory does.
  type: list
  elements: str
  returned: success
  sample: [talos_version]
"""

from collections.abc import Iterator

from ..module_utils._base.errors import Problem, refuse_if_any
from ..module_utils._cluster import task_overrides
from ..module_utils._cluster.context import Context, Params, Result
from ..module_utils._cluster.disruption.holds import is_held_back
from ..module_utils._contracts.plan import Step
from ..module_utils._engine.maintenance import NodeMaintenance
from ..module_utils._engine.runner import run_steps
from ..module_utils._inventory.cluster import Node
from ..module_utils._operations.upgrade.node import TalosWork
from ..module_utils._operations.upgrade.node_states import predicted_state, state_after, state_before
from ..module_utils._operations.upgrade.work import Aim
from ..module_utils._talos.machine_config import image_version

OPTION_VARIABLES = {
    "version": "talos_version",
    "schematic": "talos_schematic",
    "extensions": "talos_extensions",
    "image": "talos_installer_image",
    "patches": "talos_patches",
}


def run(params: Params, context: Context) -> Result:
    session, node = context.session, context.node
    aim: Aim = "rollback" if params["rollback"] else "reboot" if params["reboot"] else "upgrade"
    refuse_if_any(_option_problems(params, node, aim))
    talos_work = TalosWork(session, node, aim)
    work, drift = talos_work.assessed, []
    if work is None:
        return {**talos_work.result, "inventory_drift": []}
    if aim == "upgrade":
        drift = task_overrides.report_drift(context, [node], task_overrides.CONFIG)
    before = after = state_before(session, work)
    result = {**talos_work.result, "inventory_drift": drift, "before": before, "after": before}
    # Check mode does not enter the maintenance, which is where a real run finds that it may not begin.
    if session.check_mode and work.steps and not work.maintenance and is_held_back(session, node.name):
        return result
    report = run_steps(session, Step.check(NodeMaintenance(talos_work, context.play_hosts).whole))
    if params["patches"] and not work.steps and work.plan.differences:
        cause = "the change needs no reboot, so it was not applied"
        session.warn(Problem("patches", cause, "Give talos_patch the same patches.", (context.host,)))
    if report.changed and report.is_finished:
        after = predicted_state(session, work, before) if session.check_mode else state_after(session, work)
    diff = {**result["diff"], "before": before, "after": after}
    return {**result, "changed": report.changed, "after": after, "diff": diff}


def _option_problems(params: Params, node: Node, aim: Aim) -> Iterator[Problem]:
    """Refuse options that would have no effect."""
    if aim != "upgrade":
        for name in ("schematic", "extensions", "image", "patches"):
            if params[name]:
                cause = f"a {aim} leaves the {'config' if name == 'patches' else 'image'} as it is"
                yield Problem(name, cause, f"Leave out either {name} or {aim}.")
    elif params["image"] and (tag := image_version(params["image"])) not in (None, node.settings.version):
        cause = f"its tag is {tag}, and the wanted version is {node.settings.version}"
        yield Problem("image", cause, f"Give the task version: {tag} too.")
