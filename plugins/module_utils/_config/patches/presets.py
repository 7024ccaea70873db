"""The patches that the inventory's variables and presets stand for."""

from collections.abc import Iterator

from ..._base.versions import Minor
from ..._base.yaml_text import Document
from ..._contracts.presets import Presets
from ..._inventory.cluster import Cluster, Node
from ..._inventory.variables.cni import KubeProxyMode
from ..._talos import forms
from ..._talos.forms import as_taints, is_restricted
from .patch import Origin, Patch, patches_from_value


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
) -> Iterator[Patch]:
    settings, own = cluster.settings, node.settings
    form = settings.config_contract, node.role

    def from_variable(variable: str, documents: list[Document]) -> Iterator[Patch]:
        return (Patch.from_data(Origin("preset", variable), document) for document in documents)

    install = forms.INSTALL.patches(*form, own.install_disk, image)
    yield from from_variable("talos_install_disk and the installer image", install)
    if hostname:
        yield from from_variable("talos_hostname", forms.HOSTNAME.patches(*form, hostname))
    labels = {key: value for key, value in own.node_labels.items() if node.is_controlplane or not is_restricted(key)}
    if labels:
        yield from from_variable("talos_node_labels", forms.NODE_LABELS.patches(*form, labels))
    if own.node_taints:
        yield from from_variable("talos_node_taints", _taint_patches(settings.config_contract, node))
    if settings.schedule_on_controlplanes:
        yield from from_variable("talos_schedule_on_controlplanes", forms.WORKLOADS_ON_CONTROLPLANES.patches(*form))
    if settings.kubelet_serving_certs:
        arguments = {"rotate-server-certificates": "true"}
        yield from from_variable("talos_kubelet_serving_certs", forms.KUBELET_ARGUMENTS.patches(*form, arguments))
    yield from from_variable("talos_cni", presets.network(settings).talos_patches(*form, kube_proxy))
    if settings.cni_custom:
        for index, document in enumerate(settings.cni_custom.documents):
            yield from patches_from_value(Origin("preset", f"talos_cni_custom.documents[{index}]"), document)
    if cni_manifest:
        yield from from_variable("talos_cni", forms.INLINE_CNI.patches(*form, cni_manifest))
    if storage := presets.storage(own):
        yield from from_variable("talos_storage_preset", storage.talos_patches(*form, own, talos))


def _taint_patches(contract: Minor, node: Node) -> list[Document]:
    """A worker may only register with taints. They keep pods off it until they are set through the API."""
    if node.is_controlplane:
        return forms.NODE_TAINTS.patches(contract, node.role, node.settings.node_taints)
    return forms.FIRST_TAINTS.patches(contract, node.role, as_taints(node.settings.node_taints))
