# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_versions
short_description: Show each cluster's versions, and the route to those of the inventory
description:
  - For each cluster in the play, it prints what runs, which later releases exist, the shortest supported route to the
    inventory's versions, and the known risks on it. It also returns all of that.
  - It asks the Image Factory and the charts' repositories for their releases. If one does not answer, it says so, and
    takes the collection's own data. Neither that nor a missing route is an error.
  - It takes no lock, and writes nothing to the cluster.
  - Run it once for the play.
extends_documentation_fragment: [bronze.talos._common, bronze.talos._common.nodes]
"""

EXAMPLES = r"""
- name: Plan the routes
  bronze.talos.talos_versions:
  run_once: true
  register: versions

- name: Require a supported route
  ansible.builtin.assert:
    that: versions.clusters[talos_cluster_name].state in ['current', 'behind']
"""

RETURN = r"""
clusters:
  description:
    - For each cluster by name, its C(state), C(components), C(steps), C(problems) and C(warnings).
    - The state is V(current), V(behind), V(needs-untested) or V(no-route). The last two have C(problems).
    - Each component has its C(name), the lists C(running) and C(inventory), and C(newer_patch) and C(newest) if they
      are known. C(source) is the address that has listed its releases, and C(failure) says why none has.
    - Each step has C(component), C(variable), C(from), C(to), the C(hosts) whose Talos moves, the C(owner) of a chart
      that the collection does not move by itself, and C(risks).
    - Each problem, warning and risk has C(subject), C(cause), C(remedy) and C(hosts). A risk also has its C(name) and
      C(source), and whether it C(refuses) the step without V(untested).
  type: dict
  returned: always
errors:
  description: By name, why a cluster could not be read, as when its API is down. The task then fails.
  type: dict
  returned: always
"""

from ..module_utils._cluster.context import Context, Params, Result, Scope
from ..module_utils._cluster.each_cluster import each_session
from ..module_utils._cluster.fleet.summary import say_summary
from ..module_utils._cluster.session import Session, write_rules
from ..module_utils._jobs.versions.report import VersionsReport, read_versions

SCOPE: Scope = "play"


def run(params: Params, context: Context) -> Result:
    context.require_hosts("nodes", params["nodes"] or ())

    def show(session: Session) -> VersionsReport:
        with write_rules(is_read_only=True):
            report = read_versions(session, context.targets(session, params["nodes"] or None))
        context.controller.say(report.as_text())
        return report

    outcomes = each_session(context, show)
    say_summary(context, outcomes, VersionsReport.as_row)
    return outcomes.finish({"clusters": {name: each.as_result() for name, each in outcomes.results.items()}})
