"""Giving a larger quota to the members of a full etcd. etcd reads it only as it starts, which takes a reboot.

The engine's node maintenance cannot be used, since a cordon, an eviction and the record are all writes. Nothing is
stored: a member still needs its reboot for as long as its running quota leaves it no room.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from functools import partial

from ..._base.commands import again
from ..._base.errors import DeadlineExpired, Problem, Refusal, TalosError, Unreachable, certain
from ..._base.yaml_text import dig
from ..._cluster.configure.plan import NodePlan, plan_nodes
from ..._cluster.etcd.guard import EtcdGuard
from ..._cluster.etcd.space import read_space
from ..._cluster.machines.boot_state import stage, unready_blocker
from ..._cluster.machines.observe import observe
from ..._cluster.record.identity import confirm_identity
from ..._cluster.session import Session
from ..._cluster.state import Phase, observe_cluster
from ..._contracts.guard import Disruption
from ..._contracts.plan import Confirmation, Step
from ..._inventory.cluster import Node
from ..._talos.etcd import EtcdMember
from ..._talos.etcd_space import NO_QUOTA, QUOTA_FLAG, configured_quota, size_text
from ..._talos.machine_config import MAIN, MachineConfig
from ..upgrade.reboot import installer_blocker
from ..upgrade.work import work_for, work_problems
from .alarm import fits
from .lease import lease_if_possible
from .members import Members, wait_until_steady

API_SERVER_TIMEOUT = 180
GO_ON = f"The alarm stands. Run {again('defrag')} to go on."


class LargerQuota:
    def __init__(self, session: Session, members: Members, full: Mapping[EtcdMember, Node]) -> None:
        """`full` has the members whose data may fill their quota, in the order of their reboots."""
        self._session, self._members = session, members
        self._state = observe_cluster(session, list(full.values()))
        plans = plan_nodes(session, self._state, list(full.values())).nodes
        # Those of them that have room under the inventory's quota.
        self.plans = {
            member: plans[node]
            for member, node in full.items()
            if node in plans and fits(members.spaces[member].size, configured_quota(plans[node].rendered.config))
        }
        self.rebooted: list[Node] = []
        self._guards = [guard for guard in session.guards if not isinstance(guard, EtcdGuard)]

    def problems(self) -> Iterator[Problem]:
        """Yield what forbids a plain reboot too, such as another image in the boot loader."""
        for plan in self.plans.values():
            yield from work_problems(self._session, work_for(self._session, self._state, plan, "reboot"))

    def confirmations(self) -> Iterator[Confirmation]:
        nodes = [plan.node for plan in self.plans.values()]
        hosts = tuple(node.name for node in nodes)
        cause = (
            "a larger one takes a reboot, and a full etcd allows no cordon, no eviction and no Lease. So the node's "
            "pods stop without a drain, and may not start until the alarm is disarmed. Neither can a rebooted node "
            "take the VIP, so the API endpoint may be down from the last reboot until then"
        )
        remedy = "Add -e talos_allow=no_drain to accept that."
        yield Confirmation.allowing("no_drain", Problem("etcd's quota", cause, remedy, hosts))
        remedy = "Nothing can repair that while etcd is full. Add -e talos_allow=downtime to accept an outage."
        if with_storage := tuple(node.name for node in nodes if node.settings.storage_preset):
            cause = "it can neither recover nor report between the reboots, so its volumes may become unavailable"
            yield Confirmation.allowing("downtime", Problem("the node's storage", cause, remedy, with_storage))
        if self._state.phase is not Phase.RUNNING:
            cause = "it does not answer, so no guard can be asked before the reboots"
            yield Confirmation.allowing(
                "api_down", Problem("the Kubernetes API", cause, "Add -e talos_allow=api_down.")
            )
            return
        disruption = Disruption({node: self._node_name(node) for node in nodes}, "reboot")
        for guard in self._guards:
            for problem in guard.problems_with(disruption):
                yield Confirmation.allowing("downtime", Problem(problem.subject, problem.cause, remedy, problem.hosts))

    def steps(self) -> Iterator[Step]:
        for member, plan in self.plans.items():
            quota = configured_quota(plan.rendered.config)
            target = "no quota" if quota == NO_QUOTA else f"a quota of {size_text(quota)}"
            title = f"Reboot {plan.node.name} without a drain, into {target}, if it still has no room."
            if plan.armed:
                title += f" {plan.armed}."
            reboot = partial(self._reboot, member, plan)
            yield Step(title, reboot, nodes=[plan.node], needs_lease=False, in_window=plan.node.name, is_repair=True)

    def wait_for_nodes(self) -> None:
        """A Node can only report, and so become ready, once etcd takes writes."""
        session = self._session
        for node in self.rebooted:
            not_ready = partial(unready_blocker, session.talos, node.address)
            session.wait(f"{node.name} to be ready", not_ready, left="The alarm is disarmed.")

    def _node_name(self, node: Node) -> str:
        return self._state.machines[node].node_name or ""

    def _reboot(self, member: EtcdMember, plan: NodePlan) -> bool:
        session, node = self._session, plan.node
        gate = partial(wait_until_steady, session, self._members, node, left=GO_ON)
        space = read_space(session.talos, gate(f"etcd to do without {node.name}"))[member]
        if space.quota is None or fits(space.size, space.quota):
            return False
        if plan.armed and not plan.armed.confirmed:
            installing = partial(installer_blocker, session.talos, node)
            session.wait(f"an earlier install on {node.name}", installing, left=GO_ON)
        if self._state.phase is Phase.RUNNING:
            self._ask_guards(node)
            gate(f"etcd to do without {node.name}")
        machine = observe(session, node)
        confirm_identity(session.talos, self._state.record, node, machine)
        old_boot = session.talos.boot_id(node.address)
        with lease_if_possible(session, is_full=True):
            stage(session.talos, machine, with_quota_of(certain(machine.config), plan.rendered.config))
            # If the reply is lost, the boot's ID tells whether the request has arrived.
            with suppress(Unreachable):
                session.talos.call(node.address, "reboot", f"--mode={node.settings.reboot_mode}", "--wait=false")

        def old_boot_blocker() -> str | None:
            return "it has not gone down yet" if session.talos.boot_id(node.address) == old_boot else None

        session.wait(f"{node.name} to boot", old_boot_blocker, left=GO_ON)
        self.rebooted.append(node)
        space = read_space(session.talos, gate(f"the etcd member of {node.name}"))[member]
        if not fits(space.size, space.quota):
            raise Refusal(Problem("etcd", f"after the reboot, its database has {space}", GO_ON, (node.name,)))
        if member != list(self.plans)[-1]:
            self._wait_for_api_server(node)
        return True

    def _ask_guards(self, node: Node) -> None:
        """What a guard waits for may need etcd to take writes, so the user must be able to overrule it."""
        for guard in self._guards:
            try:
                guard.admit(Disruption({node: self._node_name(node)}, "reboot"))
            except (DeadlineExpired, Refusal) as error:
                if not self._session.cluster.allows("downtime"):
                    remedy = "If that cannot recover while etcd is full, add -e talos_allow=downtime."
                    raise TalosError(f"{error} {remedy}") from None
                self._session.warn(Problem("a guard", f"it is overruled by downtime: {error}", hosts=(node.name,)))

    def _wait_for_api_server(self, node: Node) -> None:
        """It is worth keeping the API readable, but not worth leaving etcd full."""
        session = self._session
        timeout = min(API_SERVER_TIMEOUT, session.settings.wait_timeout)
        try:
            session.wait(f"the API server of {node.name}", partial(session.api_server_blocker, node), timeout=timeout)
        except DeadlineExpired as error:
            session.warn(Problem(node.name, str(error), "The run goes on, since it may need etcd to take writes."))


def plan_larger_quota(session: Session, members: Members, full: Mapping[EtcdMember, Node]) -> LargerQuota | None:
    """Return None unless the inventory makes room for all of these members, since the reboots would be for nothing."""
    if not full:
        return None
    try:
        larger = LargerQuota(session, members, full)
    except Refusal as refusal:
        # The defragmentation needs no config, and may yet be enough.
        session.warn(Problem("the inventory's quota", f"it cannot be rolled out, since no config renders: {refusal}"))
        return None
    return larger if larger.plans.keys() == full.keys() else None


def with_quota_of(live: MachineConfig, rendered: MachineConfig) -> MachineConfig:
    """Return the live config with only the quota changed. All else waits for a run that has every guard."""
    main = deepcopy(live.main)
    arguments = main["cluster"].setdefault("etcd", {}).setdefault("extraArgs", {})
    arguments.pop(QUOTA_FLAG, None)
    if (stated := dig(rendered.main, "cluster", "etcd", "extraArgs", QUOTA_FLAG)) is not None:
        arguments[QUOTA_FLAG] = stated
    return live.with_document(MAIN, main)
