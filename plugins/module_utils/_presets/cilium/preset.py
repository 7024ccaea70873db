from collections.abc import Callable, Iterator, Mapping

from ..._base.charts import Chart
from ..._base.compatibility.charts import CHART_SERIES
from ..._base.errors import Problem, refuse_if_any
from ..._base.references import Reference
from ..._base.versions import Minor, Version
from ..._base.yaml_text import Document, dig
from ..._cluster.chart_versions import running_version, version_step_problems
from ..._config.paths import Item
from ..._config.redaction import manifest_objects
from ..._contracts.network import Agent, Families, Installation, LiveNetwork, Network, Serves, talos_cni_problems
from ..._contracts.release import HelmRelease, InstalledChart
from ..._inventory.cluster import Cluster
from ..._inventory.variables.cni import KubeProxyMode
from ..._talos import forms
from ..._talos.firewall import Port
from ..._talos.machine_config import CNI_MANIFEST_NAME, MachineConfig, Role, image_version
from . import kinds, value_checks
from .values import MODE_ANNOTATION, cilium_values
from .variables import CiliumVariables

DEFAULT_VERSION = Version(1, 20, 0)
PINS = {
    "1.18.0": "7f9557f24b944ab06a0a661a1be236eedf0966341deb6ecd326209d6ab116a85",
    "1.18.12": "5923f9d9fcb11bc4692ad52353cc791b935d96e09ba0c535c5a8b88ea8a37572",
    "1.19.6": "21c43cf53841f9ab0375047d95aa4c64051ea52bbd2c679416e6408f5f1c9179",
    "1.20.0": "c5f013912360d1a334f44ef25f36da59ba3414cdb48f466ee12d0c4fdff27883",
}
NAMESPACE = "kube-system"
CONFIG = "cilium-config"
CERTIFICATE_JOB = "hubble-generate-certs"
# Cilium gives its identities the labels of the pods that they stand for, a GitOps controller's labels included.
IDENTITIES = {"group": "cilium.io", "kind": "CiliumIdentity"}
MONITORING = "monitoring.coreos.com/v1"
GATEWAY_CLASS = "gateway.networking.k8s.io/v1/GatewayClass"
TUNNEL_PORTS = {"vxlan": 8472, "geneve": 6081}
WIREGUARD_PORT = 51871


