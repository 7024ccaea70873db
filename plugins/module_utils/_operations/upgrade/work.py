"""The work that an upgrade, a reboot or a rollback has on one node, and the problems that forbid it."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from ..._base.commands import command
from ..._base.errors import Problem, Refusal, collecting, refuse_if_any
from ..._base.versions import Version
from ..._clients.image_factory import read_schematic
from ..._cluster.configure.plan import Action, NodePlan, plan_nodes
from ..._cluster.machines.boot_default import BootDefault, read_boot_default
from ..._cluster.machines.boot_state import GOING_DOWN
from ..._cluster.record.contract import contract_move
from ..._cluster.record.format import ArmedImage
from ..._cluster.record.maintenance import Maintenance, maintenance_of
from ..._cluster.risks import consent
from ..._cluster.risks.judge import Exposure
from ..._cluster.session import Session
from ..._cluster.state import ClusterState, Phase, observe_cluster
from ..._config import image_choice
from ..._config.image_choice import Target, extension_changes, running_image
from ..._config.impact import Impact
from ..._contracts.guard import DisruptionKind
from ..._engine.maintenance import LEFT_FOR_RERUN
from ..._inventory.cluster import Node
from ..._talos.machine import Access
from ..._talos.schematic import STOCK, Schematic
from ..contract.drafts import pretend_drafts
from ..contract.plan import WRITE_DRAFTS
from .etcd_step import etcd_step_problems
from .installer_config import installer_config_problems, installing_client
from .network_first import network_problems
from .rename import rename_problems
from .risks import rollback_risks, upgrade_risks
from .rollback import Rollback, rollback_problems

Aim = Literal["upgrade", "reboot", "rollback"]


@dataclass(frozen=True)
class Work:
    state: ClusterState
    plan: NodePlan
    aim: Aim
    # Whether its staged config must stay even if the reboot does not happen.
    stays_staged: bool = False

    @property
    def only_reboot(self) -> bool:
        """A reboot or a rollback takes no new image or config along."""
        return self.aim != "upgrade"

    @property
    def rollback(self) -> Rollback | None:
        return Rollback(self.plan) if self.aim == "rollback" else None

    @property
    def rolls_back(self) -> bool:
        return self.rollback is not None and self.rollback.is_due

    @property
    def target(self) -> Target:
        return Target(self.plan.node.settings.version, self.plan.rendered.image)

    @property
    def upgrades(self) -> bool:
        return not self.only_reboot and not self.target.is_running_on(self.plan.machine)

    @property
    def installs(self) -> bool:
        """An image that is armed already needs only a reboot, even if its registry has withdrawn it since."""
        armed = self.plan.armed
        return self.upgrades and not (armed and armed.confirmed and armed.image == self.target.image.reference)

    @property
    def reconfigures(self) -> bool:
        return not self.only_reboot and self.plan.action is Action.WAIT

    @property
    def renames(self) -> bool:
        return not self.only_reboot and self.plan.renames

    @property
    def purpose(self) -> DisruptionKind:
        """Replicas are tied to the Node's name, so they have to leave it as they would for a removal."""
        return "removal" if self.renames else "reboot"

    @property
    def maintenance(self) -> Maintenance | None:
        return maintenance_of(self.state.record.node(self.plan.node.name))

    @property
    def steps(self) -> list[str]:
        """The work in words. The list is empty if the node needs nothing."""
        machine = self.plan.machine
        possible = {
            "finish what an earlier run began": self.maintenance is not None,
            f"{running_image(machine)} to {self.target}{extension_changes(machine, self.target.image)}": self.upgrades,
            f"{self.plan.move}, with a reboot": self.reconfigures and self.plan.move is not None,
            "config that needs a reboot": self.reconfigures and self.plan.has(Impact.REBOOT),
            f"the Node {machine.node_name} is emptied and deleted, for a new name": self.renames,
            "reboot": self.aim == "reboot",
            str(self.rollback): self.rolls_back,
        }
        steps = [step for step, is_needed in possible.items() if is_needed]
        return [*steps, str(self.plan.armed)] if self.plan.armed and self.restarts else steps

    @property
    def restarts(self) -> bool:
        return self.upgrades or self.reconfigures or self.aim == "reboot"


def work_for(session: Session, state: ClusterState, plan: NodePlan, aim: Aim) -> Work:
    """Also read the boot loader before a reboot, since another tool may have changed its default."""
    work = Work(state, plan, aim)
    if (work.restarts or work.rollback) and not plan.armed and plan.boot_default is BootDefault.RUNNING:
        return replace(work, plan=replace(plan, boot_default=read_boot_default(session.talos, plan.machine)))
    return work


def assess(session: Session, node: Node, aim: Aim) -> Work | None:
    """Return the node's work, or refuse it. Return None if the node is removed, or is out of service and off."""
    state = observe_steady(session, node)
    move = contract_move(state.record, session.settings) if aim == "upgrade" else None
    move = move if move and move.has_consent else None
    if move and session.assumes_done(WRITE_DRAFTS):
        pretend_drafts(session, move, state)
    plan = plan_nodes(session, state, [node], move=move).nodes.get(node)
    if plan is None:
        return None
    work = work_for(session, state, plan, aim)
    refuse_if_any(work_problems(session, work))
    warn_of_risks(session, [work])
    return work


