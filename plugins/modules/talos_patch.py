# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_patch
short_description: Render a node's Talos config and apply it
description:
  - Renders the generated base, the presets and the layered patches through talosctl, validates the result, and
    compares it with what the node runs.
  - A node in maintenance mode is installed, once its install disk and fingerprint are checked.
  - A running node is changed live and never rebooted. If its change needs a reboot, it is left as it is, with a
    warning. M(bronze.talos.talos_upgrade) applies such a change.
  - A change that could cut the node off is tried first, and stored only if the node keeps answering.
  - Control planes of a running cluster change one at a time, whatever the number of forks.
extends_documentation_fragment: bronze.talos._common
attributes: {diff_mode: {support: full}}
options:
  patches:
    description:
      - Patches to apply after all patch files, each text or a mapping. Replaces C(talos_patches).
      - The config is rendered whole on every run, so a later run without these patches takes them back.
      - If they need a reboot, give M(bronze.talos.talos_upgrade) the same O(bronze.talos.talos_upgrade#module:patches).
    type: list
    elements: raw
"""

EXAMPLES = r"""
- name: Give each node its config
  bronze.talos.talos_patch:

- name: Set a sysctl as well
  bronze.talos.talos_patch:
    patches:
      - machine:
          sysctls:
            vm.max_map_count: "262144"
"""

RETURN = r"""
action:
  description: What the node needs. V(wait) means a reboot, which is left to the upgrade playbook.
  type: str
  choices: [none, install, apply, wait, skip]
  returned: success
changes:
  description:
    - Each changed value, redacted, with its C(path), C(before), C(after), C(impact), C(try_mode) and C(origins).
  type: list
  elements: dict
  returned: success
waits_for_upgrade:
  description: Versions and schematics that only the upgrade playbook will change.
  type: list
  elements: str
  returned: success
"""

from ..module_utils._cluster.configure.converge import converge, warn_if_deferred
from ..module_utils._cluster.configure.plan import plan_nodes
from ..module_utils._cluster.context import Context, Params, Result
from ..module_utils._cluster.state import observe_cluster
from ..module_utils._jobs.site.plan_report import Entry

OPTION_VARIABLES = {"patches": "talos_patches"}


def run(params: Params, context: Context) -> Result:
    session, node = context.session, context.node
    state = observe_cluster(session, [node])
    plan = plan_nodes(session, state, [node])
    if node in plan.skipped:
        return {"action": "skip", "msg": plan.skipped[node], "changes": [], "waits_for_upgrade": []}
    warn_if_deferred(session, plan.nodes[node], has_own_patches=params["patches"] is not None)
    entry = Entry.of(session, plan.nodes[node])
    return {
        "changed": converge(session, state, plan.nodes[node]),
        "action": entry.action.name.lower(),
        "changes": [change.as_result() for change in entry.changes],
        "waits_for_upgrade": list(entry.upgrades),
        "diff": {"prepared": "\n".join([f"{node.name}: {entry.headline}", *entry.diff_lines()])},
    }
