# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_machines_off
short_description: List the machines for which to run talos_power_on_tasks
description:
  - Of the hosts that have C(talos_power_on_tasks), it finds those whose machine is off. It asks no other.
  - A machine is on if Talos, its kubelet or its API server accepts a connection, or if its Node stays Ready.
  - A host that was removed from the cluster is left out.
  - It changes nothing. Run it on one host of each cluster.
extends_documentation_fragment: [bronze.talos._common, bronze.talos._common.nodes, bronze.talos._common.internal]
"""

EXAMPLES = r"""
- name: Find the machines that are off
  bronze.talos.talos_machines_off:
  run_once: true
  register: found
"""

RETURN = r"""
machines:
  description: By host, the absolute path of its C(tasks), and its C(macs) as far as they are known.
  type: dict
  returned: success
  sample: {w1: {tasks: /srv/talos/hooks/wake-on-lan.yml, macs: ["00:00:5e:00:53:01"]}}
"""

from ..module_utils._base.errors import name_some
from ..module_utils._cluster.context import Context, Params, Result, Scope
from ..module_utils._operations.power.power_on import machines_to_switch_on

SCOPE: Scope = "cluster"


def run(params: Params, context: Context) -> Result:
    session = context.session
    off = machines_to_switch_on(session, context.targets(session, params["nodes"]))
    if off:
        verb = "would run" if context.check_mode else "runs"
        session.say(f"talos_power_on_tasks {verb} for {name_some([node.name for node in off])}.")
    return {
        "machines": {
            node.name: {"tasks": str(node.settings.power_on_tasks), "macs": macs} for node, macs in off.items()
        }
    }
