"""The plan as text, as data and as Markdown. Nodes with the same diff share an entry."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ..._base.errors import name_some
from ..._base.parallel import in_parallel
from ..._cluster.configure.leaders import leader_problems
from ..._cluster.configure.plan import Action, ConfigPlan, NodePlan, pending_upgrades
from ..._cluster.endpoint.restarts import sole_server
from ..._cluster.endpoint.vip import vip_holders
from ..._cluster.machines.install_disk import describe_install
from ..._cluster.machines.observe import read_disks
from ..._cluster.session import Session
from ..._cluster.state import ClusterState, Phase
from ..._config import impact
from ..._config.changes import Change, describe
from ..._inventory.cluster import Node
from ..._talos.forms import install_disk_of
from .cluster_warnings import cluster_warnings
from .network.review import network_drift
from .partial_plan import PartialPlan
from .survey import waves_of


@dataclass(frozen=True)
class Entry:
    action: Action
    changes: tuple[Change, ...]
    upgrades: tuple[str, ...]
    # What a staged config that the inventory does not ask for would change at the next boot.
    stale: tuple[Change, ...]
    kept_disk: str | None
    # What is done in Kubernetes once the node has its config.
    follow_ups: tuple[str, ...]

    @classmethod
    def of(cls, session: Session, plan: NodePlan) -> "Entry":
        # Each new node gets its own name, which would make as many entries as nodes.
        is_new = plan.machine.is_new
        shown = (each for each in plan.differences if not (is_new and impact.concerns(each, impact.HOSTNAME)))
        talos = plan.machine.version.series
        changes = tuple(describe(difference, plan.rendered.patches, talos) for difference in shown)
        stale = tuple(describe(difference, (), talos) for difference in plan.stale)
        upgrades, follow_ups = tuple(pending_upgrades(session, plan)), (plan.follow_ups | plan.unfinished).in_words()
        return cls(plan.action, changes, upgrades, stale, plan.machine.kept_disk, tuple(follow_ups))

    @property
    def differs(self) -> bool:
        return self.action is not Action.NONE or bool(self.upgrades or self.follow_ups)

    @property
    def headline(self) -> str:
        parts = ["config is up to date" if self.action is Action.NONE and self.differs else self.action.value]
        if self.kept_disk:
            parts = [f"will be configured, but not installed: it keeps the Talos on {self.kept_disk}"]
        if self.stale:
            paths = name_some([change.path for change in self.stale])
            parts.append(f"a staged config that the next boot would apply is dropped ({paths})")
        if self.follow_ups:
            parts.append(f"then {'; '.join(self.follow_ups)}")
        if self.upgrades:
            parts.append(f"waiting for the upgrade playbook: {'; '.join(self.upgrades)}")
        return "; ".join(parts)

    def diff_lines(self) -> Iterator[str]:
        for change in self.changes:
            yield from change.lines(with_impact=self.action is not Action.INSTALL)


class PlanReport:
    def __init__(self, session: Session, plan: ConfigPlan) -> None:
        self.session = session
        self.plan = plan
        self.entries: dict[Entry, list[str]] = {}
        for node, node_plan in plan.nodes.items():
            self.entries.setdefault(Entry.of(session, node_plan), []).append(node.name)
        not_compared = plan.not_compared if isinstance(plan, PartialPlan) else {}
        self.not_compared = {node.name: reason for node, reason in not_compared.items()}
        nodes = list(dict.fromkeys([*plan.nodes, *plan.skipped, *not_compared]))
        self._pending = list(_pending_for_cluster(session, plan.state, nodes))
        self.waves = waves_of(session, plan)
        self._endpoint_notes = _endpoint_notes(session, plan)
        blank = [node for node, each in plan.nodes.items() if each.machine.is_new and not each.machine.kept_disk]
        erased = in_parallel(lambda node: _erased_disk(session, plan.nodes[node]), blank)
        self._erased = {node.name: disk for node, disk in erased.items()}

    @property
    def has_differences(self) -> bool:
        return bool(self._pending) or any(entry.differs for entry in self.entries)

    @property
    def unknown(self) -> str:
        """Name all that could not be compared, if anything."""
        parts = [name_some(list(self.not_compared))] if self.not_compared else []
        if self.plan.state.phase is Phase.API_DOWN:
            parts.append("the objects in Kubernetes")
        return " and ".join(parts)

    @property
    def differs(self) -> bool:
        """Unknown is not safe, so what was not compared counts."""
        return self.has_differences or bool(self.unknown)

    @property
    def notes(self) -> list[str]:
        unexplained = self.not_compared.keys() - {node.name for node in self.plan.skipped}
        notes = [f"{host}: not compared: {why}" for host, why in self.not_compared.items() if host in unexplained]
        if self.plan.state.phase is Phase.API_DOWN:
            notes.append("The Kubernetes API does not answer, so only the nodes' configs were compared.")
        notes += self._pending
        if not self.session.has_bundle:
            notes.append("There is no secrets bundle yet, so this plan was made with a throw-away one.")
        skipped: dict[str, list[str]] = {}
        for node, reason in self.plan.skipped.items():
            skipped.setdefault(reason, []).append(node.name)
        return [*notes, *(f"Skipped {name_some(names)}: {reason}." for reason, names in skipped.items())]

    def as_result(self) -> dict[str, Any]:
        return {
            "cluster": self.session.cluster.name,
            "phase": self.plan.state.phase.name.lower(),
            "differs": self.differs,
            "notes": self.notes,
            "endpoint": self._endpoint_notes,
            "skipped": {node.name: reason for node, reason in self.plan.skipped.items()},
            "not_compared": self.not_compared,
            "erased_disks": self._erased,
            "groups": [
                {
                    "hosts": hosts,
                    "action": entry.action.name.lower(),
                    "waits_for_upgrade": list(entry.upgrades),
                    "follow_ups": list(entry.follow_ups),
                    "staged": [change.path for change in entry.stale],
                    "changes": [change.as_result() for change in entry.changes],
                }
                for entry, hosts in self.entries.items()
            ],
        }

    def as_text(self, *, with_changes: bool, with_installs: bool) -> str:
        """The flags select the diffs of running nodes and of new ones. A change that has to wait is always shown."""
        lines = [f"Cluster {self.session.cluster.name} is {self.plan.state.phase.value}.", *self.notes]
        lines += self._endpoint_notes
        # Nodes whose diffs are left out share a line, if their headline is the same.
        blocks: dict[tuple[str, tuple[str, ...]], list[str]] = {}
        for entry, hosts in self.entries.items():
            wanted = with_installs if entry.action is Action.INSTALL else with_changes
            diff = tuple(entry.diff_lines()) if wanted or entry.action is Action.WAIT else ()
            blocks.setdefault((entry.headline, diff), []).extend(hosts)
        for (headline, diff), hosts in blocks.items():
            lines.append(f"{name_some(hosts)}: {headline}")
            lines += (f"    {line}" for line in [*self._erasures(hosts), *diff])
        if with_changes and not with_installs and any(entry.action is Action.INSTALL for entry in self.entries):
            lines.append("Add --diff to see the new nodes' configs.")
        return "\n".join(lines)

    def as_markdown(self) -> str:
        verdicts = ["The cluster differs from the inventory."] if self.has_differences else []
        if self.unknown:
            verdicts.append(f"The plan is incomplete, since {self.unknown} could not be compared with the inventory.")
        blocks = [f"# Plan for cluster {self.session.cluster.name}", *(verdicts or ["Nothing differs."]), *self.notes]
        blocks += self._endpoint_notes
        for entry, hosts in self.entries.items():
            blocks += [f"## {name_some(hosts)}", f"{entry.headline[0].upper()}{entry.headline[1:]}."]
            if erasures := self._erasures(hosts):
                blocks.append("\n".join(f"- {line}" for line in erasures))
            if entry.changes:
                blocks.append("\n".join(["````diff", *entry.diff_lines(), "````"]))
        return "\n\n".join(blocks) + "\n"

    def _erasures(self, hosts: list[str]) -> list[str]:
        return [f"{host} erases {self._erased[host]}" for host in hosts if host in self._erased]


def _erased_disk(session: Session, plan: NodePlan) -> str:
    wanted = install_disk_of(plan.rendered.config, plan.node.settings.install_disk)
    return describe_install(wanted, list(read_disks(session.talos, plan.machine.probe)))


def _endpoint_notes(session: Session, plan: ConfigPlan) -> list[str]:
    """Say what site.yml does to the API endpoint."""
    restarting = [node for node, each in plan.nodes.items() if each.restarts_api_server]
    changing = [each for node, each in plan.nodes.items() if node.is_controlplane and each.action is Action.APPLY]
    handing_over = [each.node for each in changing if each.restarts_api_server or each.can_cut_off]
    if plan.state.phase is not Phase.RUNNING or not handing_over:
        return []
    if sole := sole_server(session, plan.state.controlplane_members):
        return [sole.announcement(["restarts its API server"])] if sole.node in restarting else []
    return [
        f"{node.name} holds the VIP. It goes last, and first restarts its kubelet to hand the VIP over."
        for node in vip_holders(session.talos, handing_over)
    ]


def _pending_for_cluster(session: Session, state: ClusterState, nodes: Sequence[Node]) -> Iterator[str]:
    settings = session.settings
    if state.phase is Phase.NEW:
        yield f"etcd will be bootstrapped on {session.cluster.bootstrap_node.name}."
        yield f"Kubernetes {settings.kubernetes_version} will answer at {settings.endpoint}."
    if state.inputs.kube_proxy != settings.kube_proxy_mode:
        yield f"kube-proxy will be switched from {state.inputs.kube_proxy} to {settings.kube_proxy_mode}."
    yield from network_drift(session, state)
    if state.phase is Phase.RUNNING:
        yield from cluster_warnings(session, state, nodes)
        yield from map(str, leader_problems(session))
