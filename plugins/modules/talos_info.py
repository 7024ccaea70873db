# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_info
short_description: Show the state of each cluster, and say whether it is healthy
description:
  - For each cluster in the play, it prints the nodes, etcd's size, the newest snapshot, the run in progress, the
    certificates, and each finding of a diagnosis in one line. It also returns all of that.
  - It reads several clusters side by side, and ends with one table for all of them.
  - With O(nodes), it leaves out the clusters that have none of them.
  - A node or an API that does not answer is shown as such, and is no error.
  - A reader's C(talos_talosconfig) and C(talos_kubeconfig) are enough; it needs no secrets bundle.
  - It updates C(talos_metrics_file), if that is set.
  - Run it once for the play.
extends_documentation_fragment: [bronze.talos._common, bronze.talos._common.nodes]
options:
  fail_on_unhealthy:
    description:
      - Fail if a cluster is not healthy, which means that it has a finding that is more than a warning.
      - What is read, printed and returned is the same without this option.
    type: bool
    default: false
  certificates:
    description: Whether to print the table of certificates too.
    type: bool
    default: true
  brief:
    description: Print only the nodes, the endpoint and the findings. The result is the same.
    type: bool
    default: false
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
    - For each cluster by name, its C(nodes), C(endpoint), C(etcd), C(snapshot), C(run), C(pause),
      C(certificates), C(findings), C(unread) and whether it is C(healthy).
    - Each node has C(host), C(role), C(address), C(stage), C(talos), C(schematic), C(kubernetes), C(ready), C(etcd),
      C(api) and C(service). What could not be read is null. A control plane's C(api) is V(ready) or V(down).
    - The endpoint has C(url), C(ready), its C(problem) if it is down, and in C(vip) the hosts that hold a VIP.
    - A node's C(armed) tells of an image that was installed and that its next reboot starts, and is otherwise null.
    - Each certificate has C(name), C(expires) in UTC, and the time C(left) as text.
    - C(etcd) lists each C(member) with its C(size), the part that is C(in_use), and its C(quota), in bytes.
    - The snapshot has a C(state) of V(found), V(none) or V(unknown), and its C(file), C(taken) and C(age_seconds).
    - The run has a C(state) of V(running), V(dead), V(idle) or V(unknown), its C(owner), C(playbook) and C(since),
      the C(hosts) that it has in maintenance, and their C(wave) out of C(waves).
    - C(pause) says C(by) whom and C(since) when the cluster is paused, and is otherwise null.
    - Each finding has C(code), C(layer), C(severity), C(hosts), C(cause), C(evidence), C(next) and C(symptoms).
    - C(unread) has each subject that could not be read, with the reason.
  type: dict
  returned: always
ailments:
  description: The health problems, in words.
  type: list
  elements: str
  returned: when a cluster is not healthy
errors:
  description: By name, why a cluster could not be shown at all, as for a wrong variable. The task then fails.
  type: dict
  returned: always
"""

from functools import partial

from ..module_utils._cluster.context import Context, Params, Result, Scope
from ..module_utils._cluster.each_cluster import each_session
from ..module_utils._cluster.fleet.summary import say_summary
from ..module_utils._cluster.metrics.runs import read_with_metrics
from ..module_utils._cluster.session import Session
from ..module_utils._jobs.site.status.metrics import status_metrics
from ..module_utils._jobs.site.status.report import Status, read_status

SCOPE: Scope = "play"


def run(params: Params, context: Context) -> Result:
    context = context.with_credentials("throwaway")
    context.require_hosts("nodes", params["nodes"] or ())

    def show(session: Session) -> Status | None:
        named = [node for node in session.cluster.nodes if node.name in (params["nodes"] or ())]
        if params["nodes"] and not named:
            return None
        shown = named if params["nodes"] else context.in_play(session)
        status = read_status(session, shown, with_certificates=params["certificates"], is_brief=params["brief"])
        context.controller.say(status.text)
        return status

    write_metrics = partial(status_metrics, is_brief=params["brief"])
    outcomes = read_with_metrics(context, partial(each_session, context, show), write_metrics)
    say_summary(context, outcomes, Status.summary_row)
    statuses = {name: status for name, status in outcomes.results.items() if status}
    result: Result = {"clusters": {name: status.result for name, status in statuses.items()}}
    problems = [
        f"cluster {name}: {problem}" if len(statuses) + len(outcomes.failures) > 1 else problem
        for name, status in statuses.items()
        for problem in status.problems
    ]
    if problems:
        result["ailments"] = problems
    if problems and params["fail_on_unhealthy"]:
        result |= {"failed": True, "msg": "\n- ".join(["Not healthy:", *problems])}
    return outcomes.finish(result)
