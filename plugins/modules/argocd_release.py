# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: argocd_release
short_description: Prepare and verify the install of Argo CD
description:
  - The two steps around M(kubernetes.core.helm) in the role C(bronze.talos.gitops).
  - An Argo CD that is present is left alone, whoever installed it and whatever its version and values.
  - Run it on one host of each cluster.
extends_documentation_fragment: [bronze.talos._common, bronze.talos._common.internal]
requirements:
  - helm
options:
  state:
    description:
      - V(prepared) finds out whether Argo CD must be installed. If so, it verifies the chart, clears an install that
        an earlier run left unfinished, and writes C(talos_argocd_values) to a private file in C(out/).
      - V(installed) removes that file, and fails unless the cluster has the release.
    type: str
    choices: [prepared, installed]
    default: prepared
  helm_message:
    description: What helm said. If the install failed, it is shown without your values.
    type: str
    default: ""
"""

EXAMPLES = r"""
- name: Find out whether Argo CD must be installed
  bronze.talos.argocd_release:
  run_once: true
  register: argocd
"""

RETURN = r"""
helm:
  description: Arguments for M(kubernetes.core.helm).
  type: dict
  returned: when it must run now
helm_environment:
  description: The environment for that task, which names the cluster's kubeconfig.
  type: dict
  returned: when it must run now
put_off:
  description: Why the work was left for a later run. Each reason is also shown as a warning.
  type: list
  elements: str
  returned: success
"""


from ..module_utils._cluster.context import Context, Params, Result
from ..module_utils._jobs.site.network.state import Outcome, read_state
from ..module_utils._presets.argocd import install as argocd

ARGUMENT_SPEC = {
    "state": {"type": "str", "choices": ["prepared", "installed"], "default": "prepared"},
    "helm_message": {"type": "str", "default": ""},
}


def run(params: Params, context: Context) -> Result:
    session = context.session
    if params["state"] == "installed":
        if not session.check_mode:
            argocd.verify(session, params["helm_message"])
        return {"put_off": []}
    if not session.settings.argocd_enabled:
        return {"put_off": []}
    state = read_state(session)
    if not argocd.is_due(session, state.notes):
        # An earlier run may have been killed between helm and its proof, or the user has installed Argo CD since.
        if argocd.INSTALLING in state.notes and not session.check_mode:
            argocd.conclude(session)
        return {"put_off": []}
    if reason := session.gitops.lack_of_room():
        return Outcome(put_off=(reason,)).report(session, "the install of Argo CD")
    return {"changed": True, "put_off": [], **argocd.prepare(session)}
