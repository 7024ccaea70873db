"""Proving that every node of a cluster can move to another contract, before any is touched."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..._base.commands import command
from ..._base.errors import Problem, certain, collecting, name_some, refuse_if_any
from ..._clients.files import ignore_file, write_new
from ..._cluster.configure.plan import Action, ConfigPlan, NodePlan, plan_nodes
from ..._cluster.durability import require_durable
from ..._cluster.endpoint.restarts import in_restart_order
from ..._cluster.record.contract import VARIABLE, ContractMove, contract_move
from ..._cluster.record.format import Record, node_key
from ..._cluster.session import Session
from ..._cluster.state import ClusterState, observe_cluster
from ..._config import paths
from ..._config.contract.proof import consequence
from ..._config.image_choice import Target, running_image
from ..._contracts.plan import Plan, Step
from ..._inventory.cluster import Node
from ..._talos.machine import Access
from .drafts import Draft, pretend_drafts

WRITE_DRAFTS = "write-contract-drafts"


@dataclass(frozen=True)
class MovePlan:
    move: ContractMove
    # For every member, whichever hosts the run is limited to.
    plan: ConfigPlan
    drafts: Mapping[Path, Draft]

    @property
    def pending(self) -> list[NodePlan]:
        return [each for each in self.plan.nodes.values() if each.move]

    @property
    def needs_canary(self) -> bool:
        return all(each.move for node, each in self.plan.nodes.items() if not node.is_controlplane)

    def live_order(self, session: Session, nodes: Sequence[Node]) -> list[NodePlan]:
        """Order the nodes that need no reboot: one worker as the canary, the control planes, and the other workers."""
        live = [each for each in self.pending if each.node in nodes and each.action is Action.APPLY]
        workers = [each for each in live if not each.node.is_controlplane]
        controlplanes = in_restart_order(session, [each.node for each in live if each.node.is_controlplane])
        first = 1 if self.needs_canary else 0
        return [*workers[:first], *(self.plan.nodes[node] for node in controlplanes), *workers[first:]]

    def live_step(self, session: Session, nodes: Sequence[Node]) -> str:
        names = [each.node.name for each in self.live_order(session, nodes)]
        if not names:
            return f"Record the move from {self.move}."
        return f"Move from {self.move} without a reboot, in this order: {name_some(names)}."

    def lines(self) -> Iterator[str]:
        hosts: dict[str, list[str]] = {}
        for each in self.pending:
            for difference in each.differences:
                text = f"{paths.show(difference.path)}: {consequence(difference, certain(each.machine.config))}"
                hosts.setdefault(text, []).append(each.node.name)
        yield f"Under contract {self.move.target} each config means what it does now{', except:' if hosts else '.'}"
        yield from (f"    {name_some(names)}: {text}." for text, names in hosts.items())

    def drafting(self, session: Session) -> list[Step]:
        """Return the step that writes the patches in their new form, if any has changed."""
        # The first line is also the progress line, so each heading must be a whole sentence without its list.
        root, lines = session.cluster.folder.root, []
        if shared := [path for path, draft in self.drafts.items() if not draft.is_ignored]:
            lines.append("Write new patch files, for you to review and commit.")
            lines += (f"    {path.relative_to(root)}" for path in shared)
        if ignored := [path for path, draft in self.drafts.items() if draft.is_ignored]:
            lines.append("Write new patch files that stay out of Git, like the old ones. Every checkout needs a copy.")
            lines += (f"    {path.relative_to(root)}" for path in ignored)
        return [Step("\n".join(lines), self._write_drafts, id=WRITE_DRAFTS, needs_lease=False)] if lines else []

    def proposal(self, session: Session) -> Plan:
        """Return the plan for a move without consent: write the new files for review, and then refuse."""
        move = self.move
        cause = f"the cluster can move from {move}, which needs consent"
        refusal = Plan(problems=[Problem(VARIABLE, cause, f"Run {move.command}, or set it to {move.source}.")])
        steps = [*self.drafting(session), Step.check(lambda: refusal, f"With consent, move from {move}.")]
        return Plan(steps, heading="Contract move", notes=list(self.lines()), is_proposal=True)

    def _write_drafts(self) -> None:
        for path, draft in self.drafts.items():
            if draft.is_ignored:
                ignore_file(path)
            write_new(path, draft.content, draft.mode)


def plan_contract_move(session: Session, record: Record) -> MovePlan | None:
    """Return None if the inventory asks for no move."""
    move = contract_move(record, session.settings)
    if move is None:
        return None
    state = observe_cluster(session, session.cluster.nodes)
    members = [node for node in session.cluster.nodes if state.probes[node].access is not Access.MAINTENANCE]
    refuse_if_any(_missing_member_problems(session, state, move))
    drafts = pretend_drafts(session, move, state)
    problems: list[Problem] = []
    with collecting(problems):
        if drafts:
            remedy = "Run the upgrade playbook in a checkout, without talos_confirm_contract. Commit what it writes."
            require_durable(session, session.cluster.folder.root, f"the patches for contract {move.target}", remedy)
    with collecting(problems):
        plan = plan_nodes(session, state, members, move=move)
        problems += _image_problems(plan, move)
    refuse_if_any(problems)
    return MovePlan(move, plan, drafts)


def _missing_member_problems(session: Session, state: ClusterState, move: ContractMove) -> Iterator[Problem]:
    """A member that stayed behind could not follow once the cluster has moved."""
    listed = {node_key(node.name): node for node in session.cluster.nodes}
    for key, entry in state.record.nodes.items():
        node = listed.get(key)
        if entry.state == "removed" or (node and state.probes[node].access is not Access.UNREACHABLE):
            continue
        reason = "it does not answer" if node else "the inventory lacks it"
        cause = f"all members move to contract {move.target}, and {reason}"
        host = node.name if node else key
        yield Problem(host, cause, f"Bring it back, or retire it with {command('remove', host)}.")


def _image_problems(plan: ConfigPlan, move: ContractMove) -> Iterator[Problem]:
    """An installer judges the config that the node runs, and a fallback has to read the one that it gets."""
    for node, each in plan.nodes.items():
        target = Target(node.settings.version, each.rendered.image)
        if not target.is_running_on(each.machine):
            running = running_image(each.machine)
            cause = f"the node is also to go from {running} to {target}, which takes a run of its own"
            remedy = f"Upgrade it under contract {move.source} first, or defer the upgrade until after the move."
            yield Problem(VARIABLE, cause, remedy, (node.name,))
