"""The checks before and after a live change to a control plane."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from ..._base.commands import again
from ..._base.errors import DeadlineExpired
from ..._base.workloads import is_ready
from ..._base.yaml_text import Document, dig
from ..._clients.kubernetes import POD, Kubernetes
from ..._inventory.cluster import Node
from ..etcd.guard import DEAD_MEMBER
from ..etcd.reading import gate_timeout, member_blocker, read_etcd
from ..session import Session

RESTART_NOTICE_TIMEOUT = 60
LEFT = f"It has its new config, and no further node was changed. Take the patch back and run {again('site')}."


def require_healthy_etcd(session: Session, newcomer: Node) -> None:
    what = f"etcd to be healthy before {newcomer.name} joins"
    left = f"{newcomer.name} is untouched. {DEAD_MEMBER}"
    session.wait(what, lambda: read_etcd(session).health_problems(), timeout=gate_timeout(session), left=left)


def require_healthy_peers(session: Session, node: Node, node_name: str, can_cut_off: bool) -> None:
    """A control plane that is broken already has only its etcd member to lose, and must stay open to repair."""

    def blockers() -> Iterator[str]:
        pods = static_pods(session.kubernetes)
        unready = [pod for pod in pods.values() if not is_ready(pod)]
        own_pod_is_down = any(dig(pod, "spec", "nodeName") == node_name for pod in unready)
        is_broken = own_pod_is_down or bool(session.api_server_blocker(node))
        if is_broken and not can_cut_off:
            return
        etcd = read_etcd(session)
        yield from etcd.health_problems()
        if is_broken:
            return
        yield from (f"{pod['metadata']['name']} is not ready" for pod in unready)
        for peer in session.cluster.controlplanes:
            is_member = etcd.member(peer.hostname, peer.address) is not None
            if is_member and (reason := session.api_server_blocker(peer)):
                yield reason

    timeout = gate_timeout(session)
    session.wait("the control planes to be healthy", blockers, timeout=timeout, left=f"{node.name} is untouched.")


def static_pods(kubernetes: Kubernetes) -> dict[str, Document]:
    """Return the API servers, controller managers and schedulers, by name."""
    pods = kubernetes.find(POD, "kube-system", labels="tier=control-plane")
    return {pod["metadata"]["name"]: pod for pod in pods}


def wait_for_restart(session: Session, node: Node, before: Mapping[str, Document | None]) -> None:
    """Until these pods have been replaced, their health says nothing about the new config."""

    def old_instances() -> Iterator[str]:
        if session.api_server_blocker(node):
            return
        now = static_pods(session.kubernetes)
        yield from (f"the old {name} still runs" for name, pod in before.items() if _is_same(pod, now.get(name)))

    # Not every such setting makes Talos restart them.
    with suppress(DeadlineExpired):
        session.wait(f"{node.name} to restart its components", old_instances, timeout=RESTART_NOTICE_TIMEOUT)


def _is_same(before: Document | None, now: Document | None) -> bool:
    return all(dig(before, "metadata", key) == dig(now, "metadata", key) for key in ("uid", "annotations"))


def wait_until_healthy(session: Session, node: Node, node_name: str, restarted: Mapping[str, object]) -> None:
    def blockers() -> Iterator[str]:
        if reason := session.api_server_blocker(node) or member_blocker(session, node, node_name):
            yield reason
        elif restarted:
            pods = static_pods(session.kubernetes)
            yield from (f"{name} is not ready" for name in restarted if not is_ready(pods.get(name)))

    session.wait(f"control plane {node.name} to be healthy", blockers, left=LEFT)
