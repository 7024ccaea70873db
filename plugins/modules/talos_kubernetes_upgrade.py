# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_kubernetes_upgrade
short_description: Move a cluster's control plane, or one kubelet, to the inventory's Kubernetes version
description:
  - Renders each node's config with the newer images and applies it without a reboot, at most one minor version ahead.
  - The control plane moves in stages, each verified before the next. First all API servers, then the controller
    managers and schedulers, then kube-proxy and Talos's own manifests. Nothing is pruned, and inline and extra
    manifests, the CNI among them, are left alone.
  - Refuses while a hand-over to Argo CD is unfinished, or if the running Cilium or Talos does not support the version.
    Warns of APIs that are still in use and that the version removes.
extends_documentation_fragment: [bronze.talos._common, bronze.talos._common.nodes]
options:
  part:
    description:
      - Run V(controlplane) on one host of each cluster. It is put off if the run leaves out a control plane.
      - Then run V(kubelet) on every node. It waits for the node's turn, and drains it if the minor version changes.
    type: str
    choices: [controlplane, kubelet]
    required: true
"""

EXAMPLES = r"""
- name: Upgrade the control plane
  bronze.talos.talos_kubernetes_upgrade:
    part: controlplane
  run_once: true

- name: Upgrade the kubelets
  bronze.talos.talos_kubernetes_upgrade:
    part: kubelet
"""

RETURN = r"""
stages:
  description: The stages that changed something.
  type: list
  elements: str
  returned: success
  sample: [API servers, controller managers and schedulers, kube-proxy and manifests]
"""

from ..module_utils._cluster.context import Context, Params, Result
from ..module_utils._operations.kubernetes.control_plane import upgrade_control_plane
from ..module_utils._operations.kubernetes.kubelet import upgrade_kubelet

ARGUMENT_SPEC = {
    "part": {"type": "str", "choices": ["controlplane", "kubelet"], "required": True},
    "nodes": {"type": "list", "elements": "str"},
}


def run(params: Params, context: Context) -> Result:
    session = context.session
    if params["part"] == "kubelet":
        stages = ["kubelet"] if upgrade_kubelet(session, context.node, context.play_hosts) else []
    else:
        stages = upgrade_control_plane(session, [node.name for node in context.targets(session, params["nodes"])])
    return {"changed": bool(stages), "stages": stages}
