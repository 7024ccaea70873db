"""Updating Talos's own manifests, such as kube-proxy and CoreDNS, which Talos creates once and never touches again."""

import re

from ..._base.yaml_text import Document, dig
from ..._cluster.configure.talos_objects import MANAGER, rollout_blockers
from ..._cluster.session import Session
from ..._talos.machine import Machine

# Inline and extra manifests begin with 99, or are named by a URL. They may hold the CNI, and have other owners.
TALOS_OWN = re.compile(r"(?!99)\d\d-[a-z0-9-]+")
LEFT = "No kubelet was upgraded. The next run carries on from here."


def sync_manifests(session: Session, controlplane: Machine) -> bool:
    """Apply the manifests, and return whether any object changed. Nothing is ever deleted."""

    def rendered() -> list[Document]:
        manifests = session.talos.get(controlplane.address, "manifests")
        return [each for manifest in manifests if TALOS_OWN.fullmatch(manifest.id) for each in manifest.spec]

    def stale(objects: list[Document]) -> str | None:
        config = controlplane.config
        if config and config.kube_proxy_enabled and "kube-proxy" in config.images:
            return None if config.images["kube-proxy"] in _images(objects) else "kube-proxy has its old image"
        return None if objects else "there are none"

    objects = session.wait("Talos to render its manifests", rendered, stale, left=LEFT)
    session.redactor.learn(objects)
    updated = [each for each in objects if _update(session, each)]
    session.wait("Talos's workloads to roll out", lambda: rollout_blockers(session.kubernetes, objects), left=LEFT)
    return bool(updated)


def _images(objects: list[Document]) -> set[str]:
    pods = (dig(each, "spec", "template", "spec", "containers", default=[]) for each in objects)
    return {container["image"] for containers in pods for container in containers}


def _update(session: Session, wanted: Document) -> bool:
    live = session.kubernetes.get(*session.kubernetes.locate(wanted))
    if session.gitops.owns(live):
        return False
    return _content(session.kubernetes.apply(wanted, manager=MANAGER)) != _content(live or {})


def _content(resource: Document) -> Document:
    return {key: value for key, value in resource.items() if key not in ("metadata", "status")}
