"""The patches that the inventory's variables and presets stand for."""

from collections.abc import Callable, Iterator, Sequence

from ..._base.versions import KUBERNETES_DOCUMENTS_CONTRACT, Minor
from ..._base.yaml_text import Document, nest
from ..._contracts.presets import Presets
from ..._inventory.cluster import Cluster, Node
from ..._inventory.variables.cni import KubeProxyMode
from ..._talos import forms
from ..._talos.forms import as_taints, is_restricted
from ..._talos.machine_config import COMPONENTS
from .older_sections import kinds_for, kinds_given_up
from .patch import Origin, Patch, patches_from_value

CUSTOM_DOCUMENTS = "talos_cni_custom.documents"
LAST_WITH_SECTIONS = Minor(1, KUBERNETES_DOCUMENTS_CONTRACT.minor - 1)


def preset_patches(
    cluster: Cluster,
    node: Node,
    presets: Presets,
    *,
    image: str,
    hostname: str | None,
    kube_proxy: KubeProxyMode,
    cni_manifest: str | None,
    talos: Minor,
    user_patches: Sequence[Patch],
) -> Iterator[Patch]:
    settings, own = cluster.settings, node.settings

    def from_variable(variable: str, documents: list[Document]) -> Iterator[Patch]:
        return (Patch.from_data(Origin("preset", variable), document) for document in documents)

    def under(contract: Minor) -> Iterator[Patch]:
        form = contract, node.role
        install = forms.INSTALL.patches(*form, own.install_disk, image)
        yield from from_variable("talos_install_disk and the installer image", install)
        if hostname:
            yield from from_variable("talos_hostname", forms.HOSTNAME.patches(*form, hostname))
        labels = {
            key: value for key, value in own.node_labels.items() if node.is_controlplane or not is_restricted(key)
        }
        if labels:
            yield from from_variable("talos_node_labels", forms.NODE_LABELS.patches(*form, labels))
        if own.node_taints:
            yield from from_variable("talos_node_taints", _taint_patches(contract, node))
        if settings.schedule_on_controlplanes:
            yield from from_variable("talos_schedule_on_controlplanes", forms.WORKLOADS_ON_CONTROLPLANES.patches(*form))
        if settings.kubelet_serving_certs:
            arguments = {"rotate-server-certificates": "true"}
            yield from from_variable("talos_kubelet_serving_certs", forms.KUBELET_ARGUMENTS.patches(*form, arguments))
        yield from from_variable("talos_cni", presets.network(settings).talos_patches(*form, kube_proxy))
        if settings.cni_custom:
            for index, document in enumerate(settings.cni_custom.documents):
                yield from patches_from_value(Origin("preset", f"{CUSTOM_DOCUMENTS}[{index}]"), document)
        if cni_manifest:
            yield from from_variable("talos_cni", forms.INLINE_CNI.patches(*form, cni_manifest))
        if storage := presets.storage(own):
            yield from from_variable("talos_storage_preset", storage.talos_patches(*form, own, talos))

    yield from under(settings.config_contract)
    yield from _in_older_sections(cluster, node, under, user_patches)


def _in_older_sections(
    cluster: Cluster, node: Node, under: Callable[[Minor], Iterator[Patch]], user_patches: Sequence[Patch]
) -> Iterator[Patch]:
    """What the variables put into a document would be deleted with it, so it also goes into the document's section."""
    if cluster.settings.config_contract > LAST_WITH_SECTIONS and (given_up := kinds_given_up(user_patches)):
        yield from _image_patches(cluster, node, given_up)
        older = (patch for patch in under(LAST_WITH_SECTIONS) if kinds_for(patch) & given_up)
        yield from (patch for patch in older if not patch.origin.source.startswith(CUSTOM_DOCUMENTS))


def _image_patches(cluster: Cluster, node: Node, given_up: set[str]) -> Iterator[Patch]:
    """Without an image, Talos would run the Kubernetes version that it was released with."""
    for component, (section, kind) in COMPONENTS.items():
        if kind in given_up and (node.is_controlplane or component == "kubelet"):
            registry = "ghcr.io/siderolabs" if component == "kubelet" else "registry.k8s.io"
            image = f"{registry}/{component}:{cluster.settings.kubernetes_version}"
            yield Patch.from_data(Origin("preset", "talos_kubernetes_version"), nest(section, {"image": image}))


def _taint_patches(contract: Minor, node: Node) -> list[Document]:
    """A worker may only register with taints. They keep pods off it until they are set through the API."""
    if node.is_controlplane:
        return forms.NODE_TAINTS.patches(contract, node.role, node.settings.node_taints)
    return forms.FIRST_TAINTS.patches(contract, node.role, as_taints(node.settings.node_taints))
