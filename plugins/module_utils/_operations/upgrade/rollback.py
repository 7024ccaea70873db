"""Going back to a node's other boot slot. Talos's call is a toggle that checks nothing, so the record remembers."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from ..._base.compatibility.talos import NEWEST_TALOS, TALOS_SERIES
from ..._base.errors import Problem, Refusal, TalosError, Unreadable, certain, name_some
from ..._base.version_steps import pairing_problems
from ..._base.versions import Minor, Version
from ..._base.yaml_text import dig
from ..._cluster.configure.plan import NodePlan
from ..._cluster.etcd.reading import read_etcd
from ..._cluster.machines.boot_default import BootDefault
from ..._cluster.record.format import Record, SlotImage, Slots
from ..._cluster.session import Session
from ..._config.image_choice import describe_image, lost_extensions, running_image
from ..._config.patches.introduced_in import unknown_to
from ..._config.patches.talosctl_errors import without_values
from ..._inventory.cluster import Node
from ..._talos.machine import Machine

UNKNOWN_VERSION = "unknown"
TAKE_IT_OUT = "Take that out of the patches and roll it out first. A newer contract has no way back."


@dataclass(frozen=True)
class Rollback:
    plan: NodePlan

    @property
    def slots(self) -> Slots:
        """The node's two images. After an upgrade by another tool, only the running one is known."""
        known, machine = self.plan.slots, self.plan.machine
        runs_old_image = known and known.before and known.before.runs_on(machine)
        if self.plan.boot_default is BootDefault.OTHER and not runs_old_image:
            # The record does not know the other image, but the running one is the image to keep.
            return Slots(before=SlotImage.of(machine), after=SlotImage(version=UNKNOWN_VERSION))
        images = (known.before, known.after) if known else ()
        if known and (known.before is None or any(each and each.runs_on(machine) for each in images)):
            return known
        return Slots(before=None, after=SlotImage.of(machine))

    @property
    def is_back(self) -> bool:
        before, machine = self.slots.before, self.plan.machine
        return before.runs_on(machine) if before else not self.slots.after.runs_on(machine)

    @property
    def is_due(self) -> bool:
        return not self.is_back or self.plan.armed is not None or self.plan.boot_default is not BootDefault.RUNNING

    @property
    def toggles(self) -> bool:
        """Whether the default slot is known to be the wrong one. If that is unknown, a plain reboot shows it."""
        armed, default = self.plan.armed, self.plan.boot_default
        if default is BootDefault.OTHER:
            return True
        if armed:
            return armed.confirmed
        return not self.is_back

    @property
    def version(self) -> Version:
        """The version to go back to. If the record does not know it, the inventory has to name it."""
        return Version.parse(self.slots.before.version) if self.slots.before else self.plan.node.settings.version

    def __str__(self) -> str:
        before = self.slots.before
        if self.is_back:
            return f"back to {running_image(self.plan.machine)}, which it runs, as the default of its next boots"
        other = describe_image(self.version, before.schematic) if before else "its other boot slot"
        return f"{running_image(self.plan.machine)} back to {other}"


def rollback_problems(session: Session, rollback: Rollback) -> Iterator[Problem]:
    plan, before = rollback.plan, rollback.slots.before
    if rollback.is_back:
        return
    if before is None and not session.cluster.allows("untested"):
        cause = "the record knows of no upgrade to the image that it runs, and Talos does not tell what is there"
        remedy = "If it has been upgraded, set talos_version to the version before, and add -e talos_allow=untested."
        yield Problem("its other boot slot", cause, remedy)
        return
    lost = before and lost_extensions(plan.machine, before.extensions)
    if lost and not session.cluster.allows("drop_extensions"):
        cause = f"it lacks {', '.join(lost)}, which the node runs"
        yield Problem("the old image", cause, "Add -e talos_allow=drop_extensions to accept that.")
    if plan.node.settings.reboot_mode == "powercycle":
        cause = "a rollback has no such mode, and uses kexec unless the sysctl kernel.kexec_load_disabled is 1"
        session.warn(Problem("talos_reboot_mode", cause, hosts=(plan.node.name,)))
    if rollback.version.series < plan.machine.version.series:
        yield from _config_problems(plan.machine, rollback.version)
        if plan.machine.version.series > NEWEST_TALOS:
            yield from _rejected_config_problems(session, plan.machine, rollback.version)
        if plan.node.is_controlplane:
            yield from _etcd_problems(session, plan, rollback.version)


