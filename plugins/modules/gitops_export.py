# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: gitops_export
short_description: Write the cluster's Argo CD Applications to files
description:
  - Writes the Applications of the CNI and of the other presets in use to C(gitops/) in the cluster folder, and a root
    Application when C(talos_gitops_repo) is set. The same inventory gives the same bytes.
  - Refuses to write a Secret, a password, token or key, a URL with credentials, or a value from Ansible Vault or SOPS.
  - Removes the files that it wrote earlier and no longer would. It leaves your own files alone.
  - Does nothing when C(talos_gitops) is V(none) and C(talos_gitops_repo) is not set.
  - Run it on one host of each cluster.
extends_documentation_fragment: bronze.talos._common
attributes: {diff_mode: {support: full}}
requirements:
  - helm
options:
  offline:
    description:
      - Do not ask the cluster for its Cilium version and kube-proxy mode, but take both from the inventory.
      - This is for a cluster that does not run yet. For one that does, committing the result bypasses the guards on
        both.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Write the Applications
  bronze.talos.gitops_export:
  run_once: true
"""

RETURN = r"""
files:
  description: The exported files.
  type: list
  elements: path
  returned: success
"""

from ..module_utils._cluster.context import Context, Params, Result, Scope
from ..module_utils._config.render_inputs import ClusterInputs
from ..module_utils._jobs.site.network.export import export
from ..module_utils._jobs.site.network.state import ownership, read_state

SCOPE: Scope = "cluster"
ARGUMENT_SPEC = {"offline": {"type": "bool", "default": False}}


def run(params: Params, context: Context) -> Result:
    session = context.session
    settings = session.settings
    if not session.gitops.exports:
        return {"files": []}
    if params["offline"]:
        exported = export(session, ClusterInputs(settings.kube_proxy_mode, settings.kubernetes_version))
    else:
        state = read_state(session)
        exported = export(session, state.inputs, ownership(session, state) if session.network.agent else None)
    result = {"changed": bool(exported.changed), "files": list(map(str, exported.files))}
    diff = [
        {"before_header": str(path), "after_header": str(path), "before": before, "after": after}
        for path, (before, after) in exported.changed.items()
    ]
    return {**result, "diff": diff} if context.shows_diff else result
