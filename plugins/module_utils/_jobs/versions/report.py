"""A cluster's versions and its route, as the playbook versions prints and returns them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ..._base.commands import command
from ..._base.errors import Problem, merge_hosts, name_some
from ..._base.table import as_table
from ..._cluster.fleet.summary import Row
from ..._cluster.record.contract import VARIABLE as CONTRACT
from ..._cluster.record.contract import contract_move
from ..._cluster.risks.judge import TALOS, Exposure
from ..._cluster.risks.reading import withdrawn_releases
from ..._cluster.route.find import RouteFinder
from ..._cluster.route.route import Route, RouteStep
from ..._cluster.session import Session
from ..._cluster.state import ClusterState, observe_running
from ..._inventory.cluster import Node
from .components import ComponentVersions, read_components

HEADINGS = {
    "name": "COMPONENT",
    "running": "RUNS",
    "inventory": "INVENTORY",
    "newer_patch": "NEWER PATCH",
    "newest": "NEWEST",
    "source": "LISTED BY",
}


@dataclass(frozen=True)
class VersionsReport:
    cluster: str
    components: Sequence[ComponentVersions]
    route: Route
    warnings: Sequence[Problem]

    @property
    def steps(self) -> Sequence[RouteStep]:
        return self.route.steps or self.route.untested_steps

    @property
    def state(self) -> str:
        if self.route.untested_steps:
            return "needs-untested"
        if self.route.problems:
            return "no-route"
        return "behind" if self.route.steps else "current"

    def as_result(self) -> dict[str, Any]:
        return {
            "state": self.state,
            "components": [each.as_result() for each in self.components],
            "steps": list(map(self._step_result, self.steps)),
            "problems": [each.as_result() for each in self.route.problems],
            "warnings": [each.as_result() for each in self.warnings],
        }

    def _step_result(self, step: RouteStep) -> dict[str, Any]:
        text = next(each.text for each in self.components if each.system == step.component)
        return {
            "component": step.component,
            "variable": step.variable,
            "from": text(step.source),
            "to": text(step.target),
            "hosts": list(step.hosts),
            "owner": step.owner,
            "risks": [
                {"name": each.name, "refuses": each.refuses, "source": each.source, **each.problem.as_result()}
                for each in step.risks
            ],
        }

    def as_row(self) -> Row:
        return {
            "result": self.state.replace("-", " "),
            "steps": None if self.state == "no-route" else len(self.steps),
            "risks": len({risk.name for step in self.steps for risk in step.risks}),
            **{each.system: ",".join(map(each.text, each.running)) for each in self.components},
        }

    def as_text(self) -> str:
        lines = [f"Cluster {self.cluster}", as_table(list(map(_table_row, self.components)), HEADINGS)]
        for each in self.components:
            if each.listing.failure:
                lines.append(f"The releases of {each.system} could not be looked up: {each.listing.failure}.")
        lines += (f"Warning: {warning}" for warning in self.warnings)
        return "\n".join([*lines, "", *self._route_lines()])

    def _route_lines(self) -> Iterator[str]:
        if self.state == "current":
            yield f"Cluster {self.cluster} has no step to take."
            return
        if self.state == "no-route":
            yield "There is no route to the inventory's versions:"
            yield from (f"- {problem}" for problem in self.route.problems)
            return
        needs_untested = any(risk.refuses for step in self.steps for risk in step.risks)
        yield "There is no supported route. This one needs untested:" if needs_untested else "The route:"
        for number, step in enumerate(self.steps, 1):
            yield f"{number}. {_title(step)}"
            yield from (f"   {_risk_line(risk)}" for risk in step.risks)
        allow = "multi_step,untested" if needs_untested else "multi_step"
        yield f"{command('upgrade', allow=allow)} follows it."


def read_versions(session: Session, nodes: Sequence[Node]) -> VersionsReport:
    state = observe_running(session, nodes)
    finder = RouteFinder(session, nodes, state)
    components, route = list(read_components(session, nodes, finder)), finder.route()
    warnings = [*route.warnings, *_withdrawn_warnings(session, finder), *_contract_warnings(session, state)]
    warnings += (warning for each in components for warning in _unlisted_warnings(each))
    return VersionsReport(session.cluster.name, components, route, merge_hosts(warnings))


def _withdrawn_warnings(session: Session, finder: RouteFinder) -> Iterator[Problem]:
    withdrawn = withdrawn_releases(session)
    for node, machine in finder.machines.items():
        if machine.version in withdrawn:
            cause = f"it runs here, and was withdrawn as broken ({withdrawn[machine.version]})"
            yield Problem(f"{TALOS} {machine.version}", cause, "Upgrade to another release.", (node.name,))


def _contract_warnings(session: Session, state: ClusterState) -> Iterator[Problem]:
    if move := contract_move(state.record, session.settings):
        yield Problem(CONTRACT, f"the move from {move} is no step of the route", f"It takes {move.command}.")


def _unlisted_warnings(component: ComponentVersions) -> Iterator[Problem]:
    listing = component.listing
    for wanted in component.wanted:
        if listing.source and not wanted.prerelease and wanted not in (*listing.releases, *component.running):
            cause = f"the inventory asks for it, and {listing.source} does not list it"
            yield Problem(f"{component.system} {component.text(wanted)}", cause, "Check the version.")


def _table_row(component: ComponentVersions) -> Row:
    row = component.as_result()
    joined = {key: ",".join(row[key]) or None for key in ("running", "inventory")}
    return {**row, **joined, "source": row["source"] or "the collection"}


def _title(step: RouteStep) -> str:
    title = str(step)
    if len(step.hosts) not in (0, len(step.after.talos)):
        title += f", on {name_some(step.hosts)}"
    if step.is_begun:
        return f"{title}, which has begun"
    return f"{title}, which {step.owner} owns" if step.owner else title


def _risk_line(risk: Exposure) -> str:
    problem = risk.problem
    where = f" on {name_some(problem.hosts)}" if problem.hosts else ""
    source = f" See {risk.source}" if risk.source else ""
    return f"{'Risk' if risk.refuses else 'Warning'}{where}: {problem.cause}. {problem.remedy}{source}"
