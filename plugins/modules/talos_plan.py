# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_plan
short_description: Compare whole clusters with the inventory
description:
  - Validates the inventory and the patches of every cluster in the play, reads the nodes in batches, and reports
    what each needs. It fails with all problems at once, and changes no node.
  - Run it once for the play.
extends_documentation_fragment: bronze.talos._common
attributes: {diff_mode: {support: full}}
options:
  purpose:
    description:
      - V(report) prints the diffs of running nodes, and in diff mode also those of new nodes. It writes all of them to
        C(out/plan.json) and C(out/plan.md), updates C(talos_metrics_file), and obeys C(talos_fail_on_drift).
      - A report goes on past a machine that cannot be read, and counts it as drift. It also goes on past a cluster
        that cannot be planned, whose C(result) is V(error), and then fails the task.
      - V(apply) prints a summary, and also refuses what could be planned but not applied.
    type: str
    choices: [report, apply]
    default: report
"""

EXAMPLES = r"""
- name: Show what would change
  bronze.talos.talos_plan:
  run_once: true
  register: plan
"""

RETURN = r"""
differs:
  description: False only if every node of every cluster was compared with the inventory, and nothing differs.
  type: bool
  returned: success, and when a report fails for drift or for a cluster
clusters:
  description:
    - For each cluster, the content of C(out/plan.json), whose C(result) is V(clean), V(drift) or V(error).
    - C(not_compared) has the reason for each host that could not be compared.
  type: list
  elements: dict
  returned: success, and when a report fails for drift or for a cluster
errors:
  description: The message for each cluster that could not be planned, by its name.
  type: dict
  returned: for a report
delegates:
  description: One host of the play for each cluster, to run cluster-wide tasks on.
  type: list
  elements: str
  returned: success
names:
  description: The name of each delegate's cluster.
  type: list
  elements: str
  returned: success
batches:
  description: For each cluster, its delegate and then its other hosts that need work.
  type: list
  elements: list
  returned: success
leads:
  description: Another name for RV(delegates).
  type: list
  elements: str
  returned: success
targets:
  description: The Talos nodes of the play, narrowed to C(talos_nodes) when that is set.
  type: list
  elements: str
  returned: success
together:
  description: Those of RV(waves) that are best left to M(bronze.talos.talos_patch_together), after all others.
  type: list
  elements: str
  returned: success
waves:
  description: The hosts that need work, cluster by cluster. Those of one wave can be configured together.
  type: list
  elements: list
  returned: success
"""

from collections.abc import Sequence
from functools import partial

from ..module_utils._cluster.configure.plan import Action
from ..module_utils._cluster.context import Context, Params, Result, Scope
from ..module_utils._cluster.each_cluster import each_session
from ..module_utils._cluster.fleet.summary import Row, say_summary
from ..module_utils._cluster.fleet.workflow import may_begin
from ..module_utils._cluster.metrics.runs import read_with_metrics
from ..module_utils._cluster.session import Session
from ..module_utils._jobs.site.drift import content_of, drift_verdicts, record_failure, report_on
from ..module_utils._jobs.site.drift_metrics import drift_metrics
from ..module_utils._jobs.site.plan_report import PlanReport
from ..module_utils._jobs.site.survey import in_batches, survey, together, wave_names

SCOPE: Scope = "play"


def run(params: Params, context: Context) -> Result:
    context = context.with_credentials("throwaway")
    context.warn_of_unknown_variables()
    if params["purpose"] == "report":
        return _report(context)
    if not may_begin(context, context.sessions):
        return _result(context, [])
    reports = [PlanReport(session, plan) for session, plan in survey(context).items()]
    for report in reports:
        context.controller.say(report.as_text(with_changes=context.shows_diff, with_installs=context.shows_diff))
    return _result(context, reports)


def _report(context: Context) -> Result:
    def plan(session: Session) -> PlanReport | None:
        nodes = context.targets(session)
        return report_on(context, session, nodes) if nodes else None

    outcomes = read_with_metrics(context, partial(each_session, context, plan), partial(drift_metrics, context))
    say_summary(context, outcomes, _summary_row)
    reports = [report for report in outcomes.results.values() if report]
    result = _result(context, reports)
    for name, error in outcomes.failures.items():
        result["clusters"].append(record_failure(context, name, error))
        result["differs"] = True
    if verdicts := list(drift_verdicts(reports)):
        result |= {"failed": True, "msg": "\n".join(verdicts)}
    return outcomes.finish(result)


def _summary_row(report: PlanReport) -> Row:
    entries = [entry for entry, hosts in report.entries.items() for _ in hosts]
    return {
        "result": content_of(report)["result"],
        "nodes": len(entries) + len(report.not_compared),
        "to_configure": sum(entry.action not in (Action.NONE, Action.WAIT) for entry in entries),
        "to_upgrade": sum(bool(entry.upgrades) or entry.action is Action.WAIT for entry in entries),
        "not_compared": len(report.not_compared),
    }


def _result(context: Context, reports: Sequence[PlanReport]) -> Result:
    waves = wave_names(report.waves for report in reports)
    targets = {report.session: context.targets(report.session) for report in reports}
    found = in_batches(targets, busy={name for wave in waves for name in wave})
    return {
        **found,
        "differs": any(report.differs for report in reports),
        "clusters": list(map(content_of, reports)),
        "leads": found["delegates"],
        "together": [node.name for report in reports for node in together(report.plan, context.controller.forks)],
        "waves": waves,
    }
