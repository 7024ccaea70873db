"""Reading a running cluster, and planning its route to the inventory's versions. Nothing here writes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

from ..._base.commands import command
from ..._base.errors import Problem, Refusal, certain, merge_hosts, name_some
from ..._base.versions import Version
from ..._base.yaml_text import dig
from ..._clients.kubernetes import NODE
from ..._config.etcd_version import etcd_version
from ..._config.image_choice import choose_image, lost_extensions
from ..._inventory.cluster import Node
from ..._talos.machine import Access, Machine
from ..._talos.machine_config import Component
from ..._talos.schematic import STOCK
from ..machines.observe import probe_problem
from ..risks.judge import KUBERNETES, NodeFacts
from ..risks.reading import read_facts, withdrawn_releases
from ..session import Session
from ..state import ClusterState, observe_running
from .charts import chart_component, installed_charts
from .inputs import KubernetesComponent, RouteInputs, TalosNode
from .planner import plan_route
from .releases import Catalog
from .route import Route


def find_route(session: Session, nodes: Sequence[Node], state: ClusterState | None = None) -> Route:
    """Plan for these nodes. `state` must have been observed with them."""
    return RouteFinder(session, nodes, state or observe_running(session, nodes)).route()


class RouteFinder:
    def __init__(self, session: Session, nodes: Sequence[Node], state: ClusterState) -> None:
        self._session, self._nodes, self._state = session, dict.fromkeys(nodes), state
        self.machines = {
            node: each for node, each in state.machines.items() if each.config and not self._is_removed(node)
        }
        self.charts = installed_charts(session)
        self.catalog = Catalog(session, self.charts)

    def route(self) -> Route:
        if problems := merge_hosts(self._unread_nodes()):
            return Route(problems=problems)
        route = plan_route(self.inputs)
        return replace(route, warnings=[*route.warnings, *self._warnings(route)])

    @cached_property
    def inputs(self) -> RouteInputs:
        session = self._session
        nodes = {node.name: self._talos_node(node, machine) for node, machine in self.machines.items()}
        facts = read_facts(session, {node.name: self._facts_of(node) for node in self.machines})
        if any(node.running < node.wanted for node in nodes.values()):
            facts = replace(facts, withdrawn=withdrawn_releases(session))
        charts = [chart_component(session, each) for each in self.charts]
        allows_untested = session.cluster.allows("untested")
        return RouteInputs(nodes, self._kubernetes(), charts, facts, self.catalog.releases, allows_untested)

    def _is_removed(self, node: Node) -> bool:
        entry = self._state.record.node(node.name)
        return entry is not None and entry.state == "removed"

    def _unread_nodes(self) -> Iterator[Problem]:
        """As in an upgrade, a node is passed over if it is not installed, or is out of service and off."""
        for node in self._nodes:
            entry, found = self._state.record.node(node.name), self._state.probes[node]
            is_off = entry is not None and entry.state != "in-service"
            if node not in self.machines and found.access is not Access.MAINTENANCE and not is_off:
                yield probe_problem(self._session, node, found)

    def _talos_node(self, node: Node, machine: Machine) -> TalosNode:
        talos = TalosNode(machine.version, node.settings.version if node in self._nodes else machine.version)
        if node.is_controlplane:
            talos = replace(talos, etcd=partial(etcd_version, certain(machine.config)))
        entry = self._state.record.node(node.name)
        if entry and entry.armed and entry.armed_in(self._session.talos.boot_id(machine.address)):
            talos = replace(talos, armed=Version.parse(entry.armed.version))
        return talos

    def _facts_of(self, node: Node) -> NodeFacts:
        """An extension that the inventory drops is gone with the first step, and exposes the node to nothing."""
        session, machine, lost = self._session, self.machines[node], list[str]()
        storage, booted = session.presets.storage(node.settings), self._state.inputs_of(node).booted
        # The upgrade itself refuses a schematic that does not fit.
        with suppress(Refusal):
            required = storage.extensions if storage else ()
            image = choose_image(node.settings, session.settings.image_factory, booted, required)
            if schematic := STOCK if image.schematic_id == STOCK.id else image.to_register:
                lost = [name.rpartition("/")[2] for name in lost_extensions(machine, schematic.extensions)]
        kept = [name for name in machine.booted.extensions if name not in lost]
        return NodeFacts(machine.version, node.is_controlplane, kept)

    def _kubernetes(self) -> KubernetesComponent:
        """The configs tell each component's version. A kubelet also has to report its own."""
        session, kubelets, versions = self._session, self._kubelets(), list[Version]()
        for node, machine in self.machines.items():
            components = dict(certain(machine.config).kubernetes_versions)
            if node not in self._nodes:
                components.pop("kubelet", None)
            elif machine.node_name in kubelets:
                versions.append(kubelets.pop(machine.node_name))
            versions += components.values()
        api_server = self._state.inputs.kubernetes
        return KubernetesComponent(
            KUBERNETES,
            "talos_kubernetes_version",
            oldest=min([api_server, *versions]),
            newest=max([api_server, *versions]),
            wanted=None if self._controlplanes_left_out else session.settings.kubernetes_version,
            api_server=api_server,
            left_behind=kubelets,
        )

    def _kubelets(self) -> dict[str, Version]:
        registered = self._session.kubernetes.find(NODE)
        reported = {each["metadata"]["name"]: dig(each, "status", "nodeInfo", "kubeletVersion") for each in registered}
        return {name: Version.parse(version) for name, version in reported.items() if version}

    @cached_property
    def _controlplanes_left_out(self) -> list[str]:
        """Return those that have yet to move, without which no other node's Kubernetes can."""
        target = self._session.settings.kubernetes_version
        return [
            node.name
            for node, machine in self.machines.items()
            if node not in self._nodes and _is_behind(certain(machine.config).kubernetes_versions, target)
        ]

    def _warnings(self, route: Route) -> Iterator[Problem]:
        if unread := tuple(
            node.name for node in self._nodes if node not in self.machines and not self._is_removed(node)
        ):
            yield Problem("the route", "it passes over a node that is off or not installed", hosts=unread)
        if left_out := self._controlplanes_left_out:
            cause = f"it is deferred, since all control planes go first and this run leaves out {name_some(left_out)}"
            yield Problem(f"Kubernetes {self._session.settings.kubernetes_version}", cause)
        for each in self.charts:
            if each.wanted and each.wanted < each.chart.version:
                cause = f"it says {each.wanted.bare}, and the route keeps the running {each.chart.version.bare}"
                remedy = f"Raise it, or go back with {command('site')}."
                yield Problem(f"{each.chart.variables}_version", cause, remedy)
        steps = route.steps or route.untested_steps
        last_steps = {step.component: step for step in steps}
        for step in steps:
            if step is not last_steps[step.component] and not step.is_begun:
                yield from filter(None, [self.catalog.warning_for(step.component, step.target)])


def _is_behind(components: Mapping[Component, Version], target: Version) -> bool:
    return any(version < target for name, version in components.items() if name != "kubelet")
