# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_info
short_description: Show the nodes of each cluster, and when its certificates expire
description:
  - Prints both as tables for each cluster in the play, and returns their rows. A node or an API that does not answer
    is shown as such, and is no error.
  - A reader's C(talos_talosconfig) and C(talos_kubeconfig) are enough; it needs no secrets bundle.
  - Run it once for the play.
extends_documentation_fragment: [bronze.talos._common, bronze.talos._common.nodes]
options:
  fail_on_unhealthy:
    description:
      - Fail if a node is not running, Ready and in service, if the API endpoint or any API server is down, if the
        controller manager or the scheduler has no leader, or if etcd, a volume, Ceph or a database is not well.
      - A reader's credentials show only the nodes, the API and etcd.
    type: bool
    default: false
  certificates:
    description: Whether to print the table of certificates too.
    type: bool
    default: true
"""

EXAMPLES = r"""
- name: Read the clusters
  bronze.talos.talos_info:
  run_once: true
  register: info

- name: Require every node to be Ready
  ansible.builtin.assert:
    that: info.clusters[talos_cluster_name].nodes | map(attribute='ready') is all
"""

RETURN = r"""
clusters:
  description:
    - For each cluster by name, its C(nodes), C(endpoint) and C(certificates).
    - Each node has C(host), C(role), C(address), C(stage), C(talos), C(schematic), C(kubernetes), C(ready), C(etcd),
      C(api) and C(service). What could not be read is null. A control plane's C(api) is V(ready) or V(down).
    - The endpoint has C(url), C(ready), its C(problem) if it is down, and in C(vip) the hosts that hold a VIP.
    - A node's C(armed) tells of an image that was installed and that its next reboot starts, and is otherwise null.
    - Each certificate has C(name), C(expires) in UTC, and the time C(left) as text.
  type: dict
  returned: success
ailments:
  description: The health problems, in words.
  type: list
  elements: str
  returned: when it fails for O(fail_on_unhealthy)
"""

from ..module_utils._cluster.context import Context, Params, Result, Scope
from ..module_utils._jobs.identity import expiry
from ..module_utils._jobs.site.status import as_table, endpoint_line, health_blockers, read_endpoint, read_status

SCOPE: Scope = "play"


def run(params: Params, context: Context) -> Result:
    context = context.with_credentials("throwaway")
    context.require_hosts("nodes", params["nodes"] or ())
    clusters, faults = {}, list[str]()
    for session in context.sessions:
        named = [node for node in session.cluster.nodes if node.name in (params["nodes"] or ())]
        rows = read_status(session, named if params["nodes"] else context.in_play(session))
        certificates = expiry.read_expiries(session, ask_kubernetes=any(row["ready"] is not None for row in rows))
        endpoint = read_endpoint(session)
        tables = [f"{as_table(rows)}\n{endpoint_line(endpoint)}"]
        if certificates and params["certificates"]:
            tables.append(as_table(certificates, expiry.HEADINGS))
        context.controller.say(f"Cluster {session.cluster.name}\n" + "\n\n".join(tables))
        clusters[session.cluster.name] = {"nodes": rows, "endpoint": endpoint, "certificates": certificates}
        if params["fail_on_unhealthy"]:
            faults += dict.fromkeys(health_blockers(session, rows, endpoint))
    if faults:
        return {"clusters": clusters, "ailments": faults, "failed": True, "msg": "\n- ".join(["Not healthy:", *faults])}
    return {"clusters": clusters}
