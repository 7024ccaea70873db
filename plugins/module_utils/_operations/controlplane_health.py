"""The checks before and after a live change to a control plane."""

from collections.abc import Iterator
from contextlib import suppress

from .._clients.kubernetes import POD
from .._model.cluster import Node
from .._model.errors import DeadlineExpired
from .._model.machine import Machine
from .._model.yaml_text import dig
from .etcd import member_blocker, read_etcd
from .session import Session, api_server_url
from .waiting import UNREADABLE

# Long enough to sit out a leader election or a restart, and short enough not to hang on a dead member.
GATE_TIMEOUT = 60
RESTART_NOTICE_TIMEOUT = 60
RECOVERY_TIMEOUT = 300


def require_healthy_etcd(session: Session, newcomer: Node) -> None:
    session.wait(
        f"etcd to be healthy before {newcomer.name} joins",
        lambda: read_etcd(session).complaints(),
        timeout=min(GATE_TIMEOUT, session.settings.wait_timeout),
        left=f"{newcomer.name} is untouched. Retire a dead member with remove.yml first.",
    )


def require_healthy_peers(session: Session, node: Node) -> None:
    """A control plane whose own API server is down has nothing to lose, and must stay open to repair."""
    if session.kubernetes.unready_reason(api_server_url(node)):
        return

    def blockers() -> Iterator[str]:
        etcd = read_etcd(session)
        yield from etcd.complaints()
        for peer in session.cluster.controlplanes:
            is_member = etcd.member(peer.hostname, peer.address) is not None
            if is_member and (reason := session.kubernetes.unready_reason(api_server_url(peer))):
                yield reason

    timeout = min(GATE_TIMEOUT, session.settings.wait_timeout)
    session.wait("the control planes to be healthy", blockers, timeout=timeout, left=f"{node.name} is untouched.")


def api_server_instance(session: Session, machine: Machine) -> object:
    """Something that differs once the node's API server has been replaced."""
    try:
        pod = session.kubernetes.get(POD, f"kube-apiserver-{machine.node_name}", "kube-system")
    except UNREADABLE:
        return None
    return dig(pod, "metadata", "uid"), dig(pod, "metadata", "annotations")


def wait_for_restart(session: Session, node: Node, machine: Machine, instance_before: object) -> None:
    """Until the old process has gone, its answers say nothing about the new config."""

    def old_instance() -> str | None:
        is_down = session.kubernetes.unready_reason(api_server_url(node))
        return None if is_down or api_server_instance(session, machine) != instance_before else "the old one still runs"

    # Not every such setting makes Talos restart it.
    with suppress(DeadlineExpired):
        session.wait(f"the API server of {node.name} to restart", old_instance, timeout=RESTART_NOTICE_TIMEOUT)


def wait_until_healthy(session: Session, node: Node, node_name: str | None) -> None:
    session.wait(
        f"control plane {node.name} to be healthy",
        lambda: session.kubernetes.unready_reason(api_server_url(node)) or member_blocker(session, node, node_name),
        timeout=min(RECOVERY_TIMEOUT, session.settings.wait_timeout),
        left="It has its new config, and no further node was changed. Take the patch back and run site.yml again.",
    )
