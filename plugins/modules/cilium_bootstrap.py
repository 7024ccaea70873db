# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: cilium_bootstrap
short_description: Expand the Cilium chart into the bootstrap manifest
description:
  - Renders the pinned chart with helm into the plain objects that M(bronze.talos.talos_patch) puts in the control
    planes' inline manifest C(cni). The same input gives the same bytes, with Helm 3 and 4.
  - The chart's digest is verified, hooks are dropped, and values that would put a Secret in the manifest are refused.
  - It changes nothing. It needs no cluster, unless it is told to wait.
extends_documentation_fragment: [bronze.talos._common, bronze.talos._common.nodes]
requirements:
  - helm
options:
  version:
    description: The chart version. Replaces C(talos_cilium_version).
    type: raw
  values:
    description: Helm values, merged over the preset's defaults. Replaces C(talos_cilium_values).
    type: dict
  tunnel:
    description: The tunnel protocol. Replaces C(talos_cilium_tunnel).
    type: str
    choices: [vxlan, geneve]
  wait:
    description:
      - Render for the running cluster's versions and kube-proxy mode, then wait for a ready agent on each node and
        for one available operator.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: See what a change of values would render
  bronze.talos.cilium_bootstrap:
    values:
      hubble:
        relay:
          enabled: true
  run_once: true
  register: cilium

- name: Wait for Cilium after a bootstrap
  bronze.talos.cilium_bootstrap:
    wait: true
  run_once: true
"""

RETURN = r"""
manifest:
  description: The objects as YAML documents, in Helm's install order.
  type: str
  returned: when C(talos_cni) is V(cilium)
sha256:
  description: The digest of RV(manifest).
  type: str
  returned: when C(talos_cni) is V(cilium)
version:
  description: The chart version.
  type: str
  returned: when C(talos_cni) is V(cilium)
helm_values:
  description: All values that were given to helm.
  type: dict
  returned: when C(talos_cni) is V(cilium)
"""

import hashlib
from typing import cast

from ..module_utils._cluster.context import Context, Params, Result, Scope
from ..module_utils._cluster.readiness import network_blockers, serving_node_names
from ..module_utils._config.render import ClusterInputs
from ..module_utils._contracts.release import HelmRelease
from ..module_utils._jobs.site.network.state import read_state, record_rollout, wanted_release
from ..module_utils._presets.cilium.preset import Cilium

SCOPE: Scope = "cluster"
OPTION_VARIABLES = {"version": "talos_cilium_version", "values": "talos_cilium_values", "tunnel": "talos_cilium_tunnel"}


def run(params: Params, context: Context) -> Result:
    session = context.session
    settings = session.settings
    if settings.cni != "cilium":
        return {"msg": f"The cluster's CNI is {settings.cni}."}
    offline = ClusterInputs(settings.kube_proxy_mode, settings.kubernetes_version)
    inputs = read_state(session).inputs if params["wait"] else offline
    release = cast(HelmRelease, wanted_release(session, inputs))
    manifest = session.manifests.inline(release, inputs.kubernetes)
    if params["wait"] and not session.check_mode:
        names = serving_node_names(session.records, context.targets(session, params["nodes"]))
        left = "The cluster runs. See: kubectl --namespace kube-system describe pods --selector k8s-app=cilium."
        session.wait("Cilium", lambda: network_blockers(session.kubernetes, Cilium.agent, names), left=left)
        record_rollout(session)
    return {
        "manifest": manifest,
        "sha256": hashlib.sha256(manifest.encode()).hexdigest(),
        "version": release.chart.version.bare,
        "helm_values": release.values,
    }
