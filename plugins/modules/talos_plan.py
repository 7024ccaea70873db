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
        C(out/plan.json) and C(out/plan.md), and obeys C(talos_fail_on_drift).
        If it fails, the file's C(result) is V(error).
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
  description: Whether any cluster differs from the inventory.
  type: bool
  returned: success
clusters:
  description: For each cluster, the content of C(out/plan.json), whose C(result) is V(clean) or V(drift).
  type: list
  elements: dict
  returned: success
delegates:
  description: One host of the play for each cluster, to run cluster-wide tasks on.
  type: list
  elements: str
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
  description: The hosts that need work. Those of one wave can be configured together.
  type: list
  elements: list
  returned: success
"""

from ..module_utils._base.errors import TalosError
from ..module_utils._cluster.context import Context, Params, Result, Scope
from ..module_utils._jobs.site.plan_report import PlanReport, stamped, write_failure, write_plan
from ..module_utils._jobs.site.survey import delegate_of, side_by_side, survey, together, waves_of

SCOPE: Scope = "play"


def run(params: Params, context: Context) -> Result:
    context = context.with_credentials("throwaway")
    is_report = params["purpose"] == "report"
    writes = is_report and not context.check_mode
    try:
        plans = survey(context, to_apply=not is_report)
        reports = {session: PlanReport(session, plan) for session, plan in plans.items()}
    except Exception as error:
        if writes:
            write_failure(context, str(error) if isinstance(error, TalosError) else "See the run's output.")
        raise
    contents = {
        each: stamped(report.as_result(), "drift" if report.differs else "clean") for each, report in reports.items()
    }
    for session, report in reports.items():
        text = report.as_text(with_changes=is_report or context.shows_diff, with_installs=context.shows_diff)
        context.controller.say(text)
        if writes:
            write_plan(session.cluster.folder, context.redactor, contents[session], report.as_markdown())
    delegates = [delegate_of(session, context.targets(session)).name for session in plans]
    result = {
        "differs": any(report.differs for report in reports.values()),
        "clusters": list(contents.values()),
        "delegates": delegates,
        "leads": delegates,
        "targets": [node.name for session in plans for node in context.targets(session)],
        "together": [node.name for plan in plans.values() for node in together(plan, context.controller.forks)],
        "waves": side_by_side([waves_of(session, plan) for session, plan in plans.items()]),
    }
    drifted = [each.cluster.name for each, report in reports.items() if report.differs and each.settings.fail_on_drift]
    if is_report and drifted:
        return {**result, "failed": True, "msg": f"Drift: cluster {', '.join(drifted)} differs from the inventory."}
    return result
