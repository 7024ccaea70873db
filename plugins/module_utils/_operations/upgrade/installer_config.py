"""The installer validates and uses the config that a node runs, and never the one that is staged."""

import json
from collections.abc import Iterator
from dataclasses import replace

from ..._base.commands import command
from ..._base.errors import Problem, certain
from ..._base.versions import LIFECYCLE_API
from ..._base.yaml_text import dig
from ..._clients.talosctl import Talosctl
from ..._cluster.configure.plan import NodePlan
from ..._cluster.session import Session
from ..._config import paths
from ..._config.impact import concerns
from ..._config.patches.talosctl_errors import without_values
from ..._config.startup import startup_problems
from ..._talos.machine import Machine
from ..._talos.machine_config import MachineConfig
from ..._talos.talosctl_fit import to_install

SECTION = [paths.parse("machine.install")]
# The call names the image itself.
IMAGE = [paths.parse("machine.install.image")]


def installing_client(session: Session, plan: NodePlan) -> Talosctl:
    return session.talosctls.choose(to_install(plan.node.settings.version))


def installer_config_problems(session: Session, plan: NodePlan) -> Iterator[Problem]:
    machine, target = plan.machine, plan.node.settings.version.series
    yield from _dropped_kernel_arguments(session, plan)
    if machine.version.series >= target:
        return
    config, talosctl = _for_installer(session, plan), installing_client(session, plan)
    causes = list(map(without_values, talosctl.validation_errors(config.text)))
    causes += (f"{problem.subject}: {problem.cause}" for _, problem in startup_problems(config, target))
    remedy = (
        f"Take that out of the patches, and roll it out with {command('site')} or {command('upgrade')} "
        "before raising talos_version."
    )
    yield from (Problem(f"the config that it runs does not fit Talos {target}", cause, remedy) for cause in causes)


def _dropped_kernel_arguments(session: Session, plan: NodePlan) -> Iterator[Problem]:
    """A node may need them to find its disk or its network, and no later plan would show that they are gone."""
    arguments = dig(plan.rendered.config.main, "machine", "install", "extraKernelArgs")
    if arguments and plan.machine.version.series >= LIFECYCLE_API and not session.cluster.allows("replace_image"):
        cause = f"an upgrade from Talos {LIFECYCLE_API} or later would boot the node without these arguments"
        remedy = (
            "Move the arguments to customization.extraKernelArgs of talos_schematic, and set "
            "machine.install.grubUseUKICmdline to true. To upgrade without them, add -e talos_allow=replace_image."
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
    return MachineConfig(session.talosctl_for(plan.node, plan.machine).patch(active.text, patches))
