"""Whether the controller manager and the scheduler have a leader that stays up.

Some flags are fatal only to the instance that wins the election. The standbys are ready all the while, and take the
Lease one after another.
"""

from collections.abc import Iterable, Iterator
from datetime import datetime

from ..._base.commands import command
from ..._base.errors import DeadlineExpired, Problem, Unreachable
from ..._base.yaml_text import Document, dig
from ..._clients.kubernetes import LEASE
from ..._config.kubernetes.removed_settings import FALSE
from ..._talos.machine import Access
from ..._talos.machine_config import Component, MachineConfig
from ..etcd.reading import gate_timeout
from ..machines.observe import probe_all, read_config
from ..session import Session

ELECTED: tuple[Component, ...] = ("kube-controller-manager", "kube-scheduler")
NAMESPACE = "kube-system"
# A leader starts its controllers within a few seconds of winning.
PROVEN_AFTER = 10


def leader_problems(session: Session) -> Iterator[Problem]:
    """Give an election the time to finish, and report a leader that is still missing then."""
    try:
        require_leaders(session, timeout=gate_timeout(session))
    except DeadlineExpired as error:
        yield Problem("the control plane", str(error))


def require_leaders(session: Session, *, timeout: float = 0) -> None:
    """Check a control plane that has not just been changed. One reading is enough for Leases that look sound."""
    if _all_look_sound(session, ((component, NAMESPACE) for component in ELECTED)):
        return
    # The config may turn a component or its election off, or name another Lease.
    config = _running_config(session)
    if not _all_look_sound(session, lease_places(config).values()):
        wait_for_leaders(
            session, config, timeout=timeout, left=f"If a patch broke it, take that back and run {command('site')}."
        )


def wait_for_leaders(session: Session, config: MachineConfig, *, timeout: float = 0, left: str = "") -> None:
    """Wait until each Lease that this control plane competes for is renewed by one that has held it for a while."""
    first_seen: dict[Component, Document] = {}

    def blockers() -> Iterator[str]:
        for component, place in lease_places(config).items():
            lease = read_lease(session, place)
            if lease.get("holderIdentity") != dig(first_seen, component, "holderIdentity"):
                first_seen[component] = lease
            if not is_renewed(first_seen.get(component, {}), lease):
                yield f"no {component} has kept renewing its Lease yet"

    left = f"If its leader exits, the log of that pod in {NAMESPACE} says why. {left}"
    session.wait("the leaders of the control plane", blockers, timeout=timeout, left=left)


def is_renewed(earlier: Document, now: Document) -> bool:
    """Compare two readings of one holder's Lease. All the times are the holder's own, so no clocks have to agree."""
    return is_long_held(now) and now["renewTime"] != earlier.get("renewTime")


def _running_config(session: Session) -> MachineConfig:
    for found in probe_all(session, session.cluster.controlplanes).values():
        if found.access is Access.MEMBER:
            return read_config(session.talos, found.address)
    raise Unreachable("a leader's Lease is not being renewed, and no control plane answers the Talos API")


def _all_look_sound(session: Session, places: Iterable[tuple[str, str]]) -> bool:
    return all(_looks_sound(read_lease(session, place), session.kubernetes.now()) for place in places)


def _looks_sound(lease: Document, now: datetime) -> bool:
    if not is_long_held(lease):
        return False
    age = now - datetime.fromisoformat(lease["renewTime"])
    return bool(age.total_seconds() <= lease.get("leaseDurationSeconds", 0))


def is_long_held(lease: Document) -> bool:
    if not all(lease.get(key) for key in ("holderIdentity", "acquireTime", "renewTime")):
        return False
    held = datetime.fromisoformat(lease["renewTime"]) - datetime.fromisoformat(lease["acquireTime"])
    return held.total_seconds() >= PROVEN_AFTER


def read_lease(session: Session, place: tuple[str, str]) -> Document:
    return dict(dig(session.kubernetes.get(LEASE, *place), "spec", default={}))


def lease_places(config: MachineConfig) -> dict[Component, tuple[str, str]]:
    return {component: _lease_of(config, component) for component in ELECTED if _is_elected(config, component)}


def _is_elected(config: MachineConfig, component: Component) -> bool:
    return config.runs(component) and not any(value in FALSE for value in config.flag(component, "leader-elect"))


def _lease_of(config: MachineConfig, component: Component) -> tuple[str, str]:
    """Return the Lease's name and namespace. For the scheduler, a flag wins over its configuration file."""
    in_file: Document = {}
    if component == "kube-scheduler":
        in_file = dig(config.section(("cluster", "scheduler"), "KubeSchedulerConfig"), "config", "leaderElection") or {}
    names = config.flag(component, "leader-elect-resource-name") or [in_file.get("resourceName", component)]
    namespaces = config.flag(component, "leader-elect-resource-namespace")
    return names[-1], namespaces[-1] if namespaces else in_file.get("resourceNamespace", NAMESPACE)
