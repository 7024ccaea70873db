"""What stands in for the cluster record: the inventory before bootstrap, and live state after it."""

from collections.abc import Sequence

from ..._base.versions import KUBERNETES_DOCUMENTS_CONTRACT, Minor, Version
from ..._base.yaml_text import Document, dig
from ..._clients.kubernetes import DAEMON_SET
from ..._config.paths import Item
from ..._config.redaction import manifest_objects
from ..._inventory.settings import ClusterSettings
from ..._inventory.variables.cni import CniName, KubeProxyMode
from ..._presets.cilium import preset as cilium
from ..._talos.machine_config import CNI_MANIFEST_NAME, MachineConfig, image_version
from ..session import Session
from .format import Handover, Record

ARGOCD_MARK = "argocd.argoproj.io/tracking-id"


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
    claimed = session.settings.cni
    if claimed in ("custom", "unmanaged"):
        return claimed, "pending"
    if any(config.talos_cni == "flannel" for config in configs):
        return "flannel", "pending"
    if all(map(_inline_agent, configs)):
        return "cilium", "pending"
    # The inline manifest leaves a control plane only after Argo CD has taken Cilium over.
    if not api_is_up or dig(_live_agent(session), "metadata", "annotations", ARGOCD_MARK):
        return "cilium", "adopted"
    return ("cilium" if any(map(_inline_agent, configs)) else "unmanaged"), "pending"


def running_cilium(session: Session, configs: Sequence[MachineConfig], api_is_up: bool) -> Version | None:
    agent = (_live_agent(session) if api_is_up else None) or next(filter(None, map(_inline_agent, configs)), None)
    return _version_of(agent)


def any_cilium(session: Session) -> Version | None:
    """Also one that is not ours, which may be in any namespace."""
    agents = session.kubernetes.find(DAEMON_SET, labels=f"k8s-app={cilium.AGENT}")
    return _version_of(next(iter(agents), None) or _live_agent(session))


def _version_of(agent: Document | None) -> Version | None:
    containers = dig(agent, "spec", "template", "spec", "containers")
    return image_version(containers[0]["image"]) if containers else None


def _live_agent(session: Session) -> Document | None:
    return session.kubernetes.get(DAEMON_SET, cilium.AGENT, cilium.NAMESPACE)


def _inline_agent(config: MachineConfig) -> Document | None:
    objects = manifest_objects(config.inline_manifests.get(CNI_MANIFEST_NAME)) or {}
    return objects.get(Item(f"DaemonSet/{cilium.NAMESPACE}/{cilium.AGENT}"))
