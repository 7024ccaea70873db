"""The pod network: the CNI's agents and operator, kube-proxy and CoreDNS."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ...._base.commands import command
from ...._base.errors import Problem
from ...._base.workloads import condition, crash_of, is_ready, selects_node, untolerated_taints
from ...._base.yaml_text import Document, dig
from ...._clients.kubernetes import CONFIG_MAP, DAEMON_SET, DEPLOYMENT, POD
from ...._contracts.finding import Finding, Layer, layers
from ...._contracts.network import LiveNetwork
from ...disruption.drain_rules import controller_of
from ...readiness import DNS_DEPLOYMENT, DNS_PODS, SYSTEM
from ...record.unfinished import SWITCH_CONSENT
from ...session import Session
from ..readings import Readings
from ..source import Source
from .pods import describe, hosts_of, how_to_inspect, node_of, unready

KUBE_PROXY, TALOS_CNI = "kube-proxy", "kube-flannel"
NODE_AFFINITY = ("affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms")


@dataclass(frozen=True)
class Workload:
    # What messages call one of its pods.
    title: str
    name: str
    # The DaemonSet or Deployment, or None if it does not exist.
    live: Document | None
    pods: Sequence[Document] = ()


@dataclass(frozen=True)
class PodNetwork:
    # None where the collection does not know the CNI's workloads.
    agents: Workload | None = None
    operator: Workload | None = None
    kube_proxy: Workload | None = None
    dns: Workload | None = None
    # Where the cluster contradicts the CNI's preset.
    contradictions: Sequence[Problem] = field(default_factory=list)


def read_network(session: Session, readings: Readings) -> PodNetwork:
    kubernetes, record = session.kubernetes, readings.record
    if record is None:
        return PodNetwork()
    # A cluster may run a CNI without its preset.
    daemon_sets = {each["metadata"]["name"]: each for each in kubernetes.find(DAEMON_SET, SYSTEM)}
    network = session.presets.networks[record.cni]
    agent = network.agent or next((each for each in session.presets.agents if each.name in daemon_sets), None)

    def daemon_set(title: str, name: str, labels: str) -> Workload:
        pods = kubernetes.find(POD, SYSTEM, labels=labels) if name in daemon_sets else []
        return Workload(
            title, name, daemon_sets.get(name), [pod for pod in pods if controller_of(pod).get("name") == name]
        )

    def deployment(title: str, name: str, labels: str) -> Workload:
        return Workload(
            title, name, kubernetes.get(DEPLOYMENT, name, SYSTEM), kubernetes.find(POD, SYSTEM, labels=labels)
        )

    found = PodNetwork(dns=deployment("CoreDNS", DNS_DEPLOYMENT, DNS_PODS))
    if agent:
        agents = daemon_set("CNI agent", agent.name, agent.pods)
        found = replace(found, agents=agents, operator=deployment(agent.operator, agent.operator, agent.operator_pods))
    elif record.cni == "flannel" or TALOS_CNI in daemon_sets:
        found = replace(found, agents=daemon_set("CNI agent", TALOS_CNI, "k8s-app=flannel"))
    if KUBE_PROXY in daemon_sets:
        found = replace(found, kube_proxy=daemon_set(KUBE_PROXY, KUBE_PROXY, f"k8s-app={KUBE_PROXY}"))

    config = kubernetes.get(CONFIG_MAP, agent.config, agent.namespace) if agent else None
    live = LiveNetwork(daemon_sets, dig(config, "data"), found.agents.live if agent and found.agents else None)
    contradictions = list(network.live_problems(live, record.kube_proxy))
    if contradictions and SWITCH_CONSENT not in session.records.annotations():
        found = replace(found, contradictions=contradictions)
    return found


def network_findings(network: PodNetwork, readings: Readings) -> Iterator[Finding]:
    if network.kube_proxy:
        yield from _daemon_findings("kube-proxy", network.kube_proxy, readings)
    if network.agents:
        yield from _agent_findings(network.agents, readings)
    lacks_proxy = readings.record and readings.record.kube_proxy == "enabled" and not network.kube_proxy
    for problem in network.contradictions:
        finding = Finding.of("network-misconfigured", Layer.NETWORK, problem, is_warning=not lacks_proxy)
        yield replace(finding, remedy=finding.remedy or f"Run {command('site')}.")
    if network.operator:
        yield from _deployment_findings("cni-operator", network.operator, readings)
    if network.dns:
        for finding in _deployment_findings("dns", network.dns, readings):
            # The GitOps controller finds its own parts by name.
            yield replace(finding, breaks_everywhere=frozenset() if finding.is_warning else frozenset({Layer.GITOPS}))


def _agent_findings(agents: Workload, readings: Readings) -> Iterator[Finding]:
    above = layers(Layer.NETWORK)
    if agents.live is None:
        cause = f"the CNI's DaemonSet {SYSTEM}/{agents.name} is missing"
        remedy = f"Run {command('site')}, which puts it back."
        yield Finding("cni-missing", Layer.NETWORK, (), cause, remedy=remedy, breaks_everywhere=above)
        return
    none_runs = not any(map(is_ready, agents.pods))
    proven = readings.record.cni_version if readings.record else ""
    for finding in _daemon_findings("cni", agents, readings):
        remedy = finding.remedy
        if proven and finding.code == "cni-crashing":
            remedy += f" If a new version or new values caused it, return to {proven} with the old values in the"
            remedy += f" inventory, and run {command('site')}."
        yield replace(finding, remedy=remedy, breaks=above, breaks_everywhere=above if none_runs else frozenset())


def _daemon_findings(code: str, daemons: Workload, readings: Readings) -> Iterator[Finding]:
    """Report the nodes on which a DaemonSet has no Ready pod. Those with the same trouble share a finding."""
    crashing, waiting, missing = [], [], []
    for reading in readings.nodes.values():
        if not (node := reading.registered) or not _belongs_on(daemons, node):
            continue
        own = [pod for pod in daemons.pods if _target_of(pod) == node["metadata"]["name"]]
        # A kubelet that is silent reports nothing of its pods, and is a finding of its own.
        if any(map(is_ready, own)) or condition(node, "Ready").get("status") not in ("True", "False"):
            continue
        if not own:
            missing.append(reading.host)
        elif crash_of(own[0]):
            crashing.append((reading.host, own[0]))
        else:
            waiting.append((reading.host, own[0]))
    for kind, state, found in (("crashing", "fails to start", crashing), ("not-ready", "is not Ready", waiting)):
        if pods := dict(found):
            cause, remedy = f"its {daemons.title} {state}", how_to_inspect(found[0][1])
            evidence = tuple(map(describe, pods.values()))
            yield Finding(f"{code}-{kind}", Layer.NETWORK, tuple(pods), cause, evidence, remedy)
    if missing:
        remedy = f"Read the events in `kubectl -n {SYSTEM} describe daemonset {daemons.name}`."
        yield Finding(f"{code}-absent", Layer.NETWORK, tuple(missing), f"it has no {daemons.title}", remedy=remedy)


def _belongs_on(daemons: Workload, node: Document) -> bool:
    """A node that the DaemonSet leaves out may get its network from another one, and is then Ready."""
    spec: Mapping[str, Document] = dig(daemons.live, "spec", "template", "spec", default={})
    labels, terms = dig(node, "metadata", "labels", default={}), dig(spec, *NODE_AFFINITY)
    is_selected = spec.get("nodeSelector", {}).items() <= labels.items() and (not terms or selects_node(terms, node))
    return not is_ready(node) or (is_selected and not untolerated_taints(node, dig(spec, "tolerations", default=[])))


def _target_of(pod: Document) -> str:
    """Until it is scheduled, a DaemonSet's pod names its Node only in its affinity."""
    fields = (rule for term in dig(pod, "spec", *NODE_AFFINITY, default=[]) for rule in term.get("matchFields", ()))
    return node_of(pod) or next((rule["values"][0] for rule in fields), "")


def _deployment_findings(code: str, workload: Workload, readings: Readings) -> Iterator[Finding]:
    """One Ready pod is enough, since another may have no node to run on."""
    if not dig(workload.live, "spec", "replicas"):
        return
    is_down = not any(map(is_ready, workload.pods))
    failing = [pod for pod in unready(workload.pods) if is_down or crash_of(pod)]
    if not (is_down or failing):
        return
    events = f"Read the events in `kubectl -n {SYSTEM} describe deployment {workload.name}`."
    yield Finding(
        f"{code}-down" if is_down else f"{code}-crashing",
        Layer.NETWORK,
        hosts_of(failing, readings),
        f"{workload.title} has no Ready pod" if is_down else f"a pod of {workload.title} fails to start",
        tuple(map(describe, failing)),
        how_to_inspect(failing[0]) if failing else events,
        is_warning=not is_down,
    )


NETWORK = Source("the pod network", read_network, network_findings)
