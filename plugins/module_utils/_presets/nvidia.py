"""NVIDIA's device plugin, where it runs without the GPU operator."""

from collections.abc import Iterator, Sequence

from .._base.yaml_text import Document, dig
from .._clients.kubernetes import DAEMON_SET, Kubernetes
from .._cluster.disruption.drain_rules import full_name
from .._talos.image import repository_of


def device_plugins(kubernetes: Kubernetes, _definitions: Sequence[Document]) -> Iterator[str]:
    """The operator runs the same image, in a DaemonSet that its ClusterPolicy owns."""
    for each in kubernetes.find(DAEMON_SET):
        images = (container["image"] for container in dig(each, "spec", "template", "spec", "containers"))
        owners = {owner["kind"] for owner in dig(each, "metadata", "ownerReferences", default=())}
        if "ClusterPolicy" not in owners and any(map(_is_device_plugin, images)):
            yield f"DaemonSet {full_name(each)}"


def _is_device_plugin(image: str) -> bool:
    """A mirror may add to the front of the name. AMD's plugin has the same last part."""
    return repository_of(image).endswith("nvidia/k8s-device-plugin")
