"""What a reinstall does to one host, what it would lose, and the problems that forbid it."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial

from ..._base.commands import HOST, command
from ..._base.errors import Problem, collecting
from ..._base.version_steps import talos_step_problems
from ..._base.versions import Version
from ..._base.yaml_text import dig
from ..._cluster.configure.plan import plan_nodes
from ..._cluster.machines.install_disk import describe_install, install_candidates, names_by_id
from ..._cluster.machines.local_data import read_contents, read_workloads
from ..._cluster.machines.losses import EPHEMERAL, Contents, Loss, LossKind, is_lost, locked_volumes, losses
from ..._cluster.machines.observe import read_disks
from ..._cluster.machines.wipe import CONFIG_PARTITION, Wipe, retirement_wipe
from ..._cluster.record.maintenance import maintenance_of
from ..._cluster.session import Session
from ..._config.image_choice import describe_image
from ..._contracts.plan import Confirmation, Plan
from ..._contracts.storage import DataReuse, NewSystem
from ..._talos.disks import Disk
from ..._talos.forms import install_disk_of
from ..upgrade.images import require_installer
from ..upgrade.work import boot_default_problems
from .target import Stage, Target
from .volumes import MACHINE_DISK, declared_volumes, duplicate_problems, found_volumes, old_etcd_problems

CONTROL_PLANE_LABEL = "node-role.kubernetes.io/control-plane"
EXTENSION_PREFIX = "extensions.talos.dev/"
# The Image Factory adds these to an image by itself.
PSEUDO_EXTENSIONS = {"schematic", "modules.dep"}
ACCEPT = "To go on without that data, add -e talos_allow=local_data."


def data_reuses(session: Session) -> list[DataReuse]:
    return [system.data_reuse(session) for system in session.presets.storage_systems if system.data_reuse]


class Review:
    """The checks of a host that still has to get its config. They only read."""

    def __init__(self, session: Session, target: Target, returning: Collection[str] = ()) -> None:
        """`returning` names the Nodes that the run reinstalls before this one."""
        self._session, self._target = session, target
        node = target.node
        resets = target.stage is Stage.RUNNING
        self.plan = plan_nodes(session, target.state, [node], reinstalls=True, resets=resets).nodes[node]
        self.problems = [*self._name_problems()]
        self.confirmations: list[Confirmation] = []
        # What happens to the host, in words.
        self.steps: list[str] = []
        self._declared = declared_volumes(self.plan.rendered.config)
        self._install_disk = install_disk_of(self.plan.rendered.config, node.settings.install_disk)
        if target.stage is Stage.RUNNING:
            self.wipe = retirement_wipe(session.talos, target.machine.address, with_data=False)
            contents = self._review_running()
        else:
            self.wipe = Wipe([CONFIG_PARTITION, EPHEMERAL])
            contents = self._review_wiped()
        self.volumes = self._kept_volumes(contents)
        if self.volumes:
            self.steps.append(f"it keeps {', '.join(self.volumes)}")
        storage = self._storage_verdicts(contents, returning)
        self.problems += (problem for verdict in storage for problem in verdict.problems)
        # If an earlier run has had the consent, what was lost then is gone.
        if target.stage is Stage.RUNNING or not target.begun or target.has_new_board:
            self._review_losses(contents)
            self.confirmations += (each for verdict in storage for each in verdict.confirmations)
        self.steps += (note for verdict in storage for note in verdict.notes)
        self.problems = [problem.on(node.name) for problem in self.problems]
        self.confirmations = [replace(each, problem=each.problem.on(node.name)) for each in self.confirmations]

    def _kept_volumes(self, contents: Contents) -> list[str]:
        """Return the IDs of the volumes that the new system has to find again."""
        target = self._target
        kept = self._declared.keys() & contents.volumes.keys()
        if target.begun and target.stage is Stage.WIPED:
            kept &= set(target.begun.volumes)
        return sorted(kept - locked_volumes(self.wipe, contents).keys())

    def _name_problems(self) -> Iterator[Problem]:
        """Replicas, OSDs and local volumes are all tied to the Node's name."""
        target, config = self._target, self.plan.rendered.config
        name = config.node_name(config.hostname or "")
        if name != target.name:
            outcome = f"name it {name}" if name else "let Talos choose a new name"
            cause = f"its Node is {target.name}, and its config would {outcome}"
            yield Problem("talos_hostname", cause, f"Set it to {target.name}. A rename needs a run of its own.")
        elif target.machine.node_name not in (None, name):
            cause = f"the machine at {target.machine.address} is {target.machine.node_name}, not {name}"
            yield Problem("ansible_host", cause, "Correct the address.")
        labels = dig(target.registered, "metadata", "labels")
        if labels is not None and (CONTROL_PLANE_LABEL in labels) != target.node.is_controlplane:
            group = "talos_worker" if target.node.is_controlplane else "talos_controlplane"
            yield Problem("its group", "a reinstall keeps the node's role", f"Put the host back in {group}.")

    def _review_running(self) -> Contents:
        session, target, plan = self._session, self._target, self.plan
        self.steps.append(f"it is drained; {', '.join(self.wipe.names)} are wiped; it gets its config again")
        if (maintenance := maintenance_of(target.entry)) and maintenance.renames:
            cause = "it stopped while it was renaming the node"
            self.problems.append(Problem("an earlier run", cause, f"Run {command('upgrade', HOST)} first."))
        if plan.armed:
            self.problems.append(Problem("its other boot slot", str(plan.armed), plan.armed.remedy))
        self.problems += boot_default_problems(plan, may_replace_image=session.cluster.allows("replace_image"))
        if plan.can_cut_off:
            cause = "the inventory changes it, and a new system could not roll that back"
            remedy = f"Try the change first with {command('site', HOST)}, or take it back."
            self.problems.append(Problem("its network", cause, remedy))
        contents = read_contents(session, target.machine, target.name)
        # A volume that has failed cannot be expected back.
        ready = {name: status for name, status in contents.volumes.items() if status.get("phase") == "ready"}
        self.problems += duplicate_problems(self._declared, contents.disks)
        return replace(contents, volumes=ready)

    def _review_wiped(self) -> Contents:
        session, target, config = self._session, self._target, self.plan.rendered.config
        disks, machine = list(read_disks(session.talos, target.machine.probe)), target.machine
        if machine.kept_disk:
            self.steps.append(f"it has Talos {machine.version} on {machine.kept_disk}, and gets its config")
        else:
            image = describe_image(target.node.settings.version, self.plan.rendered.image.schematic_id)
            self.steps.append(f"it gets {image}, and erases {describe_install(self._install_disk, disks)}")
            with collecting(self.problems):
                require_installer(session, self.plan.rendered.image)
            self._review_image()
        if target.node.is_controlplane:
            erased = self._erased(disks)
            self.problems += old_etcd_problems([disk for disk in disks if disk not in erased], machine.address)
        found = found_volumes(self._declared, disks)
        self.problems += duplicate_problems(self._declared, disks)
        expected = target.begun.volumes if target.begun else self._declared
        for name in (name for name in expected if name in self._declared and name not in found):
            cause, remedy = "no disk of the machine has it, so Talos would make an empty one", "Connect its disk."
            if self._declared[name].get("kind") == MACHINE_DISK:
                remedy = "Connect its disk, or correct its device in machine.disks."
            self._needs_local_data(Problem(f"the volume {name}", cause, f"{remedy} {ACCEPT}"))
        return Contents(target.name, config, disks, found, has_new_board=target.has_new_board)

    def _review_image(self) -> None:
        """The Node still shows what the old system ran."""
        target, image = self._target, self.plan.rendered.image
        os_image = dig(target.registered, "status", "nodeInfo", "osImage", default="")
        if found := re.fullmatch(r"Talos \((v\d+\.\d+\.\d+[-\w.]*)\)", os_image):
            old, new = Version.parse(found[1]), target.node.settings.version
            if old != new:
                self.steps.append(f"it ran Talos {old} before")
            if target.node.is_controlplane:
                # Talos brings its own etcd, which has to get along with the other members.
                self.problems += talos_step_problems(old, new)
        if image.to_register is None:
            return
        metadata = dig(target.registered, "metadata", default={})
        keys = (*metadata.get("labels", ()), *metadata.get("annotations", ()))
        had = {key.removeprefix(EXTENSION_PREFIX) for key in keys if key.startswith(EXTENSION_PREFIX)}
        gets = {name.rpartition("/")[2] for name in image.to_register.extensions}
        if lost := sorted(had - gets - PSEUDO_EXTENSIONS):
            cause = f"the new image lacks {', '.join(lost)}, which the node ran"
            remedy = "Add them to talos_extensions, or add -e talos_allow=drop_extensions."
            self.confirmations.append(
                Confirmation.allowing("drop_extensions", Problem("talos_schematic", cause, remedy))
            )

    def _erased(self, disks: Sequence[Disk]) -> list[Disk]:
        """Return the disks that the install may erase."""
        if self._target.stage is not Stage.WIPED or self._target.machine.kept_disk:
            return []
        return install_candidates(self._install_disk, disks) if self._install_disk else list(disks)

    def _storage_verdicts(self, contents: Contents, returning: Collection[str]) -> list[Plan]:
        target, erased = self._target, self._erased(contents.disks)
        is_wiped, loses = target.stage is Stage.WIPED, partial(is_lost, self.wipe, contents)
        new_system = NewSystem(target.name, is_wiped, loses, returning, erased, names_by_id(self._install_disk))
        return [reuse.review(new_system) for reuse in data_reuses(self._session)]

    def _review_losses(self, contents: Contents) -> None:
        session, target = self._session, self._target
        refilled = [folder for reuse in data_reuses(session) for folder in reuse.refilled_folders()]
        storages = session.presets.storages.values()
        lost = losses(self.wipe, contents, read_workloads(session.kubernetes), storages, refilled=refilled)
        if lost:
            self.steps.append(f"it loses {', '.join(loss.subject for loss in lost)}")
        is_wiped = target.stage is Stage.WIPED
        for loss in lost:
            self._needs_local_data(_past_loss(loss) if is_wiped else _coming_loss(loss))

    def _needs_local_data(self, problem: Problem) -> None:
        self.confirmations.append(Confirmation.allowing("local_data", problem))


def _coming_loss(loss: Loss) -> Problem:
    remedy = "Save it first."
    if loss.kind is LossKind.LOCKED:
        remedy = f"Give it a key without lockToState first, with {command('upgrade', HOST)}."
    return Problem(loss.subject, loss.cause, f"{remedy} {ACCEPT}")


def _past_loss(loss: Loss) -> Problem:
    if loss.kind is LossKind.LOCKED:
        return Problem(loss.subject, loss.cause, ACCEPT)
    return Problem(loss.subject, "no data disk of the machine has its data, so its pods would start without it", ACCEPT)