class Cilium(Network):
    name = "Cilium"
    variables = CiliumVariables
    can_replace_kube_proxy = True
    agent: Agent = Agent(
        NAMESPACE, "cilium", "cilium-operator", CONFIG, "k8s-app=cilium", "name=cilium-operator", ("cilium-envoy",)
    )
    folder = "cilium"
    api_group = "cilium.io"

    def talos_patches(self, contract: Minor, role: Role, kube_proxy: KubeProxyMode) -> list[Document]:
        return [*forms.NO_TALOS_CNI.patches(contract, role), *super().talos_patches(contract, role, kube_proxy)]

    def release(
        self,
        cluster: Cluster,
        kube_proxy: KubeProxyMode,
        running: Version | None,
        proven: Version | None = None,
        installation: Installation | None = None,
    ) -> HelmRelease:
        settings = CiliumVariables.of(cluster.settings)
        chart = Chart(
            name="cilium",
            version=settings.cilium_version or running or DEFAULT_VERSION,
            repository=settings.cilium_repo,
            variables="talos_cilium",
            archive=settings.cilium_chart,
            sha256=settings.cilium_sha256,
            pins=PINS,
        )
        values = cilium_values(
            settings.cilium_values,
            kube_proxy=kube_proxy,
            tunnel=settings.cilium_tunnel,
            controlplanes=len(cluster.controlplanes),
            service_mesh=cluster.settings.linkerd_version is not None,
            version=chart.version,
            installation=installation,
        )
        wanted = _own_image_version(values) or chart.version
        refuse_if_any(step_problems(running, wanted, may_go_back=wanted == proven or cluster.allows("downgrade")))
        return HelmRelease(
            chart, "cilium", NAMESPACE, values, [IDENTITIES], assumed_apis=[MONITORING], sensed_apis=[GATEWAY_CLASS]
        )

    def live_problems(self, live: LiveNetwork, kube_proxy: KubeProxyMode) -> Iterator[Problem]:
        yield from super().live_problems(live, kube_proxy)
        if "kube-flannel" in live.daemon_sets:
            yield Problem(f"DaemonSet {NAMESPACE}/kube-flannel", "a second CNI runs beside Cilium", "Delete it.")
        subject = f"ConfigMap {NAMESPACE}/{CONFIG}"
        if live.config is None:
            yield Problem(subject, "it is missing")
        elif (actual := configured_mode(live.config)) != kube_proxy:
            yield Problem(subject, f"it is set for kube-proxy {actual}, although kube-proxy is {kube_proxy}")

    def config_problems(self, config: MachineConfig, role: Role, kube_proxy: KubeProxyMode) -> Iterator[Problem]:
        yield from super().config_problems(config, role, kube_proxy)
        yield from talos_cni_problems(config, role, "cilium", needed="none")
        agents = Item(f"DaemonSet/{NAMESPACE}/{self.agent.name}")
        for name, text in config.inline_manifests.items():
            if name != CNI_MANIFEST_NAME and agents in (manifest_objects(text) or {}):
                path = "KubeInlineManifestConfig" if config.has_documents_for_kubernetes else "cluster.inlineManifests"
                cause = f"the manifest {name} holds a Cilium of its own, to which Talos would revert the preset's"
                yield Problem(path, cause, "Take it out of the patch. Its objects stay.")

    def value_problems(
        self, cluster: Cluster, config: MachineConfig, kube_proxy: KubeProxyMode, families: Families | None
    ) -> Iterator[Problem]:
        values = CiliumVariables.of(cluster.settings).cilium_values
        if port := value_checks.unserved_port(values, config, replaces_kube_proxy=kube_proxy == "replaced"):
            path = "KubePrismConfig" if config.has_documents_for_kubernetes else "machine.features.kubePrism"
            cause = f"Cilium reaches the API through KubePrism on port {port}, and the node does not serve that port"
            remedy = "Run KubePrism there, or name a way that works in k8sServiceHost and k8sServicePort"
            yield Problem(path, cause, f"{remedy} of talos_cilium_values.")
        if families:
            yield from value_checks.family_problems(values, config, families)

    def config_warnings(
        self, cluster: Cluster, config: MachineConfig, kube_proxy: KubeProxyMode, families: Families | None = None
    ) -> Iterator[Problem]:
        values = CiliumVariables.of(cluster.settings).cilium_values
        if families and config.is_controlplane:
            yield from value_checks.family_warnings(values, config, families)
        bpf = dig(values, "bpf", default={})
        routes_by_bpf = kube_proxy == "replaced" and dig(bpf, "masquerade") and not dig(bpf, "hostLegacyRouting")
        if routes_by_bpf and config.forwards_dns_to_host:
            cause = "it turns eBPF host routing on, with which CoreDNS may not reach Talos's host DNS"
            remedy = "Set bpf.hostLegacyRouting to true, or Talos's forwardKubeDNSToHost to false in a patch."
            yield Problem("talos_cilium_values.bpf.masquerade", cause, remedy)

    def families_in(self, agent_config: Mapping[str, str]) -> Families | None:
        return frozenset(family for family in (4, 6) if agent_config.get(f"enable-ipv{family}") == "true") or None

    def peer_ports(self, cluster: Cluster, controlplane: MachineConfig | None) -> Iterator[Port]:
        settings = CiliumVariables.of(cluster.settings)
        values = settings.cilium_values
        protocol = settings.cilium_tunnel or values.get("tunnelProtocol") or "vxlan"
        if values.get("routingMode") != "native" and protocol in TUNNEL_PORTS:
            yield Port(int(values.get("tunnelPort") or TUNNEL_PORTS[protocol]), "udp", "Cilium's tunnel")
        if dig(values, "encryption", "enabled") and dig(values, "encryption", "type") == "wireguard":
            yield Port(WIREGUARD_PORT, "udp", "Cilium's WireGuard")

    def uses_node_subnets(self, cluster: Cluster, controlplane: MachineConfig) -> bool:
        return dig(CiliumVariables.of(cluster.settings).cilium_values, "ipam", "mode") in (None, "kubernetes")

    def node_problems(
        self, release: HelmRelease, installation: Installation, nodes: Callable[[], list[Document]]
    ) -> Iterator[Problem]:
        return value_checks.pod_cidr_problems(release.values, self.families_in(installation.config), nodes)

    def object_problems(self, release: HelmRelease, objects: Mapping[str, Document]) -> Iterator[Problem]:
        return kinds.problems(release, objects)

    def object_warnings(
        self, release: HelmRelease, objects: Mapping[str, Document], serves: Serves
    ) -> Iterator[Problem]:
        return kinds.warnings(release, objects, serves)

    def retired_kinds(self, version: Version) -> list[tuple[str, str]]:
        return [(kinds.ALPHA, kind) for kind, series in kinds.GONE_IN.items() if series <= version.series]

    def read_at_start(self, release: HelmRelease) -> list[str]:
        return [f"{plural}.{kinds.GATEWAY_GROUP}" for plural in kinds.gateway_kinds(release).values()]

    def replacement_blocker(self, cluster: Cluster, config: MachineConfig) -> str | None:
        values = CiliumVariables.of(cluster.settings).cilium_values
        port = value_checks.unserved_port(values, config, replaces_kube_proxy=True)
        return f"the node does not run KubePrism on port {port} yet" if port else None

    def mode_blockers(self, live: LiveNetwork, kube_proxy: KubeProxyMode) -> Iterator[str]:
        if configured_mode(live.config or {}) != kube_proxy:
            yield f"{CONFIG} has the old mode"
        if dig(live.agent, "spec", "template", "metadata", "annotations", MODE_ANNOTATION) != kube_proxy:
            yield "the agents' pod template has the old mode"

    def support_problem(self, version: Version, kubernetes: Version, *, if_unknown: bool = False) -> Problem | None:
        return untested_pair(version, kubernetes) or (unknown_release(version) if if_unknown else None)

    def installed(self, cluster: Cluster, workload: Document) -> InstalledChart | None:
        settings = CiliumVariables.of(cluster.settings)
        if not (running := running_version(workload)):
            return None
        is_set_here = cluster.settings.cni == "cilium" and not _own_image_version(settings.cilium_values)
        chart = Chart("cilium", running, settings.cilium_repo, "talos_cilium")
        return InstalledChart(self.name, chart, workload, settings.cilium_version if is_set_here else None)

    def is_spent(self, leftover: Reference) -> bool:
        """The certificate Job is named after its content, so a change of values leaves the old one behind."""
        return leftover.kind == "Job" and leftover.name.startswith(CERTIFICATE_JOB)


