# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: gitops
short_description: Export a cluster's releases, and start Argo CD or Flux with what it needs
description:
  - Runs one step of the role C(bronze.talos.gitops), for the controller in C(talos_gitops).
  - Run it on one host of each cluster.
extends_documentation_fragment: bronze.talos._common
attributes: {diff_mode: {support: partial, details: Only V(export) shows a diff.}}
requirements:
  - helm
options:
  step:
    description:
      - V(export) writes the releases of the CNI and of the other presets in use to C(gitops/) in the cluster folder,
        with a root when C(talos_gitops_repo) is set. It removes its own outdated files, and leaves yours alone. It
        refuses to write a Secret, a password, token or key, a URL with credentials, or a value from Vault or SOPS.
        It does nothing when C(talos_gitops) is V(none) and C(talos_gitops_repo) is not set.
      - V(bootstrap) applies the manifests in C(bootstrap/) in the cluster folder, also without a controller. It deletes
        nothing, and leaves alone what Git manages, apart from a Secret whose file was edited. The kinds that the
        controller's chart brings are applied when the step runs again after the install.
      - V(prepare_install) finds out whether the controller must be installed. If so, it verifies the chart, clears an
        unfinished install, and returns the arguments for M(kubernetes.core.helm). A controller that is present is
        left alone, whoever installed it.
      - V(verify_install) follows that task. It removes the file of Helm values from C(out/), and fails unless the
        cluster has the release.
      - V(root) creates the root Application or Kustomization for C(talos_gitops_repo), as C(talos_gitops_root) allows,
        and waits for its first sync. It fails if the credential from C(bootstrap/) does not work, and only warns
        while the export is not in Git.
    type: str
    choices: [export, bootstrap, prepare_install, verify_install, root]
    required: true
  offline:
    description:
      - For V(export), take the charts' versions and the kube-proxy mode from the inventory, and do not ask the cluster.
      - This is for a cluster that does not run yet. For one that does, committing the result bypasses the guards on
        both.
    type: bool
    default: false
  helm_message:
    description: For V(verify_install), what helm said. If the install failed, it is shown without your values.
    type: str
    default: ""
"""

EXAMPLES = r"""
- name: Write the releases of a cluster that does not run yet
  bronze.talos.gitops:
    step: export
    offline: true
  run_once: true
"""

RETURN = r"""
files:
  description: The exported files.
  type: list
  elements: path
  returned: for V(export)
changes:
  description: The objects that were missing or differed, with the paths of their fields and without any value.
  type: list
  elements: str
  returned: for V(bootstrap)
helm:
  description: Arguments for M(kubernetes.core.helm).
  type: dict
  returned: for V(prepare_install), when helm must run
helm_environment:
  description: The environment for that task, which names the cluster's kubeconfig.
  type: dict
  returned: for V(prepare_install), when helm must run
deferred:
  description: Why the install or the root was left for a later run. Each reason is also shown as a warning.
  type: list
  elements: str
  returned: except for V(export) and V(bootstrap)
"""

from ..module_utils._cluster.context import Context, Params, Result, Scope
from ..module_utils._config.render import ClusterInputs
from ..module_utils._jobs.site.gitops.bootstrap import apply_bootstrap
from ..module_utils._jobs.site.gitops.root import start_root
from ..module_utils._jobs.site.network import gitops_install
from ..module_utils._jobs.site.network.export import export
from ..module_utils._jobs.site.network.state import ownership, read_state

SCOPE: Scope = "cluster"


def run(params: Params, context: Context) -> Result:
    if params["step"] == "export":
        return _export(params, context)
    if params["step"] == "bootstrap":
        changes = apply_bootstrap(context.session)
        return {"changed": bool(changes), "changes": list(map(str, changes))}
    if params["step"] == "root":
        return start_root(context.session).report(context.session, "the root")
    if params["step"] == "prepare_install":
        return gitops_install.prepare_if_due(context.session)
    if not context.check_mode:
        gitops_install.verify(context.session, params["helm_message"])
    return {"deferred": []}


def _export(params: Params, context: Context) -> Result:
    session = context.session
    settings = session.settings
    if not session.gitops.exports:
        return {"files": []}
    if params["offline"]:
        exported = export(session, ClusterInputs(settings.kube_proxy_mode, settings.kubernetes_version), offline=True)
    else:
        state = read_state(session)
        exported = export(session, state.inputs, ownership(session, state) if session.network.agent else None)
    result = {"changed": bool(exported.changed), "files": list(map(str, exported.files))}
    diff = [
        {"before_header": str(path), "after_header": str(path), "before": before, "after": after}
        for path, (before, after) in exported.changed.items()
    ]
    return {**result, "diff": diff} if context.shows_diff else result