def _config_problems(machine: Machine, old: Version) -> Iterator[Problem]:
    config = certain(machine.config)
    if unknown := list(dict.fromkeys(unknown_to(config, old.series))):
        yield Problem(f"Talos {old}", f"it cannot read the node's config, which has {name_some(unknown)}", TAKE_IT_OUT)
    for kubernetes in sorted(set(config.kubernetes_versions.values())):
        for problem in pairing_problems(old, kubernetes):
            yield Problem(f"Talos {old}", f"{problem.cause}, which the node runs", "Kubernetes is never downgraded.")


def _rejected_config_problems(session: Session, machine: Machine, old: Version) -> Iterator[Problem]:
    """Our tables do not say what a newer Talos has added to the config, so the old version's talosctl is asked."""
    try:
        errors = session.talosctls.own_release(old).validation_errors(certain(machine.config).text)
    except Refusal as refusal:
        [lack] = refusal.problems
        problem = Problem(f"Talos {old}", f"it is not known to read the node's config: {lack.cause}", lack.remedy)
        if session.cluster.allows("untested"):
            session.warn(problem)
        else:
            yield replace(problem, remedy=f"{problem.remedy} Or add -e talos_allow=untested.")
        return
    for error in errors:
        yield Problem(f"Talos {old}", f"it cannot read the node's config: {without_values(error)}", TAKE_IT_OUT)


def _etcd_problems(session: Session, plan: NodePlan, old: Version) -> Iterator[Problem]:
    """The data keeps its old format until every member runs the newer etcd, and is then converted."""
    ours, theirs = (TALOS_SERIES.get(version.series) for version in (plan.machine.version, old))
    is_pinned = dig(certain(plan.machine.config).main, "cluster", "etcd", "image")
    if is_pinned or not theirs or (ours and ours.etcd == theirs.etcd):
        return
    try:
        formats = [status.storage for status in read_etcd(session).statuses.values()]
    except Unreadable:
        formats = []
    newest = max((Version.parse(each).series if each else Minor(3, 5) for each in formats), default=None)
    if newest is None or newest > theirs.etcd:
        cause = f"its etcd {theirs.etcd} cannot read data of {newest or 'an unknown version'}"
        remedy = f"Run `talosctl etcd downgrade enable {theirs.etcd.major}.{theirs.etcd.minor}` first."
        yield Problem(f"Talos {old}", cause, remedy if newest else "Run again when etcd answers.")


def record_default_image(session: Session, node: Node, returned: Machine) -> None:
    """Record which image is the default, after a reboot that was made to find that out."""

    def edit(record: Record) -> None:
        slots = record.entry(node.name).slots
        if slots and slots.before:
            slots.default = "before" if slots.before.runs_on(returned) else None

    session.records.update(edit)


def record_failed_boot(session: Session, rollback: Rollback) -> None:
    """Record that the new image is the default, since the old one is known to boot. The API may be down."""
    if rollback.is_back:
        with suppress(TalosError):
            session.records.set(rollback.plan.node.name, slots=rollback.slots.model_copy(update={"default": "after"}))


def record_rollback(session: Session, rollback: Rollback) -> None:
    """Record a finished rollback. Otherwise another run could not tell which of two unknown images is the old one."""
    plan = rollback.plan
    known = {"before": SlotImage.of(plan.machine), "rolled_back": True, "default": "before"}
    session.records.set(plan.node.name, slots=rollback.slots.model_copy(update=known), armed=None)
