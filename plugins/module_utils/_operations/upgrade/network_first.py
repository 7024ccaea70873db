"""Trying a network change by itself before a reboot, since a config that a node boots with has no rollback."""

from collections.abc import Iterator
from dataclasses import replace

from ..._base.commands import command
from ..._base.errors import Problem, certain
from ..._cluster.configure.converge import converge
from ..._cluster.configure.plan import Action, NodePlan
from ..._cluster.session import Session
from ..._cluster.state import ClusterState
from ..._config.compare import compare, reencoded
from ..._config.impact import with_network_of
from ..._config.patches.introduced_in import unknown_to
from ..._config.patches.talosctl_errors import without_values

TWO_STEPS = (
    f"First apply the network change alone with {command('site')}, "
    "keeping every address that the running config still needs. "
    "Then add the rest, and run this again."
)


def goes_first(plan: NodePlan) -> bool:
    """Return whether the network change has to be applied before the reboot."""
    return plan.can_cut_off and (plan.action is Action.WAIT or _has_new_address(plan))


def network_problems(session: Session, plan: NodePlan, *, takes_config: bool) -> Iterator[Problem]:
    """Check a node that is to be rebooted. Without `takes_config`, the node keeps the config that it runs."""
    # The other etcd members, and every check before a control plane stops, need it at its known address.
    if _has_new_address(plan) and (plan.node.is_controlplane or not takes_config or not plan.can_cut_off):
        cause = f"it is {plan.node.address}, but the node still answers at {plan.machine.address}"
        yield Problem("ansible_host", cause, TWO_STEPS)
    elif takes_config and goes_first(plan):
        for cause in _why_not_alone(session, plan):
            yield Problem("the network change", f"it cannot be tried by itself: {cause}", TWO_STEPS)


def try_network(session: Session, state: ClusterState, plan: NodePlan) -> None:
    """Apply the change as site.yml would: with a rollback timer, and permanently once the node has kept answering."""
    session.say(f"trying the network change on {plan.node.name} before its reboot")
    converge(session, state, _network_plan(session, plan))


def _has_new_address(plan: NodePlan) -> bool:
    return plan.machine.address != plan.node.address


def _why_not_alone(session: Session, plan: NodePlan) -> list[str]:
    alone = _network_plan(session, plan)
    if _has_new_address(plan) and any(unknown_to(alone.rendered.config, plan.machine.version.series)):
        return [f"Talos {plan.machine.version} does not know all of it"]
    talosctl = session.talosctl_for(plan.node, plan.machine)
    return list(map(without_values, talosctl.validation_errors(alone.rendered.config.text)))


def _network_plan(session: Session, plan: NodePlan) -> NodePlan:
    running = reencoded(session.talosctl_for(plan.node, plan.machine), certain(plan.machine.config))
    config = with_network_of(running, plan.rendered.config)
    name = plan.node_names[0]
    rendered = replace(plan.rendered, config=config)
    return replace(plan, rendered=rendered, differences=compare(running, config), stale=(), node_names=(name, name))
