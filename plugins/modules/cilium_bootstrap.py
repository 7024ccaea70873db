# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: cilium_bootstrap
short_description: Make sure that Cilium runs on a Talos cluster
description:
  - Installs Cilium on a bootstrapped cluster that lacks it, repairs its objects, and rolls out a new version or new
    values. Then it waits for a ready agent on each node and for an available operator. The checks and the rollout are
    those of the site playbook.
  - After the hand-over to Argo CD or Flux, it never writes an object that the controller has applied. It edits the
    Application or HelmRelease if the collection created that. If your Git owns it, the task writes
    C(gitops/) in the cluster folder, and warns until you have committed that. A Cilium that Helm owns is
    left alone. If Cilium does not become ready, the task fails and says why.
  - Refuses a downgrade, a skipped minor version, a chart with the wrong digest, values with which Cilium cannot work
    on these nodes, and values that render a Secret.
  - A new cluster gets Cilium from the inline manifest C(cni), which M(bronze.talos.talos_patch) puts in the control
    planes' configs. This module changes no node's config. Before the bootstrap it only renders that manifest.
  - It does nothing unless C(talos_cni) is V(cilium). To install Cilium on a cluster that was built as V(unmanaged) and
    has no CNI, set that, and consent with C(-e talos_confirm_cni=cilium).
  - Run it on one host of each cluster. It waits for the play's nodes, and for every other node in service whose kubelet
    reports. With O(nodes) or O(wait), it leaves those others out.
extends_documentation_fragment:
  - bronze.talos._common
  - bronze.talos._common.nodes
  - bronze.talos._common.inventory
  - bronze.talos._variables.cluster
  - bronze.talos._variables.cni
  - bronze.talos._variables.gitops
  - bronze.talos._variables.config
  - bronze.talos._variables.storage
  - bronze.talos._variables.export
  - bronze.talos._variables.consent
attributes: {diff_mode: {support: full}}
requirements:
  - helm, which is downloaded if C(PATH) has none
options:
  state:
    description:
      - V(present) installs, repairs and updates Cilium, and waits for it. A change may restart its pods.
      - V(running) installs Cilium if its agents' DaemonSet is missing, and waits for it. It changes no Cilium that is
        there.
      - V(rendered) only returns the manifest of a new cluster, and contacts no cluster.
      - The default is V(present), unless the task has O(wait) or its own O(version), O(values) or O(tunnel). Such a
        task neither installs nor changes Cilium without a O(state). It only renders and waits.
    type: str
    choices: [present, running, rendered]
  version:
    description: The chart version, such as V(1.20.0). It replaces C(talos_cilium_version).
    type: raw
  values:
    description: Helm values, which are merged over those that Talos needs. They replace C(talos_cilium_values).
    type: dict
  tunnel:
    description: The tunnel protocol. It replaces C(talos_cilium_tunnel).
    type: str
    choices: [vxlan, geneve]
  wait:
    description:
      - For a task without O(state), V(true) means that it only waits, and V(false) means O(state=rendered).
      - Every state but V(rendered) waits, unless the task is in check mode.
    type: bool
seealso:
  - module: bronze.talos.talos_bootstrap
  - module: bronze.talos.cni
"""

EXAMPLES = r"""
# The smallest inventory.yml. Create the folder clusters/prod in the working directory too.
#   all:
#     vars:
#       talos_cluster_name: prod
#       talos_endpoint: https://192.0.2.11:6443
#       talos_version: v1.14.0
#       talos_config_contract: v1.14
#       talos_kubernetes_version: v1.34.3
#       talos_install_disk: /dev/sda
#     children:
#       talos_controlplane:
#         hosts:
#           cp1: {ansible_host: 192.0.2.11}
#       talos_worker:
#         hosts:
#           w1: {ansible_host: 192.0.2.21}

- name: Look after Cilium
  hosts: talos_controlplane:talos_worker
  gather_facts: false
  run_once: true
  tasks:
    - name: Make sure that Cilium runs as the inventory describes it
      bronze.talos.cilium_bootstrap:

    - name: Roll out a version and values
      bronze.talos.cilium_bootstrap:
        state: present
        version: 1.20.0
        values:
          MTU: 1400
      register: cilium

    - name: Say what happened
      ansible.builtin.debug:
        msg: "Cilium {{ cilium.after.version }} belongs to {{ cilium.after.owner }}"

    - name: Wait for Cilium, and leave its settings as they are
      bronze.talos.cilium_bootstrap:
        state: running

    - name: See what other values would render
      bronze.talos.cilium_bootstrap:
        state: rendered
        values:
          hubble:
            relay:
              enabled: true
      register: preview
"""

RETURN = r"""
before:
  description: Cilium before the task.
  type: dict
  returned: when the cluster runs Cilium's preset, unless O(state=rendered)
  contains: &state
    installed:
      description: Whether the agents' DaemonSet exists.
      type: bool
    version:
      description: The agents' version, or null.
      type: str
      sample: 1.20.0
    owner:
      description: Who writes its objects. That is V(collection) until the hand-over, and then the controller or Helm.
      type: str
      sample: Argo CD
    ready:
      description: Whether each node that the task waits for has a ready agent, and an operator is available.
      type: bool
    config:
      description: The settings in the ConfigMap C(cilium-config), with secrets redacted.
      type: dict
after:
  description: Cilium after the task, as it is read from the cluster. In check mode it is the prediction.
  type: dict
  returned: when the cluster runs Cilium's preset, unless O(state=rendered)
  contains: *state
