"""Carrying a config change through to CoreDNS, kube-proxy and Flannel, which Talos never updates or restarts."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from hashlib import sha256

from ..._base.commands import again
from ..._base.errors import DeadlineExpired, Problem
from ..._base.references import Reference
from ..._base.workloads import is_ready
from ..._base.yaml_text import Document, dig, nest
from ..._clients.kubernetes import NODE, POD
from ..._config.follow_ups import FLANNEL, KUBE_PROXY_PODS
from ..._inventory.cluster import Node
from ..objects import live_object
from ..releases import other_owner
from ..session import Session
from ..state import ClusterState
from .pending import Pending, pending_for, write_pending
from .plan import NodePlan
from .talos_objects import apply_change, rollout_blockers

# Talos renders its manifests a moment after it takes a config, and a patch that states a default changes none.
RENDER_TIMEOUT = 10
CONFIG_DIGEST = "bronze.talos/config-digest"
LEFT = f"The node has its new config. Run {again('site')} to go on, or take the patch back first."

Manifests = Mapping[str, list[Document]]


def begin_follow_ups(session: Session, state: ClusterState, plan: NodePlan) -> Pending:
    """Call this before the node gets its config: afterwards a rerun could not tell what had changed."""
    due, node = plan.follow_ups, plan.node
    if not due and not plan.unfinished:
        return Pending()
    earlier = pending_for(session.records.journal(), node.name)
    digests = dict(earlier.digests)
    for manifest, objects in _rendered(session, plan.machine.address, due.manifests).items():
        now = {str(Reference.of(each)): _digest(each) for each in objects}
        # An unfinished change may have reached an object, which must then be applied even if this takes it back.
        digests[manifest] = dict(now.items() & digests.get(manifest, now).items())
    pending = Pending(sorted({*earlier.pods, *due.pods}), digests)
    # A cluster that another tool has built gets its record only later in its first run.
    if state.record_is_stored:
        write_pending(session.records, node.name, pending)
    return pending


def resume_follow_ups(session: Session, plan: NodePlan) -> None:
    """Do what the journal holds for a node that has its new config."""
    finish_follow_ups(session, plan, pending_for(session.records.journal(), plan.node.name), has_record=True)


def finish_follow_ups(session: Session, plan: NodePlan, pending: Pending, *, has_record: bool) -> None:
    if not pending.follow_ups:
        return
    node, name = plan.node, plan.machine.node_name or plan.node.name
    # The new pods of a drained node may have nowhere to go yet.
    is_cordoned = bool(dig(session.kubernetes.get(NODE, name), "spec", "unschedulable"))
    applied = _apply_manifests(session, node, pending)
    # With a new way to the API server, a pod can start only once its own node has changed too.
    if applied and not is_cordoned and KUBE_PROXY_PODS not in pending.pods:
        session.wait("Talos's workloads to roll out", partial(rollout_blockers, session.kubernetes, applied), left=LEFT)
    for app in pending.pods:
        with session.exclusive("pod-restarts"):
            _restart_pods(session, app, name, waits=not is_cordoned)
    if has_record:
        write_pending(session.records, node.name, None)


def _apply_manifests(session: Session, node: Node, pending: Pending) -> list[Document]:
    """Apply the objects that Talos now renders differently, and return those that took the change."""
    if not pending.digests:
        return []

    def changed(manifests: Manifests) -> Iterator[tuple[str, Document]]:
        for manifest, objects in manifests.items():
            before = pending.digests[manifest]
            yield from ((manifest, each) for each in objects if before.get(str(Reference.of(each))) != _digest(each))

    def blocker(manifests: Manifests) -> str | None:
        return None if any(changed(manifests)) else "they are as before"

    read = partial(_rendered, session, node.address, pending.digests)
    with suppress(DeadlineExpired):
        session.wait("Talos to render its manifests", read, blocker, timeout=RENDER_TIMEOUT)
    manifests, applied = read(), []
    for manifest, wanted in changed(manifests):
        if _apply(session, wanted):
            applied.append(wanted)
            if manifest == FLANNEL and wanted["kind"] == "ConfigMap":
                applied += _restart_flannel(session, manifests[manifest], _digest(wanted))
    return applied


def _apply(session: Session, wanted: Document) -> bool:
    """Talos itself creates a missing object."""
    name, live = str(Reference.of(wanted)), live_object(session.kubernetes, wanted)
    if live is None:
        return False
    if owner := other_owner(session.gitops, live):
        session.warn(Problem(name, f"{owner} manages it, so the config's change does not reach it"))
        return False
    return apply_change(session, name, live, wanted, source="the config")


def _restart_flannel(session: Session, objects: Iterable[Document], digest: str) -> list[Document]:
    """Flannel reads its ConfigMap only as it starts. The same digest from the next control plane restarts nothing."""
    kubernetes = session.kubernetes
    daemon_sets = [each for each in objects if each["kind"] == "DaemonSet" and live_object(kubernetes, each)]
    patch = dict(nest(["spec", "template", "metadata", "annotations", CONFIG_DIGEST], digest))
    for daemon_set in daemon_sets:
        kubernetes.merge(*kubernetes.locate(daemon_set), patch)
    return daemon_sets


def _restart_pods(session: Session, app: str, name: str, *, waits: bool) -> None:
    """Delete the node's pods one at a time, each once the one before has a replacement that is ready."""
    # A Deployment's replacement may start on any node. If that has its old config, its own turn is still to come.
    fields = f"spec.nodeName={name}" if app == KUBE_PROXY_PODS else ""
    find = partial(session.kubernetes.find, POD, "kube-system", labels=f"k8s-app={app}", fields=fields)
    pods = find()
    wanted = sum(map(is_ready, pods))

    def blocker() -> str | None:
        ready = sum(map(is_ready, find()))
        return f"{ready} of {wanted} pods are ready" if ready < wanted else None

    for pod in pods:
        if dig(pod, "spec", "nodeName") == name:
            session.kubernetes.delete(POD, pod["metadata"]["name"], "kube-system")
            if waits:
                session.wait(f"the replacement of {pod['metadata']['name']}", blocker, left=LEFT)


def _rendered(session: Session, address: str, manifests: Iterable[str]) -> Manifests:
    return {manifest: list(session.talos.spec(address, "manifests", manifest) or []) for manifest in sorted(manifests)}


def _digest(rendered: Document) -> str:
    return sha256(json.dumps(rendered, sort_keys=True).encode()).hexdigest()[:16]
