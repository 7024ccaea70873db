# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_pause_check
short_description: Ask whether a pause stops the work that is next
description:
  - If the host's cluster is paused, it warns, and notes the work as left for a later run.
  - It is for work outside a node's maintenance, which asks by itself. It never reports a change.
extends_documentation_fragment: [bronze.talos._common, bronze.talos._common.internal]
options:
  work:
    description: The work in words. By default, the name of the task's host.
    type: str
"""

EXAMPLES = r"""
- name: Ask whether the cluster is paused
  bronze.talos.talos_pause_check:
  register: pause

- name: Remove the node
  bronze.talos.talos_remove:
  when: not pause.stopped
"""

RETURN = r"""
stopped:
  description: Whether the work must not begin.
  type: bool
  returned: success
"""

from ..module_utils._cluster.context import Context, Params, Result
from ..module_utils._cluster.disruption.holds import is_stopped_by_pause


def run(params: Params, context: Context) -> Result:
    return {"stopped": is_stopped_by_pause(context.session, [params["work"] or context.host])}
