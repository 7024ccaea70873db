# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: gitops_release
short_description: Prepare and verify the install of Argo CD or Flux
description:
  - The two steps around M(kubernetes.core.helm) in the role C(bronze.talos.gitops).
  - A controller that is present is left alone, whoever installed it and whatever its version and values.
  - Run it on one host of each cluster.
extends_documentation_fragment: [bronze.talos._common, bronze.talos._common.internal]
requirements:
  - helm
options:
  state:
    description:
      - V(prepared) finds out whether it must be installed. If so, it verifies the chart, clears an install that
        an earlier run left unfinished, and writes its values to a private file in C(out/).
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
- name: Find out whether the controller must be installed
  bronze.talos.gitops_release:
  run_once: true
  register: controller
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
deferred:
  description: Why the work was left for a later run. Each reason is also shown as a warning.
  type: list
  elements: str
  returned: success
"""

from ..module_utils._cluster.context import Context, Params, Result
from ..module_utils._jobs.site.network import gitops_install

ARGUMENT_SPEC = {
    "state": {"type": "str", "choices": ["prepared", "installed"], "default": "prepared"},
    "helm_message": {"type": "str", "default": ""},
}


def run(params: Params, context: Context) -> Result:
    session = context.session
    if params["state"] == "prepared":
        return gitops_install.prepare_if_due(session)
    if not session.check_mode:
        gitops_install.verify(session, params["helm_message"])
    return {"deferred": []}
