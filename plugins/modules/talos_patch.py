# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_patch
short_description: Render a node's Talos config and apply it
description:
  - Renders the node's whole config, validates it with talosctl, and applies it if the node runs another one.
  - The layers are talosctl's generated base, the variables below, the patch files in the cluster folder's
    C(group_patches/<group>/) and C(host_patches/<host>/), and last O(patches). A patch is a Talos strategic merge
    patch, or a whole Talos document.
  - A node in maintenance mode is installed, which erases C(talos_install_disk). A new cluster needs
    M(bronze.talos.talos_secrets) before this module, and M(bronze.talos.talos_bootstrap) after it.
  - A running node is changed live and never rebooted. If its change needs a reboot, none of it is applied, and the
    task warns and returns RV(action=wait). M(bronze.talos.talos_upgrade) applies such a change.
  - A change that could cut the node off is tried first, and stored only if the node keeps answering.
  - Run it for each node. Control planes of a running cluster change one at a time, whatever the number of forks.
extends_documentation_fragment:
  - bronze.talos._common
  - bronze.talos._common.inventory
  - bronze.talos._variables.cluster
  - bronze.talos._variables.config
  - bronze.talos._variables.cni
  - bronze.talos._variables.storage
  - bronze.talos._variables.consent
attributes: {diff_mode: {support: full}}
options:
  patches:
    description:
      - Patches to apply after all patch files, each text or a mapping. They replace those in C(talos_patches).
      - The config is rendered whole on every run, so a later run without these patches takes them back.
      - If they need a reboot, give M(bronze.talos.talos_upgrade) the same O(bronze.talos.talos_upgrade#module:patches).
    type: list
    elements: raw
seealso:
  - module: bronze.talos.talos_upgrade
  - module: bronze.talos.talos_plan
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

- name: Build a cluster, or bring its configs up to date
  hosts: talos_controlplane:talos_worker
  gather_facts: false
  tasks:
    - name: Create the secrets bundle, unless it exists
      bronze.talos.talos_secrets:
      run_once: true

    - name: Give each node its config
      bronze.talos.talos_patch:

    - name: Start etcd, unless it runs
      bronze.talos.talos_bootstrap:
      run_once: true

    - name: Wait for the pod network
      bronze.talos.cilium_bootstrap:
      run_once: true

- name: Try a setting on the workers
  hosts: talos_worker
  gather_facts: false
  tasks:
    - name: Set a sysctl, in addition to the inventory's patches
      bronze.talos.talos_patch:
        patches: "{{ talos_patches | default([]) + [tuning] }}"
      vars:
        tuning:
          machine:
            sysctls:
              vm.max_map_count: "262144"
      register: patched

    - name: Show the new value
      ansible.builtin.debug:
        msg: "{{ patched.after.config['machine.sysctls.vm.max_map_count'] }}"
      when: patched.action == 'apply'
"""

RETURN = r"""
action:
  description:
    - What the node needed. V(wait) means a reboot, which is left to M(bronze.talos.talos_upgrade).
    - V(skip) means that the node is removed, or is known not to answer at present. C(msg) says which.
  type: str
  choices: [none, install, apply, wait, skip]
  returned: success
before:
  description: The node before the task.
  type: dict
  returned: unless RV(action=skip)
  contains: &state
    configured:
      description: Whether the node has a config. A node in maintenance mode has none.
      type: bool
    config:
      description:
        - The value at each path where the node's config differed from the rendered one, with secrets redacted. It is
          null for a path that the config lacks.
        - For an install, the paths are those that the variables and patches add to the generated base.
      type: dict
      sample: {machine.sysctls.vm.max_map_count: "262144"}
    staged:
      description: Whether the next boot would apply a staged config that the inventory does not ask for.
      type: bool
after:
  description: The node after the task, or in check mode the prediction. A change that waits for a reboot is not in it.
  type: dict
  returned: unless RV(action=skip)
  contains: *state
changes:
  description: Each value at which the node's config differed from the rendered one, also if it waits for a reboot.
  type: list
  elements: dict
  returned: success
  contains:
    path:
      description: Its place in the config.
      type: str
    before:
      description: The old value as redacted YAML, or null. Of a list, it has only the items that leave.
      type: str
    after:
      description: The new value as redacted YAML, or null. Of a list, it has only the items that are added.
      type: str
    impact:
      description: What it takes for the change to have effect.
      type: str
      choices: [live, restart, reboot, install]
    try_mode:
      description: Whether it could cut the node off, so that it is tried first.
      type: bool
    origins:
      description: The C(layer) and the C(source) of each patch that sets it.
      type: list
      elements: dict
waits_for_upgrade:
  description: In words, the changes of version or schematic that only an upgrade makes.
  type: list
  elements: str
  returned: success
inventory_drift:
  description: The variables to which the task gives another value than the inventory does.
  type: list
  elements: str
  returned: success
  sample: [talos_patches]
"""

from ..module_utils._cluster import task_overrides
from ..module_utils._cluster.configure.config_states import config_states
from ..module_utils._cluster.configure.converge import converge, warn_if_deferred
from ..module_utils._cluster.configure.plan import plan_nodes
from ..module_utils._cluster.context import Context, Params, Result
from ..module_utils._cluster.disruption.holds import is_stopped_by_pause
from ..module_utils._cluster.state import Phase, observe_cluster
from ..module_utils._jobs.site.plan_report import Entry

OPTION_VARIABLES = {"patches": "talos_patches"}


def run(params: Params, context: Context) -> Result:
    session, node = context.session, context.node
    state = observe_cluster(session, [node], with_stage=False)
    plan = plan_nodes(session, state, [node])
    if node in plan.skipped:
        return _skipped(plan.skipped[node])
    changes_running_cluster = state.phase is Phase.RUNNING and plan.nodes[node].has_work
    if changes_running_cluster and is_stopped_by_pause(session, [node.name], state.record):
        return _skipped("the cluster is paused")
    warn_if_deferred(session, plan.nodes[node], has_own_patches=params["patches"] is not None)
    drift = task_overrides.report_drift(context, [node], (*task_overrides.CONFIG, *task_overrides.CNI))
    entry = Entry.of(session, plan.nodes[node])
    before, after = config_states(session.redactor, plan.nodes[node])
    return {
        "changed": converge(session, state, plan.nodes[node]),
        "action": entry.action.name.lower(),
        "before": before,
        "after": after,
        "changes": [change.as_result() for change in entry.changes],
        "waits_for_upgrade": list(entry.upgrades),
        "inventory_drift": drift,
        "diff": {"prepared": "\n".join([f"{node.name}: {entry.headline}", *entry.diff_lines()])},
    }


def _skipped(reason: str) -> Result:
    return {"action": "skip", "msg": reason, "changes": [], "waits_for_upgrade": [], "inventory_drift": []}
