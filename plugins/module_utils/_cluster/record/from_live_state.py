"""What stands in for the cluster record: the inventory before bootstrap, and live state after it."""

from collections.abc import Sequence

from ..._base.versions import KUBERNETES_DOCUMENTS_CONTRACT, Minor, Version
from ..._base.yaml_text import Document, dig
from ..._clients.kubernetes import DAEMON_SET, Kubernetes
from ..._config.paths import Item
from ..._config.redaction import manifest_objects
from ..._contracts.network import Agent
from ..._inventory.settings import ClusterSettings
from ..._inventory.variables.cni import CniName, KubeProxyMode
from ..._talos.machine_config import CNI_MANIFEST_NAME, MachineConfig, image_version
from ..readiness import live_agent
from ..session import Session
from .format import Handover, Record


def record_from_inventory(settings: ClusterSettings) -> Record:
    return Record(contract=str(settings.config_contract), cni=settings.cni, kube_proxy=settings.kube_proxy_mode)


def record_from_live_state(session: Session, configs: Sequence[MachineConfig], api_is_up: bool) -> Record:
    """Where live state fits several answers, the inventory's is taken."""
    settings = session.settings
    cni, handover = _live_cni(session, configs, api_is_up)
    has_proxy = any(config.kube_proxy_enabled for config in configs)
    kube_proxy: KubeProxyMode = "enabled" if has_proxy else "replaced"
    contract = _live_contract(settings.config_contract, configs)
    return Record(contract=str(contract), cni=cni, kube_proxy=kube_proxy, handover=handover)


def _live_contract(claimed: Minor, configs: Sequence[MachineConfig]) -> Minor:
    """A config does not name its contract, but its shape tells the two families apart."""
    if any(config.has_documents_for_kubernetes for config in configs):
        return max(claimed, KUBERNETES_DOCUMENTS_CONTRACT)
    return min(claimed, Minor(KUBERNETES_DOCUMENTS_CONTRACT.major, KUBERNETES_DOCUMENTS_CONTRACT.minor - 1))


def _live_cni(session: Session, configs: Sequence[MachineConfig], api_is_up: bool) -> tuple[CniName, Handover]:
    if not session.network.is_managed:
        return session.settings.cni, "pending"
    if any(config.talos_cni == "flannel" for config in configs):
        return "flannel", "pending"
    for name, agent in ((name, each.agent) for name, each in session.presets.networks.items() if each.agent):
        inline = [_inline_agent(agent, config) for config in configs]
        # The inline manifest leaves a control plane only after the GitOps controller has taken the CNI over.
        if not all(inline) and (not api_is_up or session.gitops.owns(live_agent(session.kubernetes, agent))):
            return name, "adopted"
        if all(inline) or any(inline):
            return name, "pending"
    return "unmanaged", "pending"


def running_cni(session: Session, configs: Sequence[MachineConfig], api_is_up: bool) -> Version | None:
    """Return the version of a CNI that the collection installs."""
    if not (agent := session.network.agent):
        return None
    live = live_agent(session.kubernetes, agent) if api_is_up else None
    return _version_of(live or next(filter(None, (_inline_agent(agent, config) for config in configs)), None))


def version_anywhere(kubernetes: Kubernetes, agent: Agent) -> Version | None:
    """Return the CNI's version even if the collection did not install it, so that it may be in any namespace."""
    found = kubernetes.find(DAEMON_SET, labels=agent.pods)
    return _version_of(found[0] if found else live_agent(kubernetes, agent))


def _version_of(daemon_set: Document | None) -> Version | None:
    containers = dig(daemon_set, "spec", "template", "spec", "containers")
    return image_version(containers[0]["image"]) if containers else None


def _inline_agent(agent: Agent, config: MachineConfig) -> Document | None:
    objects = manifest_objects(config.inline_manifests.get(CNI_MANIFEST_NAME)) or {}
    return objects.get(Item(f"DaemonSet/{agent.namespace}/{agent.name}"))