differences:
  description: What differed from the wanted objects or release, one value a line, with secrets redacted.
  type: list
  elements: str
  returned: with RV(after)
deferred:
  description: Why a difference was left as it is. Each reason is also shown as a warning.
  type: list
  elements: str
  returned: with RV(after)
inventory_drift:
  description: The variables to which the task gives another value than the inventory does.
  type: list
  elements: str
  returned: with RV(after)
  sample: [talos_cilium_values]
manifest:
  description: The wanted objects as YAML documents, in Helm's install order. Helm 3 and 4 give the same bytes.
  type: str
  returned: when C(talos_cni) is V(cilium)
sha256:
  description: The digest of RV(manifest).
  type: str
  returned: when C(talos_cni) is V(cilium)
version:
  description: The wanted chart version.
  type: str
  returned: when C(talos_cni) is V(cilium)
helm_values:
  description: All values that were given to helm.
  type: dict
  returned: when C(talos_cni) is V(cilium)
"""

import hashlib
from typing import cast

from ..module_utils._base.errors import Problem, Refusal
from ..module_utils._cluster import task_overrides
from ..module_utils._cluster.context import Context, Params, Result, Scope
from ..module_utils._cluster.readiness import serving_node_names
from ..module_utils._cluster.session import Session
from ..module_utils._config.render import ClusterInputs
from ..module_utils._contracts.release import HelmRelease
from ..module_utils._jobs.site.network import ensure
from ..module_utils._jobs.site.network.state import CniState, Outcome, read_state, record_rollout, wanted_release
from ..module_utils._jobs.site.network.sync import pending_changes

SCOPE: Scope = "cluster"
OPTION_VARIABLES = {"version": "talos_cilium_version", "values": "talos_cilium_values", "tunnel": "talos_cilium_tunnel"}
NEEDS_STATE = "the task's own version, values or tunnel reach the cluster only with state: present"


def run(params: Params, context: Context) -> Result:
    session, wanted = context.session, _stated(params)
    settings = session.settings
    if settings.cni != "cilium":
        if wanted in (None, "present"):
            session.warn(Problem("talos_cni", f"it is {settings.cni}, so Cilium is not installed"))
        return {"msg": f"The cluster's CNI is {settings.cni}."}
    if wanted != "rendered":
        if ensure.is_bootstrapped(session):
            return _ensure(params, context)
        remedy = "Run talos_patch and talos_bootstrap first. To render the manifest only, set state: rendered."
        problem = Problem(f"cluster {session.cluster.name}", "it is not bootstrapped, or has no secrets bundle", remedy)
        if wanted and not session.check_mode:
            raise Refusal(problem)
        session.warn(problem)
    return _rendered(session, ClusterInputs(settings.kube_proxy_mode, settings.kubernetes_version))


def _stated(params: Params) -> str | None:
    """Return the state that the task asks for, or None for the default."""
    state: str | None = params["state"]
    if params["wait"] is None:
        return state
    if state and params["wait"] == (state == "rendered"):
        raise Refusal(Problem("wait", f"it contradicts state: {state}", "Leave it out."))
    return state or ("running" if params["wait"] else "rendered")


def _rendered(session: Session, inputs: ClusterInputs) -> Result:
    release = cast(HelmRelease, wanted_release(session, inputs))
    manifest = session.manifests.inline(release, inputs.kubernetes)
    return {
        "manifest": manifest,
        "sha256": hashlib.sha256(manifest.encode()).hexdigest(),
        "version": release.chart.version.bare,
        "helm_values": release.values,
    }


def _bring_about(params: Params, context: Context, state: CniState, is_installed: bool) -> Outcome:
    """Without a state, a task with options of its own may be meant as a preview, and one with `wait` as a wait."""
    session = context.session
    if params["state"]:
        is_due = params["state"] == "present" or not is_installed
        return ensure.install_or_update(session) if is_due else Outcome()
    if params["wait"]:
        return Outcome()
    has_options = any(params[name] is not None for name in OPTION_VARIABLES)
    if has_options or task_overrides.overridden(context, [], task_overrides.CNI):
        differences = tuple(pending_changes(session, state))
        return Outcome(deferred=(NEEDS_STATE,) if differences else (), differences=differences)
    return ensure.install_or_update(session)


def _ensure(params: Params, context: Context) -> Result:
    session = context.session
    state = read_state(session)
    rendered = _rendered(session, state.inputs)
    names = serving_node_names(session.records, context.targets(session, params["nodes"]))
    if params["nodes"] is None and params["wait"] is None:
        names = sorted({*names, *ensure.answering_nodes(session)})
    before = after = ensure.read_status(session, state, names)
    outcome = _bring_about(params, context, state, before["installed"])
    result = outcome.report(session, "the change of Cilium")
    drift = task_overrides.report_drift(context, [], task_overrides.CNI)

    if not session.check_mode:
        if outcome.changed or not before["ready"]:
            ensure.wait_until_ready(session, state, names, before["owner"])
            after = ensure.read_status(session, state, names)
        record_rollout(session)
    elif outcome.changed and outcome.differences and not outcome.deferred:
        after = ensure.predicted_status(session, state, before)
    elif not before["ready"]:
        session.warn(ensure.unready_warning(session, state, names))
    result |= {"before": before, "after": after, "differences": list(outcome.differences), "inventory_drift": drift}
    if outcome.changed:
        result["diff"] = {"before": before, "after": after, "prepared": "\n".join(outcome.differences)}
    return rendered | result
