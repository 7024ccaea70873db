"""Starting etcd exactly once. Talos's own guard sees one node only, so a second bootstrap would split the cluster."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from ..._base import clock
from ..._base.commands import again, command
from ..._base.errors import NothingArrived, Problem, Unreachable, Unreadable, name_some, refuse_if_any
from ..._base.parallel import in_parallel
from ..._base.proxy import ProxyFailure
from ..._clients.talos_api import RpcError, TalosApi
from ..._inventory.cluster import Node
from ..._talos.machine import Access, Probe
from ..machines.observe import probe_all, probe_problem
from ..record.journal import DESTROY, read_local_journal
from ..session import SEEN_NEW, Session
from .reading import has_etcd_data
from .snapshot import cluster_of, taken_at

KUBELET_CERTIFICATES = "/var/lib/kubelet/pki"
LOST_REPLY_TIMEOUT = 60


@dataclass(frozen=True)
class Outcome:
    started_now: bool = False
    # Why the cluster cannot be bootstrapped in this run, which is no error.
    deferred: str = ""


@dataclass(frozen=True)
class Holdings:
    """The control planes, by what is known of their etcd data."""

    with_data: list[Node]
    in_maintenance: list[Node]
    unknown: dict[Node, str]

    @property
    def warnings(self) -> list[str]:
        causes = {**self.unknown, **dict.fromkeys(self.in_maintenance, "it is in maintenance mode")}
        return sorted(f"{node.name}: {why}" for node, why in causes.items())


def bootstrap(session: Session, in_play: Sequence[Node]) -> Outcome:
    with session.exclusive("bootstrap"):
        session.run_file(SEEN_NEW).unlink(missing_ok=True)
        holdings = _settled_holdings(session)
        if holdings.with_data:
            return Outcome()
        node = session.cluster.bootstrap_node
        if waiting := [each.name for each in holdings.in_maintenance]:
            return Outcome(deferred=f"not every control plane is configured: {name_some(waiting)}")
        if node not in in_play:
            return Outcome(deferred=f"{node.name}, the only node that may start etcd, is not in this run")
        refuse_if_any(new_cluster_problems(session, probe_all(session, session.cluster.workers)))
        if not session.check_mode:
            with session.without_lease():
                _start_etcd(session, node)
        return Outcome(started_now=True)


def _start_etcd(session: Session, node: Node) -> None:
    """Only this one node ever gets the bootstrap. On it, a second bootstrap merely restarts the service."""
    send = partial(session.talos.call, node.address, "bootstrap", timeout=120)
    send_again_at: float | None = None

    def blockers() -> list[str]:
        nonlocal send_again_at
        if send_again_at is not None:
            if clock.monotonic() < send_again_at:
                return [] if has_etcd_data(session, node.address) else ["it has no data yet"]
            holdings = _holdings(session)
            if holdings.with_data or holdings.unknown or holdings.in_maintenance:
                return [] if holdings.with_data else holdings.warnings
        send_again_at = 0
        try:
            if refusal := attempt_bootstrap(send):
                return [refusal]
            send_again_at = math.inf
        except (Unreachable, ProxyFailure):
            send_again_at = clock.monotonic() + LOST_REPLY_TIMEOUT
        return ["it has no data yet"]

    left = f"Run {again('site')}: it asks every control plane first."
    timeout = max(2 * LOST_REPLY_TIMEOUT, session.settings.wait_timeout)
    session.wait(f"etcd to start on {node.name}", blockers, timeout=timeout, left=left)


def bootstrap_host_problems(session: Session) -> Iterator[Problem]:
    if session.controller.under_awx and not session.settings.bootstrap_host:
        cause = "it must be set under AWX, where a job may see only a part of the inventory"
        yield Problem("talos_bootstrap_host", cause, f"Set it to {session.cluster.bootstrap_node.name}.")


def new_cluster_problems(session: Session, probes: Mapping[Node, Probe]) -> Iterator[Problem]:
    """Yield the reasons not to bootstrap, even though no control plane has data."""
    yield from bootstrap_host_problems(session)
    if session.cluster.name not in session.settings.confirm and (problem := earlier_cluster_problem(session, probes)):
        yield problem


def earlier_cluster_problem(session: Session, probes: Mapping[Node, Probe]) -> Problem | None:
    """Look for signs that the cluster has existed, although no control plane has data."""
    cluster = session.cluster
    workers = [node for node, found in probes.items() if not node.is_controlplane and found.access is Access.MEMBER]
    joined = in_parallel(lambda node: _has_joined(session.talos, probes[node].address), workers)
    signs = []
    if members := [node.name for node in workers if joined[node]]:
        signs.append(f"{name_some(members)} once joined it")
    # Clusters may share the folder, and a file with a name of the operator's own may be anyone's.
    files = [path for path in cluster.backup_dir.glob("*") if path.is_file() and not path.name.startswith(".")]
    if destroyed := read_local_journal(cluster.folder).get(DESTROY):
        # A later snapshot is of a cluster that was built since.
        files = [path for path in files if taken_at(path).timestamp() > destroyed["time"]]
    if any(cluster_of(path.name) in (None, cluster.name) for path in files):
        signs.append(f"{cluster.backup_dir} holds snapshots")
    if signs:
        cause = f"no control plane has etcd data, but the cluster has existed: {', and '.join(signs)}"
        remedy = f"Recover it with {command('restore')}, or start an empty one with -e talos_confirm={cluster.name}."
        return Problem(f"cluster {cluster.name}", cause, remedy)
    return None


def _has_joined(talos: TalosApi, address: str) -> bool:
    """A kubelet gets its client certificate from a running cluster, and keeps it over reboots."""
    return "kubelet-client-current.pem" in talos.list_folder(address, KUBELET_CERTIFICATES)


def _holdings(session: Session) -> Holdings:
    probes = probe_all(session, session.cluster.controlplanes)
    holdings = Holdings([], [], {})

    def sort(node: Node) -> None:
        found = probes[node]
        if found.access is Access.MAINTENANCE:
            holdings.in_maintenance.append(node)
        elif found.access is not Access.MEMBER:
            holdings.unknown[node] = probe_problem(session, node, found).cause
        else:
            try:
                if has_etcd_data(session, found.address):
                    holdings.with_data.append(node)
            except Unreadable as error:
                holdings.unknown[node] = str(error)

    in_parallel(sort, probes)
    holdings.in_maintenance.sort(key=lambda node: node.name)
    return holdings


def _settled_holdings(session: Session) -> Holdings:
    """Wait only for the control planes, since workers and the VIP come up after the bootstrap."""
    return session.wait(
        "every control plane to answer",
        partial(_holdings, session),
        lambda holdings: holdings.warnings if holdings.unknown and not holdings.with_data else [],
        left="No bootstrap was sent: a control plane that cannot be asked may hold etcd's data.",
    )


def attempt_bootstrap(send: Callable[[], object]) -> str | None:
    """Send the bootstrap, and say why it must be sent again, if so. Raise Unreachable if it may have arrived."""
    try:
        send()
    except NothingArrived as error:
        return str(error)
    except RpcError as error:
        if error.code == "FailedPrecondition":
            return str(error)
        if error.code != "AlreadyExists":
            raise
    return None
