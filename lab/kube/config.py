"""The parts of a machine config that concern Kubernetes, with Talos's defaults."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from lab.bridge import as_main_document
from lab.kube.objects import dig
from lab.kube.trust import Secrets
from lab.seam import Document

DEFAULT_KUBERNETES = "v1.35.2"
COMPONENTS = {
    "kube-apiserver": "apiServer",
    "kube-controller-manager": "controllerManager",
    "kube-scheduler": "scheduler",
}


class Config:
    def __init__(self, documents: Iterable[Document]) -> None:
        self._documents = list(documents)
        self._main = as_main_document(self._documents)

    @cached_property
    def secrets(self) -> Secrets:
        return Secrets.of(self._documents)

    def machine(self, *path: str, default: Any = None) -> Any:
        return dig(self._main, "machine", *path, default=default)

    def cluster(self, *path: str, default: Any = None) -> Any:
        return dig(self._main, "cluster", *path, default=default)

    def image(self, section: str, program: str) -> str:
        return str(self.cluster(section, "image") or f"registry.k8s.io/{program}:{DEFAULT_KUBERNETES}")

    @property
    def endpoint(self) -> str:
        return str(self.cluster("controlPlane", "endpoint"))

    @property
    def service_subnets(self) -> list[str]:
        return list(self.cluster("network", "serviceSubnets") or ["10.96.0.0/12"])

    @property
    def pod_subnets(self) -> list[str]:
        return list(self.cluster("network", "podSubnets") or ["10.244.0.0/16"])

    def node_ips(self, addresses: Sequence[str]) -> list[str]:
        """The kubelet gets one address of each family that Talos's filter has. The lab's LAN stands for any subnet."""
        subnets = self.machine("kubelet", "nodeIP", "validSubnets") or self.service_subnets
        families = dict.fromkeys(":" in subnet for subnet in subnets if not subnet.startswith("!"))
        found = (next((each for each in addresses if (":" in each) == is_ipv6), None) for is_ipv6 in families)
        return [address for address in found if address]

    @property
    def kubelet_version(self) -> str:
        """The binary's own, which knows nothing of the image's variant."""
        tag = tag_of(self.machine("kubelet", "image") or f"kubelet:{DEFAULT_KUBERNETES}")
        return tag.removesuffix("-fat").removesuffix("-slim")

    @property
    def kube_prism_port(self) -> int | None:
        enabled = self.machine("features", "kubePrism", "enabled")
        return int(self.machine("features", "kubePrism", "port") or 7445) if enabled else None

    @property
    def schedules_on_control_planes(self) -> bool:
        return bool(self.cluster("allowSchedulingOnControlPlanes", default=self.cluster("allowSchedulingOnMasters")))

    @property
    def rotates_serving_certificate(self) -> bool:
        flag = self.machine("kubelet", "extraArgs", "rotate-server-certificates")
        return as_text(flag) == "true" or bool(self.machine("kubelet", "extraConfig", "serverTLSBootstrap"))


def tag_of(image: str) -> str:
    return image.partition("@")[0].rpartition(":")[2]


def as_text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)
