"""What a module's run() is given beside its parameters."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Literal

from .._base.controller import Controller
from .._base.errors import Problem, Refusal, TalosError, did_you_mean, refuse_if_any
from .._base.proxy import ProxyAddress
from .._clients.transport import Transport
from .._config.redaction import Redactor
from .._contracts.presets import Presets
from .._inventory.cluster import Cluster, Node
from .._inventory.hosts import InventoryHost, duplicate_problems, load_clusters, unknown_variables
from .._inventory.settings import parse_variables
from .._inventory.variables.proxy import ProxyVariable
from .diagnosis.failures import add_findings, with_findings
from .machines.names import with_addresses
from .repository.secret_files import protect_secret_files
from .route_pins import Pins, read_pins
from .session import Credentials, Session

Params = dict[str, Any]
Result = dict[str, Any]

# How much of the inventory a module sees. Reading every host's variables for every host would be quadratic, so
# `node`, the default, has only the task's host and its control planes; `cluster` its cluster; `play` each in the play.
Scope = Literal["node", "cluster", "play"]


@dataclass
class Context:
    presets: Presets
    controller: Controller
    transport: Transport
    redactor: Redactor
    check_mode: bool
    shows_diff: bool
    scope: Scope
    # The host that the task is for, and its variables, which are evaluated as they are read.
    host: str
    variables: Mapping[str, Any]
    # All hosts of the play that have not failed, which is what `--limit` leaves.
    play_hosts: Sequence[str]
    read_hosts: Callable[[Scope], list[InventoryHost]]
    # The same run with the inventory of the checkout in a folder, which is the working directory meanwhile.
    elsewhere: Callable[[Path], AbstractContextManager["Context"]] | None = None
    # Set before the first session is used, it keeps even DNS from being asked.
    is_offline: bool = False
    credentials: Credentials = "any"
    _opened: list[Session] = field(default_factory=list)

    @cached_property
    def hosts(self) -> list[InventoryHost]:
        return self.read_hosts(self.scope)

    @cached_property
    def sessions(self) -> list[Session]:
        clusters = self.load(self.hosts)
        for cluster in clusters:
            self.exempt_names(cluster)
        return [self.start(cluster) for cluster in clusters]

    def load(self, hosts: Sequence[InventoryHost]) -> list[Cluster]:
        return self._load(hosts, with_all_workers=self.scope != "node")

    def start(self, cluster: Cluster) -> Session:
        """Open a session that is closed with this task. During a route, it has the versions of the present step."""
        return self.start_with(cluster, read_pins(self.controller, cluster))

    def start_with(self, cluster: Cluster, pins: Pins | None) -> Session:
        self.exempt_names(cluster)

        def pinned(loaded: Cluster) -> Cluster:
            return pins.applied_to(loaded) if pins else loaded

        options: dict[str, Any] = {"patch_files": pins.patch_files} if pins else {}
        if self.scope == "node":
            options["all_nodes"] = cache(
                lambda: pinned(self._load(self.read_hosts("cluster"), with_all_workers=True)[0]).nodes
            )
        session = self.open(pinned(cluster), self.check_mode, **options)
        self._opened.append(session)
        protect_secret_files(session)
        return session

    def warn_of_unknown_variables(self) -> None:
        for problem in unknown_variables(self.hosts, self.presets.schema):
            self.controller.warn(str(problem))

    def _load(self, hosts: Sequence[InventoryHost], *, with_all_workers: bool) -> list[Cluster]:
        clusters = load_clusters(hosts, self.presets.schema, with_all_workers=with_all_workers)
        if self.is_offline:
            return clusters
        clusters = [with_addresses(each, self._through(each.settings.proxy), self.controller) for each in clusters]
        refuse_if_any(duplicate_problems([node for each in clusters for node in each.nodes], clusters))
        return clusters

    @cached_property
    def host_proxy(self) -> ProxyAddress | None:
        """Return the `talos_proxy` of the task's host, for work that has no cluster yet."""
        return parse_variables(ProxyVariable, {"talos_proxy": self.variables.get("talos_proxy")}).proxy

    @cached_property
    def host_transport(self) -> Transport:
        return self._through(self.host_proxy)

    def _through(self, proxy: ProxyAddress | None) -> Transport:
        if proxy is None:
            return self.transport
        self.redactor.learn_values([proxy.password])
        return self.transport.through(proxy)

    def with_credentials(self, credentials: Credentials) -> "Context":
        """Return the same task with sessions of its own, which are closed together with this one's."""
        return replace(self, credentials=credentials)

    def exempt_names(self, cluster: Cluster) -> None:
        names = (name for node in cluster.nodes for name in (node.name, node.address, node.role))
        self.redactor.exempt([cluster.name, cluster.settings.endpoint, str(cluster.folder.root), *names])

    def open(self, cluster: Cluster, check_mode: bool, **options: Any) -> Session:
        tools = self.presets, self.controller, self._through(cluster.settings.proxy), self.redactor
        return Session(
            cluster, *tools, check_mode, credentials=self.credentials, with_findings=with_findings, **options
        )

    def explain(self, error: TalosError) -> str:
        """Return the message with which the task fails. If a diagnosis can tell why, it ends with the findings."""
        for session in self._opened:
            add_findings(session, error)
        return self.controller.explain(error)

    @property
    def session(self) -> Session:
        """Return the session for the cluster of the task's host."""
        return next(each for each in self.sessions if any(node.name == self.host for node in each.cluster.nodes))

    @property
    def node(self) -> Node:
        return self.session.cluster.node(self.host)

    def in_play(self, session: Session) -> list[Node]:
        hosts = set(self.play_hosts)
        return [node for node in session.cluster.nodes if node.name in hosts]

    def require_hosts(self, subject: str, names: Sequence[str], groups: Collection[str] = ()) -> None:
        """A name that matches nothing would make a check pass that looked at no node."""
        known = self.controller.host_names() | {"localhost", *groups}
        refuse_if_any(
            Problem(subject, f"the inventory has no host {name}", did_you_mean(name, known))
            for name in names
            if name not in known
        )

    def targets(self, session: Session, among: Sequence[str] | None = None) -> list[Node]:
        """Return the cluster's nodes in the play, or among the given hosts, narrowed by `talos_nodes`."""
        named = session.settings.nodes
        self.require_hosts("talos_nodes", named, self.controller.group_names())
        self.require_hosts("nodes", among or ())
        hosts, names = set(self.play_hosts if among is None else among), set(named)
        return [node for node in session.cluster.nodes if node.name in hosts and (not names or node.is_among(names))]

    def named_targets(self) -> dict[Session, list[Node]]:
        """Return the nodes in `talos_nodes`, for playbooks that must never act on all nodes by default."""
        named = {name for session in self.sessions for name in session.settings.nodes}
        if not named:
            raise Refusal(Problem("talos_nodes", "it must name the hosts to act on", "Add -e talos_nodes=w1,w2."))
        groups = self.controller.group_names()
        found = {session: self.targets(session) for session in self.sessions if session.settings.nodes}
        matched = {name for nodes in found.values() for node in nodes for name in (node.name, *node.groups)}
        missing = sorted(named - matched)
        causes = (f"{name} {'has no' if name in groups else 'is not a'} Talos node in this play" for name in missing)
        refuse_if_any(Problem("talos_nodes", cause, "Check --limit.") for cause in causes)
        return {session: nodes for session, nodes in found.items() if nodes}

    def close(self) -> None:
        for session in self._opened:
            session.close()
