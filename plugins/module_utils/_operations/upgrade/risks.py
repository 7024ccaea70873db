"""The known risks of the step that an upgrade or a rollback has for a node."""

from collections.abc import Collection
from dataclasses import replace

from ..._base.errors import certain
from ..._base.versions import Version
from ..._clients.image_factory import is_served_by
from ..._cluster.configure.plan import NodePlan
from ..._cluster.record.maintenance import Maintenance
from ..._cluster.risks.judge import TALOS, Exposure, NodeFacts, VersionStep, risks_of
from ..._cluster.risks.reading import read_facts, withdrawn_releases
from ..._cluster.session import Session
from ..._config.image_choice import lost_extensions
from ..._talos.machine_config import MachineConfig
from ..._talos.schematic import STOCK
from .rollback import Rollback


def upgrade_risks(session: Session, plan: NodePlan, maintenance: Maintenance | None) -> list[Exposure]:
    image, wanted = plan.rendered.image, plan.node.settings.version
    schematic = STOCK if image.schematic_id == STOCK.id else image.to_register
    lost = lost_extensions(plan.machine, schematic.extensions) if schematic else ()
    is_changing = maintenance is not None and maintenance.purpose == "upgrade" and maintenance.step == "changing"
    is_begun = is_changing and plan.slots is not None and plan.slots.after.version == str(wanted)
    return _risks(session, plan, wanted, plan.rendered.config, lost, is_begun=is_begun)


def rollback_risks(session: Session, rollback: Rollback) -> list[Exposure]:
    if rollback.is_back:
        return []
    plan, before = rollback.plan, rollback.slots.before
    lost = lost_extensions(plan.machine, before.extensions) if before else ()
    return _risks(session, plan, rollback.version, certain(plan.machine.config), lost, is_begun=False)


def _risks(
    session: Session, plan: NodePlan, wanted: Version, config: MachineConfig, lost: Collection[str], *, is_begun: bool
) -> list[Exposure]:
    node, machine = plan.node, plan.machine
    if machine.version == wanted:
        return []
    lost = {name.rpartition("/")[2] for name in lost}
    kept = [name for name in machine.booted.extensions if name not in lost]
    step = VersionStep(TALOS, machine.version, wanted, (node.name,))
    own = NodeFacts(machine.version, node.is_controlplane, kept, config.documents.keys())
    facts = read_facts(session, {node.name: own}, [step])
    # A site with images of its own may have no way to a factory.
    if is_served_by(session.settings.image_factory, plan.rendered.image.reference):
        facts = replace(facts, withdrawn=withdrawn_releases(session))
    exposures = risks_of(step, facts)
    # A refusal would leave this node drained, and one with an armed image takes the step at its next boot anyway.
    if is_begun or (plan.armed and plan.armed.version == str(wanted)):
        return [replace(each, refuses=False) for each in exposures]
    return exposures
