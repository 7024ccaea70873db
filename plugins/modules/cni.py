# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: cni
short_description: Bring a running cluster's network in line with the inventory
description:
  - Runs one step of the roles C(bronze.talos.cni) and C(bronze.talos.gitops), which show the order of the steps.
  - Talos creates the objects of its inline manifest and never updates them. This module maintains them until it has
    handed Cilium over to Argo CD or Flux.
  - Run it on one host of each cluster.
extends_documentation_fragment: [bronze.talos._common, bronze.talos._common.nodes]
attributes: {diff_mode: {support: partial, details: Only V(sync) and V(apply_objects) show a diff.}}
requirements:
  - helm
options:
  step:
    description:
      - V(protect_record) installs the ValidatingAdmissionPolicy C(bronze-talos-record), or removes it if
        C(talos_admission_guard) is false. The policy denies deleting the cluster record, and the edits to it that the
        modules would refuse.
      - V(sync) rolls out the C(talos_cilium_*) variables. After the hand-over it changes the controller's release
        instead. If your Git owns that, it writes C(gitops/cilium.yaml) and tells you to commit it. It refuses a
        downgrade, a skipped minor version, and a C(talos_cni) that contradicts the cluster record.
      - V(switch_kube_proxy) moves the cluster to the mode in C(talos_kube_proxy), if C(talos_confirm_kube_proxy)
        names that mode. The new side is verified on every node before the old side goes down. No node reboots.
      - V(wait) waits until the nodes in service are Ready, and fails for one that never joined. With
        C(talos_cni=unmanaged) they only have to register. Then it waits until the controller manager and the
        scheduler each have a leader. It does not wait in check mode.
      - V(apply_objects) applies the manifests in the cluster folder's C(cilium/), and deletes the objects that have
        left it, apart from CRDs and namespaces. It never writes an object that Git or Helm owns.
      - V(hand_over) moves Cilium from Talos to the controller in C(talos_gitops), and refuses if a pod would be
        replaced. An interrupted hand-over continues where it stopped.
    type: str
    choices: [protect_record, sync, switch_kube_proxy, wait, apply_objects, hand_over]
    required: true
  restarted:
    description: For V(wait), the hosts that may just have booted. Only a status from the present boot counts for them.
    type: list
    elements: str
    default: []
"""

EXAMPLES = r"""
- name: Roll out a change of talos_cilium_values
  bronze.talos.cni:
    step: sync
  run_once: true

- name: Let Cilium replace kube-proxy
  bronze.talos.cni:
    step: switch_kube_proxy
  run_once: true
  vars:
    talos_confirm_kube_proxy: replaced
"""

RETURN = r"""
differences:
  description: What differed from the inventory or the folder, one value a line, with secrets redacted.
  type: list
  elements: str
  returned: for V(sync) and V(apply_objects)
deferred:
  description: Why work was left for a later run. Each reason is also shown as a warning.
  type: list
  elements: str
  returned: except for V(protect_record) and V(wait)
nodes:
  description: The Kubernetes names of the nodes that were waited for.
  type: list
  elements: str
  returned: for V(wait)
phase:
  description: Where the hand-over stands now.
  type: str
  choices: [pending, started, adopted, done]
  returned: for V(hand_over)
changed_hosts:
  description: The control planes whose config changed.
  type: list
  elements: str
  returned: for V(switch_kube_proxy) and V(hand_over)
"""

from ..module_utils._base.commands import command
from ..module_utils._base.errors import refuse_if_any
from ..module_utils._cluster.configure.first_build import missing_node_problems
from ..module_utils._cluster.configure.leaders import require_leaders
from ..module_utils._cluster.context import Context, Params, Result, Scope
from ..module_utils._cluster.readiness import node_blockers, serving_node_names
from ..module_utils._cluster.stale_status import StalePods, stale_node_blockers
from ..module_utils._engine import runner
from ..module_utils._jobs.site.network.admission import ensure_guard
from ..module_utils._jobs.site.network.handover import HandOver
from ..module_utils._jobs.site.network.kube_proxy import SwitchKubeProxy
from ..module_utils._jobs.site.network.own_objects import apply_objects
from ..module_utils._jobs.site.network.state import Outcome, read_state
from ..module_utils._jobs.site.network.sync import sync_cni


def _protect_record(params: Params, context: Context) -> Result:
    return {"changed": ensure_guard(context.session)}


def _sync(params: Params, context: Context) -> Result:
    session = context.session
    return _with_differences(context, sync_cni(session), f"the change of {session.network.name}")


def _switch_kube_proxy(params: Params, context: Context) -> Result:
    session = context.session
    operation = SwitchKubeProxy(session, context.targets(session, params["nodes"]))
    outcome = Outcome(runner.run(operation).changed, operation.deferred)
    return {"changed_hosts": [], **operation.returned, **outcome.report(session, "the rest of the kube-proxy switch")}


def _wait(params: Params, context: Context) -> Result:
    session = context.session
    nodes = context.targets(session, params["nodes"])
    names = serving_node_names(session.records, nodes)
    if not session.check_mode:
        refuse_if_any(missing_node_problems(session.records, nodes))
        need_ready = session.network.comes_with_the_cluster
        left = f"They have their configs. See {command('status')}."
        record = session.records.read()
        entries = {node: record.node(node.name) for node in nodes if record and node.name in params["restarted"]}
        restarted = {node: entry.node_name for node, entry in entries.items() if entry and entry.node_name in names}
        if restarted:
            stale_pods = StalePods(session, restarted)
            session.wait("the kubelets", lambda: stale_node_blockers(session, restarted), left=left)
            session.wait("the pods' statuses", stale_pods.blockers, left=left)
        session.wait("the nodes", lambda: node_blockers(session.kubernetes, names, need_ready=need_ready), left=left)
        # A control plane that an earlier run broke counts as up to date, and its Node is Ready.
        require_leaders(session)
    return {"nodes": names}


def _apply_objects(params: Params, context: Context) -> Result:
    return _with_differences(context, apply_objects(context.session, read_state(context.session)), "a manifest")


def _hand_over(params: Params, context: Context) -> Result:
    session = context.session
    operation = HandOver(session, context.targets(session, params["nodes"]))
    outcome = Outcome(runner.run(operation).changed, operation.deferred)
    record = session.records.read() or read_state(session).record
    result = outcome.report(session, f"the hand-over to {session.gitops.name}")
    return {"changed_hosts": [], **operation.returned, **result, "phase": record.handover}


def _with_differences(context: Context, outcome: Outcome, subject: str) -> Result:
    result = {**outcome.report(context.session, subject), "differences": list(outcome.differences)}
    return {**result, "diff": {"prepared": "\n".join(outcome.differences)}} if context.shows_diff else result


STEPS = {
    "protect_record": _protect_record,
    "sync": _sync,
    "switch_kube_proxy": _switch_kube_proxy,
    "wait": _wait,
    "apply_objects": _apply_objects,
    "hand_over": _hand_over,
}
SCOPE: Scope = "cluster"


def run(params: Params, context: Context) -> Result:
    return STEPS[params["step"]](params, context)