def observe_steady(session: Session, node: Node) -> ClusterState:
    """Observe the cluster after any reboot in progress: another fork's control plane's, or one from a killed run."""

    def look() -> ClusterState:
        session.records.read()
        return observe_cluster(session, [node])

    def blocker(state: ClusterState) -> str | None:
        if state.phase is not Phase.RUNNING:
            return "the Kubernetes API does not answer"
        machine, found = state.machines.get(node), state.probes[node]
        if found.access is not Access.MAINTENANCE and machine is None and maintenance_of(state.record.node(node.name)):
            return found.detail
        return f"it is {machine.stage}" if machine and machine.stage in GOING_DOWN else None

    state = session.wait(f"{node.name} to answer", look, blocker, left=LEFT_FOR_RERUN)
    if state.probes[node].access is Access.MAINTENANCE:
        raise Refusal(Problem(node.name, "it is in maintenance mode", f"Install it with {installer(state, node)}."))
    return state


def installer(state: ClusterState, node: Node) -> str:
    """Return the command that installs a machine in maintenance mode."""
    entry = state.record.node(node.name)
    return command("reinstall", node.name, confirm=node.name) if entry and entry.is_member else command("site")


def work_problems(session: Session, work: Work) -> Iterator[Problem]:
    plan, problems = work.plan, list[Problem]()
    problems += consent.refusals(session.cluster, _risks(session, work))
    if work.upgrades:
        problems += image_choice.path_problems(plan.machine, work.target)
        problems += _losses(session, work)
        with collecting(problems):
            problems += installer_config_problems(session, plan)
            # No node is drained before the client for every install is at hand.
            installing_client(session, plan)
    if plan.node.is_controlplane and (work.upgrades or work.reconfigures):
        problems += etcd_step_problems(session, work.state, plan)
    if work.rollback:
        problems += rollback_problems(session, work.rollback)
    if work.restarts or work.rolls_back:
        problems += network_problems(session, plan, takes_config=not work.only_reboot)
    if work.restarts:
        problems += boot_default_problems(plan, may_replace_image=session.cluster.allows("replace_image"))
    if work.renames:
        problems += rename_problems(session, plan)
    if plan.armed and work.restarts and not session.cluster.allows("replace_image"):
        problems += _unwanted_image(work, plan.armed)
    return (problem.on(plan.node.name) for problem in problems)


def warn_of_risks(session: Session, works: Collection[Work]) -> None:
    """Print each risk that does not refuse once in a run, for all of these nodes together."""
    found = []
    for work in works:
        printed = session.run_file(f"risks-{work.plan.node.name}-{work.plan.machine.version}")
        if not printed.exists() and (exposures := _risks(session, work)):
            found += exposures
            printed.touch()
    session.warn_all(consent.warnings(session.cluster, found))


def _risks(session: Session, work: Work) -> list[Exposure]:
    if work.rollback:
        return rollback_risks(session, work.rollback)
    return upgrade_risks(session, work.plan, work.maintenance) if work.upgrades else []


def boot_default_problems(plan: NodePlan, *, may_replace_image: bool) -> Iterator[Problem]:
    if plan.boot_default is BootDefault.RUNNING:
        return
    problem, before = plan.boot_default.problem, plan.slots.before if plan.slots else None
    if before and before.runs_on(plan.machine):
        yield problem
    elif not may_replace_image:
        # The firmware keeps the variable when the disk is imaged anew, and Talos ignores an entry without a file.
        stale = "If its disk was imaged anew and holds no other image, add -e talos_allow=replace_image instead."
        yield replace(problem, remedy=f"{problem.remedy} {stale}")


def _unwanted_image(work: Work, armed: ArmedImage) -> Iterator[Problem]:
    """An upgrade goes on from the armed image to the inventory's, unless that would be a downgrade."""
    is_too_new = Version.parse(armed.version) > work.target.version
    if is_too_new or (work.only_reboot and armed.image != work.target.image.reference):
        remedy = f"{armed.remedy} To boot it all the same, add -e talos_allow=replace_image."
        yield Problem("the inventory", f"it asks for {work.target}, but {armed} ({armed.image})", remedy)


def _losses(session: Session, work: Work) -> Iterator[Problem]:
    machine, image, factory = work.plan.machine, work.target.image, session.settings.image_factory
    booted = machine.booted

    def behind(schematic_id: str | None, known: Schematic | None) -> Schematic | None:
        return known or (read_schematic(session.web, factory, schematic_id) if schematic_id else None)

    old = behind(booted.schematic_id, booted.schematic)
    is_same = image.schematic_id == booted.schematic_id
    new = old if is_same else behind(image.schematic_id, image.to_register)
    if not session.cluster.allows("replace_image"):
        yield from image_choice.replacement_problems(machine, work.plan.node.settings, factory, old, new)
        if old is None and not is_same:
            short_id = booted.schematic_id[:12]
            cause = f"neither the node nor the factory tells whether schematic {short_id} has an overlay"
            remedy = "Run again when the factory answers, or add -e talos_allow=replace_image."
            yield Problem("talos_schematic", cause, remedy)
    keeps_extensions = is_same and booted.schematic_id != STOCK.id
    if keeps_extensions or not booted.extensions or session.cluster.allows("drop_extensions"):
        return
    if new:
        yield from image_choice.extension_problems(machine, new.extensions)
    else:
        session.warn(Problem(image.reference, "whether it keeps a node's extensions shows only once that has booted"))
