"""What a CNI preset answers. None of it asks the cluster: the jobs read, and the preset judges."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from .._base.commands import command
from .._base.errors import Problem
from .._base.references import Reference
from .._base.versions import Minor, Version
from .._base.yaml_text import Document
from .._inventory.cluster import Cluster
from .._inventory.variables.cni import KubeProxyMode
from .._inventory.variables.fields import Variables
from .._talos import forms
from .._talos.firewall import Port, flannel_ports
from .._talos.machine_config import MachineConfig, Role
from .release import HelmRelease, InstalledChart, Release

# Of an API version and a kind.
Serves = Callable[[str, str], bool]
# IP versions: 4, 6 or both.
Families = frozenset[int]


@dataclass(frozen=True)
class Agent:
    """The workloads of a CNI that the collection installs. They must keep their pods through a hand-over."""

    namespace: str
    # The DaemonSet, the Deployment and the ConfigMap, and the selectors of the first two's pods.
    name: str
    operator: str
    config: str
    pods: str
    operator_pods: str
    # DaemonSets that only some values render.
    companions: tuple[str, ...] = ()


@dataclass(frozen=True)
class LiveNetwork:
    # The names of those in the system namespace.
    daemon_sets: Collection[str]
    # The agent's ConfigMap data and its DaemonSet, where they exist.
    config: Mapping[str, str] | None = None
    agent: Document | None = None


@dataclass(frozen=True)
class Installation:
    """What is settled when a cluster gets its CNI, and must not change under running pods."""

    # The oldest version that the cluster is known to have run.
    first_version: Version | None = None
    # Those in which pods get addresses. For a new cluster, they are those of the pod subnets.
    families: Families | None = None
    # The data of the agent's ConfigMap, where it can be read.
    config: Mapping[str, str] = field(default_factory=dict, repr=False)


class Network:
    """The answers of a CNI that Talos runs by itself. A preset overrides those that differ."""

    name = "the network"
    # Its own inventory variables.
    variables: type[Variables] | None = None
    # False where the user's patches say all there is to say about the CNI and kube-proxy.
    is_managed = True
    can_replace_kube_proxy = False
    # False where nodes stay NotReady until the user has installed a CNI.
    comes_with_the_cluster = True
    agent: Agent | None = None
    # In the cluster folder, for manifests of the CNI's own kinds.
    folder: str | None = None
    # The API group whose CRDs its operator creates as it starts.
    api_group: str | None = None

    def talos_patches(self, contract: Minor, role: Role, kube_proxy: KubeProxyMode) -> list[Document]:
        is_replaced = self.is_managed and kube_proxy == "replaced"
        return forms.NO_KUBE_PROXY.patches(contract, role) if is_replaced else []

    def release(
        self,
        cluster: Cluster,
        kube_proxy: KubeProxyMode,
        running: Version | None,
        proven: Version | None = None,
        installation: Installation | None = None,
    ) -> Release | None:
        """Return the CNI's release. `running` is the cluster's version, and `proven` the last that rolled out."""
        return None

    def config_problems(self, config: MachineConfig, role: Role, kube_proxy: KubeProxyMode) -> Iterator[Problem]:
        """Yield where patches contradict the preset. Each subject is the config path at fault."""
        if self.is_managed and role == "controlplane" and config.kube_proxy_enabled != (kube_proxy == "enabled"):
            path = "KubeProxyConfig.enabled" if config.has_documents_for_kubernetes else "cluster.proxy.disabled"
            yield Problem(path, f"it contradicts the kube-proxy mode {kube_proxy}", "Use talos_kube_proxy instead.")

    def value_problems(
        self, cluster: Cluster, config: MachineConfig, kube_proxy: KubeProxyMode, families: Families | None
    ) -> Iterable[Problem]:
        """Return where the config contradicts the release's values. Each subject is the config path at fault."""
        return ()

    def config_warnings(
        self, cluster: Cluster, config: MachineConfig, kube_proxy: KubeProxyMode, families: Families | None = None
    ) -> Iterable[Problem]:
        return ()

    def families_in(self, agent_config: Mapping[str, str]) -> Families | None:
        """Return the IP families that the agent's ConfigMap turns on, if it tells."""
        return None

    def peer_ports(self, cluster: Cluster, controlplane: MachineConfig | None) -> Iterable[Port]:
        """Return the ports on which each node's CNI must hear from the other nodes. A config may not be at hand."""
        return flannel_ports(controlplane) if controlplane else ()

    def uses_node_subnets(self, cluster: Cluster, controlplane: MachineConfig) -> bool:
        """Return whether pods get their addresses from the subnet that the controller manager gives each Node."""
        return controlplane.talos_cni == "flannel"

    def node_problems(
        self, release: HelmRelease, installation: Installation, nodes: Callable[[], list[Document]]
    ) -> Iterable[Problem]:
        """Return why the running cluster's Nodes cannot take this release. `nodes` lists them."""
        return ()

    def object_problems(self, release: HelmRelease, objects: Mapping[str, Document]) -> Iterable[Problem]:
        """Return why some of these objects could not work with the release. The keys are their sources."""
        return ()

    def object_warnings(
        self, release: HelmRelease, objects: Mapping[str, Document], serves: Serves
    ) -> Iterable[Problem]:
        """`serves` knows the kinds that the cluster has or is about to get."""
        return ()

    def retired_kinds(self, version: Version) -> Iterable[tuple[str, str]]:
        """Return the API version and kind of the objects that this version no longer reads."""
        return ()

    def read_at_start(self, release: HelmRelease) -> Iterable[str]:
        """Return the CRDs that its operator looks for only as it starts."""
        return ()

    def live_problems(self, live: LiveNetwork, kube_proxy: KubeProxyMode) -> Iterator[Problem]:
        """Yield where the running cluster contradicts the preset."""
        if self.is_managed and ("kube-proxy" in live.daemon_sets) != (kube_proxy == "enabled"):
            cause = f"it {'is missing' if kube_proxy == 'enabled' else 'exists'}, although kube-proxy is {kube_proxy}"
            remedy = f"Run {command('site', confirm_kube_proxy=kube_proxy)}."
            yield Problem("DaemonSet kube-system/kube-proxy", cause, remedy if self.can_replace_kube_proxy else "")

    def replacement_blocker(self, cluster: Cluster, config: MachineConfig) -> str | None:
        """Return why the CNI cannot replace kube-proxy on a node that runs this config."""
        return None

    def mode_blockers(self, live: LiveNetwork, kube_proxy: KubeProxyMode) -> Iterable[str]:
        """Return which of its settings are still those of the other kube-proxy mode."""
        return ()

    def support_problem(self, version: Version, kubernetes: Version, *, if_unknown: bool = False) -> Problem | None:
        """Return why this version of the CNI is not known to work with that of Kubernetes."""
        return None

    def installed(self, cluster: Cluster, workload: Document) -> InstalledChart | None:
        """Describe the chart of the agents' DaemonSet, which the cluster may also run without this preset."""
        return None

    def is_spent(self, leftover: Reference) -> bool:
        """Return whether an object that its values no longer render may be deleted without asking."""
        return False


def talos_cni_problems(config: MachineConfig, role: Role, preset: str, needed: str) -> Iterator[Problem]:
    if role == "controlplane" and config.talos_cni != needed:
        path = "KubeFlannelCNIConfig" if config.has_documents_for_kubernetes else "cluster.network.cni"
        cause = f"it sets Talos's own CNI to {config.talos_cni}, and the preset {preset} needs {needed}"
        yield Problem(path, cause, "Use talos_cni instead.")
