# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_strays
short_description: Name the Nodes and etcd members that the inventory lacks
description:
  - Warns of each, and changes nothing. A cluster that does not answer is passed over.
  - Run it once for the play.
extends_documentation_fragment: [bronze.talos._common, bronze.talos._common.internal]
"""

EXAMPLES = r"""
- name: Look for nodes that the inventory lacks
  bronze.talos.talos_strays:
  run_once: true
  register: found
"""

RETURN = r"""
strays:
  description: The names by which the playbook C(remove) knows them.
  type: list
  elements: str
  returned: success
hosts:
  description: For those that C(talos_nodes) names, the name, groups and variables that make a host of each.
  type: list
  elements: dict
  returned: success
"""

from typing import Any

from ..module_utils._cluster.context import Context, Params, Result, Scope
from ..module_utils._cluster.session import Session
from ..module_utils._cluster.unknown_nodes import UnknownNode, warn_of_unknown_nodes
from ..module_utils._inventory.hosts import ROLE_GROUPS

SCOPE: Scope = "play"


def run(params: Params, context: Context) -> Result:
    found = [(session, unknown) for session in context.sessions for unknown in warn_of_unknown_nodes(session)]
    named = [
        (session, unknown)
        for session, unknown in found
        if unknown.host in session.settings.nodes and not unknown.is_shadowed
    ]
    return {"strays": [unknown.host for _, unknown in found], "hosts": [_as_host(*each) for each in named]}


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
