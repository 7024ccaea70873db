"""Checks for a first build. Its workers do not answer, so an unreachable one may be new, working or broken."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ..._base.commands import again, command
from ..._base.errors import Problem, name_some
from ..._clients.files import prepare_private, write_if_changed
from ..._inventory.cluster import Node
from ..._talos.machine import Access
from ..etcd.bootstrap import new_cluster_problems
from ..machines.observe import probe_all
from ..record.journal import DESTROY, write_local_journal
from ..record.store import Records
from ..session import Session
from ..state import ClusterState


def remember_first_build(session: Session) -> None:
    prepare_private(session.cluster.folder.out)
    write_if_changed(_first_build_file(session), "This cluster has not been bootstrapped yet.\n")


def forget_first_build(session: Session) -> None:
    _first_build_file(session).unlink(missing_ok=True)
    write_local_journal(session.cluster.folder, DESTROY, None)


def _first_build_file(session: Session) -> Path:
    return session.cluster.folder.out / "never-bootstrapped"


def first_build_problems(session: Session, state: ClusterState) -> Iterator[Problem]:
    """Yield the reasons not to build a new cluster. Every worker is asked, whatever --limit leaves."""
    cluster = session.cluster
    probes = {**probe_all(session, [node for node in cluster.nodes if node not in state.probes]), **state.probes}
    yield from new_cluster_problems(session, probes)
    unreachable = [node.name for node in cluster.workers if probes[node].access is Access.UNREACHABLE]
    all_are_blank = all(probes[node].access is Access.MAINTENANCE for node in cluster.controlplanes)
    is_known_to_be_first = (
        not session.has_bundle or _first_build_file(session).exists() or cluster.name in session.settings.confirm
    )
    if unreachable and all_are_blank and not is_known_to_be_first:
        names = name_some(unreachable)
        cause = f"every control plane is blank, and {names} cannot be asked whether the cluster has existed"
        confirm = f"-e talos_confirm={cluster.name}"
        remedy = f"Switch them on, recover with {command('restore')}, or start an empty one with {confirm}."
        yield Problem(f"cluster {cluster.name}", cause, remedy)


def missing_node_problems(records: Records, nodes: Sequence[Node]) -> Iterator[Problem]:
    """A first build does not wait for a worker's install, so one that fell back to maintenance mode shows only here."""
    record = records.read()
    for node in nodes:
        if record is None or record.node(node.name) is None:
            remedy = f"If its install failed, its console tells why. Then run {again('site')}."
            yield Problem("the machine", "it has not joined the cluster", remedy, (node.name,))
