# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_admission_guard
short_description: Have the API server guard the cluster record
description:
  - Keeps a ValidatingAdmissionPolicy and its binding, both named C(bronze-talos-record), and waits until a change to
    them is enforced.
  - They deny deleting the record, changing its CNI preset, taking the hand-over back, and changing its kube-proxy
    mode without an annotation that names the new mode.
  - Run it on one host of each cluster.
extends_documentation_fragment: bronze.talos._common
options:
  enabled:
    description: Whether the guard is in place. Replaces C(talos_admission_guard).
    type: bool
"""

EXAMPLES = r"""
- name: Lift the guard, to repair the record by hand
  bronze.talos.talos_admission_guard:
    enabled: false
  run_once: true
"""

RETURN = r"""
enabled:
  description: Whether the guard is in place.
  type: bool
  returned: success
"""

from ..module_utils._cluster.context import Context, Params, Result
from ..module_utils._jobs.site.network.admission import ensure_guard

ARGUMENT_SPEC = {"enabled": {"type": "bool"}}
OPTION_VARIABLES = {"enabled": "talos_admission_guard"}


def run(params: Params, context: Context) -> Result:
    session = context.session
    return {"changed": ensure_guard(session), "enabled": session.settings.admission_guard}
