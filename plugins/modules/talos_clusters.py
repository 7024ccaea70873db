# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_clusters
short_description: List the clusters in the play
description:
  - Validates the inventory without asking any node, and picks one host of the play to stand for each cluster.
  - Run it once for the play.
extends_documentation_fragment: [bronze.talos._common, bronze.talos._common.internal]
options:
  require_nodes:
    description: Fail unless C(talos_nodes) names hosts of the play.
    type: bool
    default: false
  find_unknown:
    description:
      - Instead, warn of each Node and etcd member that the inventory lacks. A cluster that does not answer is skipped.
    type: bool
    default: false
  carry_on:
    description:
      - Do not fail for a cluster whose variables are wrong, unless all are. It gets a delegate too, and the playbook
        has to fail for it by RV(errors).
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Find the clusters
  bronze.talos.talos_clusters:
  run_once: true
  register: found

- name: Create each one's bundle
  bronze.talos.talos_secrets:
    host: "{{ item }}"
  loop: "{{ found.delegates }}"
  run_once: true
"""

RETURN = r"""
delegates:
  description: One host of the play for each cluster.
  type: list
  elements: str
  returned: without O(find_unknown)
targets:
  description: The Talos nodes of the play, narrowed to C(talos_nodes) when that is set.
  type: list
  elements: str
  returned: without O(find_unknown)
names:
  description: The name of each delegate's cluster.
  type: list
  elements: str
  returned: without O(find_unknown) and O(carry_on)
batches:
  description: Each cluster's targets, with its delegate first.
  type: list
  elements: list
  returned: without O(find_unknown) and O(carry_on)
errors:
  description: For the delegate of each cluster whose variables are wrong, the message.
  type: dict
  returned: with O(carry_on)
unknown:
  description: The names by which the playbook C(remove) knows the nodes that the inventory lacks.
  type: list
  elements: str
  returned: with O(find_unknown)
hosts:
  description: For those that C(talos_nodes) names, the name, groups and variables that make a host of each.
  type: list
  elements: dict
  returned: with O(find_unknown)
"""

from typing import Any

from ..module_utils._cluster.context import Context, Params, Result, Scope
from ..module_utils._cluster.each_cluster import each_session
from ..module_utils._cluster.fleet.workflow import may_begin
from ..module_utils._cluster.session import Session
from ..module_utils._cluster.unknown_nodes import UnknownNode, warn_of_unknown_nodes
from ..module_utils._inventory.hosts import ROLE_GROUPS, hosts_by_cluster
from ..module_utils._jobs.site.survey import delegate_of, in_batches

SCOPE: Scope = "play"


def run(params: Params, context: Context) -> Result:
    if params["find_unknown"]:
        return _unknown_nodes(context)
    context.warn_of_unknown_variables()
    if params["carry_on"]:
        return _each_by_itself(context)
    if params["require_nodes"]:
        targets = context.named_targets()
    else:
        targets = {each: context.targets(each) for each in context.sessions}
    return in_batches(targets if may_begin(context, list(targets)) else {})


def _each_by_itself(context: Context) -> Result:
    outcomes = each_session(context, lambda session: (session, context.targets(session)))
    if not outcomes.results:
        return outcomes.finish({})
    hosts, errors = hosts_by_cluster(context.hosts), {}
    for name, error in outcomes.failures.items():
        in_play = [host.name for host in hosts[name] if host.name in context.play_hosts]
        if in_play:
            errors[in_play[0]] = context.controller.explain(error)
    return {
        "delegates": [*(delegate_of(*each).name for each in outcomes.results.values() if each[1]), *errors],
        "targets": [node.name for _, nodes in outcomes.results.values() for node in nodes],
        "errors": errors,
    }


def _unknown_nodes(context: Context) -> Result:
    found = [(session, unknown) for session in context.sessions for unknown in warn_of_unknown_nodes(session)]
    named = [(session, node) for session, node in found if node.host in session.settings.nodes and not node.is_shadowed]
    return {"unknown": [unknown.host for _, unknown in found], "hosts": [_as_host(*each) for each in named]}


def _as_host(session: Session, unknown: UnknownNode) -> dict[str, Any]:
    """It gets the cluster's variables from a control plane's groups."""
    model = session.cluster.bootstrap_node
    groups = [group for group in model.groups if group not in ("all", *ROLE_GROUPS)]
    return {
        "name": unknown.host,
        "groups": [*groups, "talos_controlplane" if unknown.is_controlplane else "talos_worker"],
        "ansible_host": unknown.address,
        "talos_cluster_name": session.cluster.name,
        "talos_hostname": unknown.node_name,
        "talos_version": str(model.settings.version),
    }