def configured_mode(cilium_config: Mapping[str, str]) -> KubeProxyMode:
    return "replaced" if cilium_config.get("kube-proxy-replacement") in ("true", "strict") else "enabled"


def _own_image_version(values: Document) -> Version | None:
    """The running version is read from the agent's image, which values can set apart from the chart."""
    return image_version(str(dig(values, "image", "override") or f":{dig(values, 'image', 'tag')}"))


def step_problems(running: Version | None, wanted: Version, *, may_go_back: bool = False) -> Iterator[Problem]:
    return version_step_problems("Cilium", "talos_cilium_version", running, wanted, may_go_back=may_go_back)


def untested_pair(cilium: Version, kubernetes: Version) -> Problem | None:
    """Return a warning if the two were not tested together. An unknown Cilium release gives none."""
    tested = CHART_SERIES["Cilium"].get(cilium.series)
    if tested is None:
        return None
    oldest, newest = tested.oldest_kubernetes, tested.newest_kubernetes or kubernetes.series
    if oldest <= kubernetes.series <= newest:
        return None
    cause = f"Cilium {cilium.bare} is tested with Kubernetes {oldest} to {newest}, and not with {kubernetes}"
    remedy = "Upgrade Cilium first." if kubernetes.series > newest else "Upgrade Kubernetes first."
    return Problem("talos_cilium_version", cause, remedy)


def unknown_release(cilium: Version) -> Problem | None:
    if cilium.series in CHART_SERIES["Cilium"]:
        return None
    cause = f"the collection does not know with which Kubernetes Cilium {cilium.bare} is tested"
    return Problem("the running Cilium", cause, "Look it up in Cilium's requirements.")
