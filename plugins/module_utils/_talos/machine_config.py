"""A Talos machine config, read the same way whichever contract shaped it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, Literal

from .._base import yaml_text
from .._base.versions import Version
from .._base.yaml_text import Document, dig

Role = Literal["controlplane", "worker"]
MAIN = "v1alpha1"
CNI_MANIFEST_NAME = "cni"
API_SERVER_PORT = 6443
CONTROLPLANE_TAINT = "node-role.kubernetes.io/control-plane"

Component = Literal["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy", "kubelet"]
# Where each image is: its section of the main document, and the document that replaces that section.
COMPONENTS: dict[Component, tuple[tuple[str, str], str]] = {
    "kube-apiserver": (("cluster", "apiServer"), "KubeAPIServerConfig"),
    "kube-controller-manager": (("cluster", "controllerManager"), "KubeControllerManagerConfig"),
    "kube-scheduler": (("cluster", "scheduler"), "KubeSchedulerConfig"),
    "kube-proxy": (("cluster", "proxy"), "KubeProxyConfig"),
    "kubelet": (("machine", "kubelet"), "KubeletConfig"),
}
IMAGE_VERSION = re.compile(r":(v\d+\.\d+\.\d+(?:-(?:alpha|beta|rc|pre)\.\d+)?)([^/@]*)(?:@.*)?$")


def document_id(document: Document) -> str:
    """Talos merges a patch into the document of the same kind and name."""
    kind, name = document.get("kind"), document.get("name")
    return MAIN if not kind else f"{kind}/{name}" if name else str(kind)


def image_version(image: str) -> Version | None:
    match = IMAGE_VERSION.search(image)
    return Version.parse(match[1]) if match else None


def retagged(image: str, version: Version) -> str:
    """Return the image at another version, with the same repository and variant, such as `-fat`."""
    return IMAGE_VERSION.sub(rf":{version}\2", image)


# Most nodes of a cluster share their main document, so it is parsed once. Nothing may change the result.
_parse_document = lru_cache(maxsize=64)(yaml_text.load)


@dataclass(frozen=True)
class MachineConfig:
    text: str = field(repr=False)

    @cached_property
    def documents(self) -> dict[str, Document]:
        parsed = map(_parse_document, yaml_text.split_documents(self.text))
        return {document_id(document): document for document in parsed if document}

    @property
    def main(self) -> Document:
        return self.documents.get(MAIN, {})

    def of_kind(self, kind: str) -> Iterator[Document]:
        return (document for document in self.documents.values() if document.get("kind") == kind)

    def section(self, path: tuple[str, ...], kind: str) -> Document:
        """Return a section of the main document, or the document that replaces it in later contracts."""
        return self.documents.get(kind) or dig(self.main, *path, default={})

    def with_document(self, identity: str, document: Document) -> "MachineConfig":
        """Replace one document, and leave the text of all others as it is."""
        parts = yaml_text.split_documents(self.text)
        for index, part in enumerate(parts):
            if document_id(_parse_document(part) or {"kind": "empty"}) == identity:
                parts[index] = ("---\n" if part.startswith("---") else "") + yaml_text.dump(document)
        return MachineConfig("".join(parts))

    @property
    def is_controlplane(self) -> bool:
        return dig(self.main, "machine", "type") in ("controlplane", "init")

    @property
    def hostname(self) -> str | None:
        name: str | None = self.section(("machine", "network"), "HostnameConfig").get("hostname")
        return name

    @property
    def registers_with_fqdn(self) -> bool:
        return bool(self.section(("machine", "kubelet"), "KubeNodeConfig").get("registerWithFQDN"))

    @property
    def node_name_override(self) -> str | None:
        return next(iter(self.flag("kubelet", "hostname-override")), None)

    def node_name(self, hostname: str) -> str:
        """Return the name of the Node that a machine with this config and this full hostname registers."""
        name = (hostname if self.registers_with_fqdn else hostname.partition(".")[0]).lower().replace("_", "-")
        return self.node_name_override or re.sub(r"[^a-z0-9.-]", "", name).strip("-.")

    def flag(self, component: Component, name: str) -> list[str]:
        """Return the values of one of a component's extraArgs, which may be a list or have commas."""
        value = dig(self.section(*COMPONENTS[component]), "extraArgs", name, default=[])
        return [part for each in (value if isinstance(value, list) else [value]) for part in str(each).split(",")]

    @property
    def installer(self) -> str:
        own = dig(self.documents, "UnattendedInstallConfig", "installer", "image")
        return str(own or dig(self.main, "machine", "install", "image", default=""))

    @property
    def api_server_port(self) -> int:
        own = dig(self.documents, "KubeAPIServerConfig", "apiPort")
        return int(own or dig(self.main, "cluster", "controlPlane", "localAPIServerPort") or API_SERVER_PORT)

    @property
    def token_issuers(self) -> list[str]:
        """Return the issuers whose service-account tokens the API server accepts. It signs as the first."""
        accepted = dig(self.documents, "KubeServiceAccountConfig", "accepted", "issuers", default=[])
        return self.flag("kube-apiserver", "service-account-issuer") or [self._own_issuer, *accepted]

    @property
    def token_audiences(self) -> list[str]:
        accepted = dig(self.documents, "KubeServiceAccountConfig", "accepted", "audiences")
        return self.flag("kube-apiserver", "api-audiences") or accepted or [self._own_issuer]

    @property
    def _own_issuer(self) -> str:
        own = dig(self.documents, "KubeServiceAccountConfig", "issuer", "issuerURL")
        return str(own or self.endpoint)

    @property
    def endpoint(self) -> str:
        return str(self.section(("cluster", "controlPlane"), "KubeClusterConfig").get("endpoint"))

    @cached_property
    def images(self) -> dict[Component, str]:
        found = {name: self.section(*place).get("image") for name, place in COMPONENTS.items()}
        return {name: image for name, image in found.items() if image}

    @cached_property
    def kubernetes_versions(self) -> dict[Component, Version]:
        return {name: version for name, image in self.images.items() if (version := image_version(image))}

    @property
    def has_documents_for_kubernetes(self) -> bool:
        return "KubeClusterConfig" in self.documents

    @property
    def kube_proxy_enabled(self) -> bool:
        proxy = self.section(("cluster", "proxy"), "KubeProxyConfig")
        return bool(proxy.get("enabled", not proxy.get("disabled")))

    def runs(self, component: Component) -> bool:
        """Return whether this config starts the component. A control plane may turn some of them off."""
        if component == "kubelet":
            return True
        if component == "kube-proxy":
            return self.is_controlplane and self.kube_proxy_enabled
        (_, name), kind = COMPONENTS[component]
        is_disabled = dig(self.main, "machine", "controlPlane", name, "disabled")
        return self.is_controlplane and bool(dig(self.documents, kind, "enabled", default=not is_disabled))

    @property
    def talos_cni(self) -> str:
        """Return the CNI that Talos itself installs: `flannel`, `custom` or `none`."""
        if "KubeNetworkConfig" in self.documents:
            return "flannel" if "KubeFlannelCNIConfig" in self.documents else "none"
        return str(dig(self.main, "cluster", "network", "cni", "name") or "flannel")

    @property
    def forwards_dns_to_host(self) -> bool:
        host_dns = dig(self.documents, "ResolverConfig", "hostDNS") or dig(self.main, "machine", "features", "hostDNS")
        return bool(dig(host_dns, "enabled") and dig(host_dns, "forwardKubeDNSToHost"))

    @property
    def kubeprism_port(self) -> int | None:
        prism = self.section(("machine", "features", "kubePrism"), "KubePrismConfig")
        return int(prism.get("port") or 7445) if prism.get("enabled", "kind" in prism) else None

    @property
    def inline_manifests(self) -> dict[str, str]:
        entries = dig(self.main, "cluster", "inlineManifests", default=[])
        in_main = {entry.get("name", ""): entry.get("contents", "") for entry in entries}
        return in_main | {each["name"]: each.get("manifest", "") for each in self.of_kind("KubeInlineManifestConfig")}

    @property
    def node_labels(self) -> dict[str, Any]:
        in_main = dig(self.main, "machine", "nodeLabels", default={})
        return {**in_main, **dig(self.documents, "KubeNodeConfig", "labels", default={})}

    @property
    def allows_workloads(self) -> bool:
        """Return whether this control plane's config leaves out the taint that keeps workloads off it."""
        if "KubeNodeConfig" in self.documents:
            return CONTROLPLANE_TAINT not in dig(self.documents, "KubeNodeConfig", "taints", default={})
        return bool(dig(self.main, "cluster", "allowSchedulingOnControlPlanes"))

    @property
    def network(self) -> Document:
        """Return the section with the pod and service subnets and the DNS domain."""
        return self.section(("cluster", "network"), "KubeNetworkConfig")
