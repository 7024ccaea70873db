"""What a running node needs of a roll, and what speaks against it."""

from collections.abc import Iterator
from dataclasses import dataclass

from ..._clients.image_factory import read_schematic
from ..._config.impact import Impact
from ..._model.cluster import Node
from ..._model.errors import Problem, Refusal, refuse_if_any
from ..._model.schematic import STOCK
from ..._model.turns import Turn, turn_of
from ..._model.upgrade import Target, extension_problems, path_problems, running_image
from ..cluster_state import ClusterState, Phase, observe_cluster
from ..plan import NodePlan, plan_nodes
from ..session import Session
from .service import LEFT_FOR_RERUN

GOING_DOWN = ("upgrading", "rebooting", "shutting down")


@dataclass(frozen=True)
class Work:
    state: ClusterState
    plan: NodePlan
    # A reboot that is asked for takes no new image or config along.
    only_reboot: bool

    @property
    def target(self) -> Target:
        return Target(self.plan.node.settings.version, self.plan.rendered.image)

    @property
    def upgrades(self) -> bool:
        return not self.only_reboot and not self.target.is_running_on(self.plan.machine)

    @property
    def reconfigures(self) -> bool:
        return not self.only_reboot and self.plan.has(Impact.REBOOT)

    @property
    def turn(self) -> Turn | None:
        return turn_of(self.state.record.node(self.plan.node.name))

    @property
    def steps(self) -> list[str]:
        """In words. None means that the node needs nothing."""
        possible = {
            "finish what an earlier run began": self.turn is not None,
            f"{running_image(self.plan.machine)} to {self.target}": self.upgrades,
            "config that needs a reboot": self.reconfigures,
            "reboot": self.only_reboot,
        }
        return [step for step, is_needed in possible.items() if is_needed]


def assess(session: Session, node: Node, *, only_reboot: bool) -> Work | None:
    """Refuses what may not be done. None for a node that has left the cluster, or is out of service and off."""
    state = observe_steady(session, node)
    plan = plan_nodes(session, state, [node]).nodes.get(node)
    if plan is None:
        return None
    work = Work(state, plan, only_reboot)
    refuse_if_any(work_problems(session, work))
    return work


def observe_steady(session: Session, node: Node) -> ClusterState:
    """Waits out a reboot: another fork's control plane may be in one, or this node after a killed run."""
    seen: list[ClusterState] = []

    def blocker() -> str | None:
        session.records.read()
        seen.append(state := observe_cluster(session, [node]))
        if state.phase is not Phase.RUNNING:
            return "the Kubernetes API does not answer"
        machine = state.machines.get(node)
        if machine is None and turn_of(state.record.node(node.name)):
            return state.contacts[node].detail
        return f"it is {machine.stage}" if machine and machine.stage in GOING_DOWN else None

    session.wait(f"{node.name} to answer", blocker, left=LEFT_FOR_RERUN)
    if node in seen[-1].machines and seen[-1].machines[node].is_new:
        raise Refusal(Problem(node.name, "it is in maintenance mode", "Install it with site.yml."))
    return seen[-1]


def work_problems(session: Session, work: Work) -> Iterator[Problem]:
    if work.upgrades:
        problems = [*path_problems(work.plan.machine, work.target, session.talosctl.version), *_losses(session, work)]
        yield from (problem.on(work.plan.node.name) for problem in problems)


def _losses(session: Session, work: Work) -> Iterator[Problem]:
    machine, image = work.plan.machine, work.target.image
    is_same = image.schematic_id == machine.booted.schematic_id != STOCK.id
    if is_same or not machine.booted.extensions or session.cluster.allows("drop_extensions"):
        return
    schematic = image.to_register
    if schematic is None and image.schematic_id:
        schematic = read_schematic(session.web, session.settings.image_factory, image.schematic_id)
    if schematic:
        yield from extension_problems(machine, schematic.extensions)
    else:
        session.warn(Problem(image.reference, "whether it keeps a node's extensions shows only once that has booted"))
