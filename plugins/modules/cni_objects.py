# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: cni_objects
short_description: Apply the manifests in the cluster folder's cilium/
description:
  - Waits until the API serves each kind, applies what differs, and deletes what has left the folder, but for CRDs and
    namespaces. An object that Git or Helm owns is never written.
  - Restarts Cilium's operator if it is older than the Gateway API CRDs that it needs.
  - Warns of a Service of the chart that has no address.
extends_documentation_fragment: bronze.talos._common
attributes: {diff_mode: {support: full}}
seealso:
  - module: bronze.talos.cni_sync
"""

EXAMPLES = r"""
- name: Apply the address pools and policies
  bronze.talos.cni_objects:
"""

RETURN = r"""
differences:
  description: Where the cluster differed from the folder.
  type: list
  elements: str
  returned: success
deferred:
  description: Why a difference was left for a later run.
  type: list
  elements: str
  returned: success
"""

from ..module_utils._cluster.context import Context, Params, Result, Scope
from ..module_utils._jobs.site.network.own_objects import apply_objects
from ..module_utils._jobs.site.network.state import read_state

SCOPE: Scope = "cluster"


def run(params: Params, context: Context) -> Result:
    session = context.session
    outcome = apply_objects(session, read_state(session))
    result = {**outcome.report(session, "a manifest"), "differences": list(outcome.differences)}
    return {**result, "diff": {"prepared": "\n".join(outcome.differences)}} if context.shows_diff else result
