# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_replace_disk
short_description: Give a node another data disk, without reinstalling it
description:
  - At first it moves replicas off the disk, drains the node and stops, so that the disk can be swapped. Once it finds
    the new disk, it reboots the node, hands the disk to Longhorn and returns the node to service.
  - Needs C(talos_confirm) to name the host. Refuses while a volume has its last replica on the disk and it cannot move.
extends_documentation_fragment: bronze.talos._common
"""

EXAMPLES = r"""
- name: Replace the disk, or get ready to
  bronze.talos.talos_replace_disk:
  vars:
    talos_confirm: w2
"""

RETURN = r"""
state:
  description: Whether the disk is still to be swapped.
  type: str
  choices: [waiting, replaced]
  returned: success
"""

from dataclasses import asdict

from ..module_utils._cluster.context import Context, Params, Result
from ..module_utils._operations.disk_replacement import replace_disk


def run(params: Params, context: Context) -> Result:
    outcome = replace_disk(context.session, context.node, context.play_hosts)
    context.session.say(f"{context.host}: {outcome.msg}")
    return asdict(outcome)
