"""The installer validates and uses the config that a node runs, and never the one that is staged."""

import json
from collections.abc import Iterator
from dataclasses import replace

from ..._base.errors import Problem, certain
from ..._base.versions import LIFECYCLE_API
from ..._base.yaml_text import dig
from ..._cluster.configure.plan import NodePlan
from ..._cluster.session import Session
from ..._config import paths
from ..._config.impact import concerns
from ..._config.patches.talosctl_errors import without_values
from ..._config.startup import startup_problems
from ..._talos.machine import Machine
from ..._talos.machine_config import MachineConfig

SECTION = [paths.parse("machine.install")]
# The call names the image itself.
IMAGE = [paths.parse("machine.install.image")]


def installer_config_problems(session: Session, plan: NodePlan) -> Iterator[Problem]:
    machine, target = plan.machine, plan.node.settings.version.series
    yield from _dropped_kernel_arguments(session, plan)
    # An older talosctl is refused for the upgrade, and could not judge for the target.
    if not machine.version.series < target <= session.talosctl.version.series:
        return
    config = _for_installer(session, plan)
    causes = list(map(without_values, session.talosctl.validation_errors(config.text)))
    causes += (f"{problem.subject}: {problem.cause}" for _, problem in startup_problems(config, target))
    remedy = "Take that out of the patches, and roll it out with site.yml or upgrade.yml before raising talos_version."
    yield from (Problem(f"the config that it runs does not fit Talos {target}", cause, remedy) for cause in causes)


def _dropped_kernel_arguments(session: Session, plan: NodePlan) -> Iterator[Problem]:
    """A node may need them to find its disk or its network, and no later plan would show that they are gone."""
    arguments = dig(plan.rendered.config.main, "machine", "install", "extraKernelArgs")
    if arguments and plan.machine.version.series >= LIFECYCLE_API and not session.cluster.allows("replace_image"):
        cause = f"an upgrade from Talos {LIFECYCLE_API} or later would boot the node without these arguments"
        remedy = (
            "Move the arguments to customization.extraKernelArgs of talos_schematic, and set "
            "machine.install.grubUseUKICmdline to true. To upgrade without them, add replace_image to talos_allow."
        )
        yield Problem("machine.install.extraKernelArgs", cause, remedy)


def apply_install_section(session: Session, plan: NodePlan) -> Machine:
    """Apply `machine.install`, which restarts nothing, and return the machine as it is afterwards."""
    machine, config = plan.machine, _for_installer(session, plan)
    if config is machine.config:
        return machine
    session.talos.apply_config(machine.probe, config.text, "no-reboot")
    return replace(machine, config=config, staged=None)


def _for_installer(session: Session, plan: NodePlan) -> MachineConfig:
    active = certain(plan.machine.config)
    if not any(concerns(each, SECTION) and not concerns(each, IMAGE) for each in plan.differences):
        return active
    # Talos appends to lists, so the old section goes first.
    sections = ({"$patch": "delete"}, dig(plan.rendered.config.main, "machine", "install"))
    patches = [json.dumps({"machine": {"install": section}}) for section in sections if section]
    return MachineConfig(session.talosctl.patch(active.text, patches))
