# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: linkerd_applications
short_description: Have Argo CD install Linkerd
description:
  - Creates or updates the Applications C(linkerd-crds) and C(linkerd-control-plane) for C(talos_linkerd_version). One
    that your Git owns is never edited.
  - Does not wait for Argo CD, but warns of an unchanged Application that is not Synced and Healthy.
  - Run it on one host of each cluster, after M(bronze.talos.linkerd_identity).
extends_documentation_fragment: bronze.talos._common
options: {}
"""

EXAMPLES = r"""
- name: Have Argo CD install Linkerd
  bronze.talos.linkerd_applications:
  vars:
    talos_linkerd_version: edge-26.7.1
  run_once: true
"""

RETURN = r"""
applications:
  description: What became of each Application, by name.
  type: dict
  returned: success
  sample: {linkerd-crds: up to date, linkerd-control-plane: updated}
"""

from ..module_utils._base.errors import Problem, Refusal
from ..module_utils._cluster.context import Context, Params, Result
from ..module_utils._cluster.releases import wording
from ..module_utils._presets.linkerd.install import ensure_releases


def run(params: Params, context: Context) -> Result:
    if context.session.settings.linkerd_version is None:
        raise Refusal(Problem("talos_linkerd_version", "it is required and not set", "Set it in the inventory."))
    outcomes = ensure_releases(context.session)
    return {
        "changed": any(each.changed for each in outcomes.values()),
        "applications": {name: wording(context.session.gitops, each) for name, each in outcomes.items()},
    }
