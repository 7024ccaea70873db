"""The pods that a cluster's network needs: the CNI, kube-proxy and CoreDNS."""

from collections.abc import Collection, Iterator

from .._base.workloads import is_ready
from .._base.yaml_text import Document, dig
from .._clients.kubernetes import DEPLOYMENT, POD
from .disruption.drain_rules import full_name, is_finished
from .session import Session

SYSTEM = "kube-system"
TALOS_PODS = "k8s-app in (kube-proxy,flannel,kube-dns)"
DNS_DEPLOYMENT, DNS_PODS = "coredns", "k8s-app=kube-dns"


def system_pods(session: Session, node_names: Collection[str | None]) -> Iterator[Document]:
    """Yield the ones on these Nodes."""
    selectors = [(SYSTEM, TALOS_PODS)]
    for agent in session.presets.agents:
        selectors += [(agent.namespace, agent.pods), (agent.namespace, agent.operator_pods)]
    for namespace, selector in selectors:
        for pod in session.kubernetes.find(POD, namespace, labels=selector):
            if dig(pod, "spec", "nodeName") in node_names:
                yield pod


def system_pod_blockers(session: Session, node_names: Collection[str]) -> Iterator[str]:
    """Block until the ones on these Nodes are Ready, and CoreDNS has a Ready pod somewhere."""
    for pod in system_pods(session, node_names):
        if not is_ready(pod) and not is_finished(pod):
            yield f"pod {full_name(pod)} is not Ready"
    # A Deployment's own status follows its pods late, so it may be stale too.
    wants_dns = dig(session.kubernetes.get(DEPLOYMENT, DNS_DEPLOYMENT, SYSTEM), "spec", "replicas")
    dns_pods = session.kubernetes.find(POD, SYSTEM, labels=DNS_PODS)
    if wants_dns and not any(map(is_ready, dns_pods)):
        yield "CoreDNS has no Ready pod"
