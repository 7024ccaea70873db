# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_rotate
short_description: Replace secrets of a running cluster
description:
  - Replaces the secrets in C(talos_rotate), in passes that each end on every node before the next begins.
  - Needs C(talos_confirm) to name the cluster, and C(downtime) in C(talos_allow) for a gap in service.
  - Saves a snapshot and stores the new bundle before any node changes. Both bundles are kept in C(bundles/).
  - Reboots go through the turns of a roll, one node at a time, and ask every guard.
  - After an interruption it goes on where it stopped. Until then, no other job may write to the cluster.
  - If one of the two bundles is lost meanwhile, C(lost_bundle) in C(talos_allow) lets it end with the other.
  - It ends by trying the old credentials, reading every Secret, and issuing the talosconfig and kubeconfig anew.
  - Each run that finds no unfinished rotation begins a new one. Run it on one host of the cluster.
extends_documentation_fragment: [bronze.talos._common, bronze.talos._common.nodes]
options:
  secrets:
    description: The secrets to replace, or V(all). By default C(talos_rotate).
    type: list
    elements: str
"""

EXAMPLES = r"""
- name: Void every talosconfig
  bronze.talos.talos_rotate:
    secrets: [talos_ca]
  vars:
    talos_confirm: prod
  run_once: true
"""

RETURN = r"""
rotated:
  description: The secrets that the rotation replaces. It is empty if the run only abandoned or cleared away another.
  type: list
  elements: str
  returned: success
skipped_secrets:
  description: What V(all) leaves out, each with the reason.
  type: dict
  returned: success
steps:
  description: The steps that this run had before it, with their restarts and reboots.
  type: list
  elements: str
  returned: success
gaps:
  description: The gaps in service of a rotation that this run began, by the secret that causes each.
  type: dict
  returned: success
finished:
  description: Whether the rotation has ended. It has not in check mode, or when C(talos_window_end) has passed.
  type: bool
  returned: success
proof:
  description: What was tried and read at the end.
  type: list
  elements: str
  returned: success
old_bundle:
  description: The file that keeps the old bundle, or null if the rotation is unfinished or that bundle is lost.
  type: str
  returned: success
"""

from ..module_utils._cluster.context import Context, Params, Result, Scope
from ..module_utils._operations.rotation.rotate import rotate

SCOPE: Scope = "cluster"
ARGUMENT_SPEC = {"secrets": {"type": "list", "elements": "str"}, "nodes": {"type": "list", "elements": "str"}}
OPTION_VARIABLES = {"secrets": "talos_rotate"}


def run(params: Params, context: Context) -> Result:
    session = context.session
    with session.exclusive("rotation"):
        outcome = rotate(session, context.targets(session, params["nodes"]))
    return {
        "changed": True,
        "rotated": outcome.rotated,
        "skipped_secrets": dict(outcome.skipped),
        "steps": outcome.steps,
        "gaps": dict(outcome.gaps),
        "finished": outcome.finished,
        "proof": outcome.proof,
        "old_bundle": outcome.old_bundle and str(outcome.old_bundle),
    }
