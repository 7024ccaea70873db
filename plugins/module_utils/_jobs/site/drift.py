"""The work of the playbook `plan`: a report on each cluster, printed and in `out/plan.json` and `out/plan.md`."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..._base import clock
from ..._base.certificates import timestamp
from ..._base.commands import command
from ..._base.errors import TalosError
from ..._clients.files import prepare_private, write_if_changed
from ..._cluster.context import Context
from ..._cluster.session import Session
from ..._inventory.cluster import ClusterFolder, Node
from ..._inventory.hosts import hosts_by_cluster
from ..._talos.machine import Probe
from .partial_plan import despite_failing_nodes, plan_readable_nodes
from .plan_report import PlanReport
from .survey import survey_cluster


def report_on(context: Context, session: Session, nodes: Sequence[Node]) -> PlanReport:
    def attempt(given_up: Mapping[Node, Probe]) -> PlanReport:
        plan = survey_cluster(session, nodes, plan_readable_nodes, to_apply=False, given_up=given_up)
        return PlanReport(session, plan)

    report = despite_failing_nodes(session, nodes, attempt)
    context.controller.say(report.as_text(with_changes=True, with_installs=context.shows_diff))
    if report.unknown:
        context.controller.warn(
            f"The plan for cluster {session.cluster.name} is incomplete, since {report.unknown} could not be compared. "
            f"To find out why, run {command('diagnose')}."
        )
    _write(context, session.cluster.folder, content_of(report), report.as_markdown())
    return report


def content_of(report: PlanReport) -> dict[str, Any]:
    return _stamped(report.as_result(), "drift" if report.differs else "clean")


def drift_verdicts(reports: Sequence[PlanReport]) -> Iterator[str]:
    """Say why `talos_fail_on_drift` fails the run."""
    failing = [report for report in reports if report.session.settings.fail_on_drift]
    if drifted := [report.session.cluster.name for report in failing if report.has_differences]:
        yield f"Drift: cluster {', '.join(drifted)} differs from the inventory."
    for report in failing:
        if report.unknown:
            yield f"Possible drift: in cluster {report.session.cluster.name}, {report.unknown} could not be compared."


def record_failure(context: Context, name: str, error: TalosError) -> dict[str, Any]:
    """Return the content of a failed plan. It is written too, or a cron job would read the last good plan."""
    content = _stamped({"cluster": name, "error": str(error), "differs": True, "notes": [], "groups": []}, "error")
    markdown = f"# Plan for cluster {name}\n\nIt could not be made.\n\n````text\n{error}\n````\n"
    # The error that is on its way matters more than one more.
    with suppress(TalosError):
        if folder := _folder_of(context, name):
            _write(context, folder, content, markdown)
    return content


def _folder_of(context: Context, name: str) -> ClusterFolder | None:
    """Find the cluster folder as far as possible, since the inventory may be the very cause of the failure."""
    if not name:
        return None
    for host in hosts_by_cluster(context.hosts)[name]:
        with suppress(TalosError):
            stated = str(host.variables.get("talos_cluster_dir") or "").strip()
            root = Path(stated or f"clusters/{name}").expanduser().absolute()
            return ClusterFolder(root) if root.is_dir() else None
    return None


def _stamped(content: dict[str, Any], result: str) -> dict[str, Any]:
    return {"time": timestamp(clock.now()), "result": result, **content}


def _write(context: Context, folder: ClusterFolder, content: dict[str, Any], markdown: str) -> None:
    if not context.check_mode:
        out = prepare_private(folder.out)
        write_if_changed(out / "plan.json", json.dumps(context.redactor.mask(content), indent=2) + "\n")
        write_if_changed(out / "plan.md", context.redactor.mask(markdown))
