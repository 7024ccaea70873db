"""A machine config, parsed once, and what Talos concludes from it."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import yaml

from lab.bridge import as_main_document
from lab.kube.trust import Secrets

KUBERNETES_PORT = 6443

# What Talos 1.12 and 1.13 change without a reboot, besides `debug`, `cluster` and every other document.
LIVE_MACHINE_FIELDS = frozenset(
    {"ca", "acceptedCAs", "time", "certSANs", "install", "network", "sysfs", "sysctls", "logging", "controlPlane"}
    | {"kubelet", "kernel", "registries", "pods", "seccompProfiles", "nodeAnnotations", "nodeLabels", "nodeTaints"}
)
LIVE_FEATURES = frozenset(
    {"kubernetesTalosAPIAccess", "kubePrism", "hostDNS", "imageCache", "nodeAddressSortAlgorithm"}
)

COMPONENTS = {
    "kube-apiserver": "apiServer",
    "kube-controller-manager": "controllerManager",
    "kube-scheduler": "scheduler",
}


def dig(value: Any, path: str, default: Any = None) -> Any:
    """The value at a dotted path, or the default if it is missing or null."""
    for key in path.split("."):
        value = value.get(key) if isinstance(value, Mapping) else None
    return default if value is None else value


def vips_in(documents: Iterable[Mapping[str, Any]], interfaces: Iterable[Mapping[str, Any]]) -> list[str]:
    """The addresses of these Layer2VIPConfig documents, and the VIPs of these `machine.network.interfaces`."""
    holders = (each for entry in interfaces for each in (entry, *(entry.get("vlans") or [])))
    return list(filter(None, [*(each.get("name") for each in documents), *(dig(each, "vip.ip") for each in holders)]))


class Config:
    """The bytes that were applied, and their documents."""

    def __init__(self, data: bytes) -> None:
        self.text = data.decode("utf-8-sig")
        self.documents: list[dict[str, Any]] = [d for d in yaml.load_all(self.text, yaml.CSafeLoader) if d]
        self.main = next((document for document in self.documents if "kind" not in document), {})
        self._bridged = as_main_document(self.documents)
        self._settings: dict[str, Any] = {}

    def get(self, path: str, default: Any = None) -> Any:
        """A setting of the main document, also where a later contract keeps it in a document of its own."""
        if path not in self._settings:
            self._settings[path] = dig(self._bridged, path)
        value = self._settings[path]
        return default if value is None else value

    def of_kind(self, *kinds: str) -> list[dict[str, Any]]:
        return [document for document in self.documents if document.get("kind") in kinds]

    @cached_property
    def is_controlplane(self) -> bool:
        return self.get("machine.type") in ("controlplane", "init")

    @cached_property
    def authority(self) -> str:
        """The Talos CA's certificate, which tells one cluster from another."""
        return str(self.get("machine.ca.crt", ""))

    @cached_property
    def accepted_authorities(self) -> tuple[str, ...]:
        return (self.authority, *(entry["crt"] for entry in self.get("machine.acceptedCAs", [])))

    @cached_property
    def secrets(self) -> Secrets:
        return Secrets.of(self.documents)

    @cached_property
    def hostname(self) -> str:
        named = (document.get("hostname") for document in self.of_kind("HostnameConfig"))
        return str(next(named, None) or self.get("machine.network.hostname", ""))

    @cached_property
    def images(self) -> dict[str, str]:
        """The Kubernetes images that the config names, by component."""
        images = {"kubelet": self.get("machine.kubelet.image")}
        if self.is_controlplane:
            images |= {name: self.get(f"cluster.{key}.image") for name, key in COMPONENTS.items()}
        return {name: image for name, image in images.items() if image}

    @cached_property
    def unattended_install(self) -> dict[str, Any] | None:
        return next(iter(self.of_kind("UnattendedInstallConfig")), None)

    @cached_property
    def installer(self) -> str:
        return str(dig(self.unattended_install, "installer.image") or self.get("machine.install.image", ""))

    @cached_property
    def vips(self) -> list[str]:
        return vips_in(self.of_kind("Layer2VIPConfig"), self.get("machine.network.interfaces", []))

    @cached_property
    def api_port(self) -> int:
        return int(self.get("cluster.controlPlane.localAPIServerPort") or KUBERNETES_PORT)

    @cached_property
    def token_claims(self) -> tuple[list[str], list[str]]:
        """The issuers and the audiences of service-account tokens that its API server accepts. The first one signs."""
        account = next(iter(self.of_kind("KubeServiceAccountConfig")), None)
        issuer = dig(account, "issuer.issuerURL") or self.get("cluster.controlPlane.endpoint")
        issuers = self.get("cluster.apiServer.extraArgs.service-account-issuer")
        audiences = self.get("cluster.apiServer.extraArgs.api-audiences")
        return (
            _flag_values(issuers) or [issuer, *dig(account, "accepted.issuers", [])],
            _flag_values(audiences) or dig(account, "accepted.audiences") or [issuer],
        )

    @cached_property
    def registry_credentials(self) -> dict[str, str]:
        """The user name for each registry."""
        legacy = {host: dig(each, "auth.username") for host, each in self.get("machine.registries.config", {}).items()}
        modern = {each["name"]: each.get("username") for each in self.of_kind("RegistryAuthConfig")}
        return {host: user for host, user in (legacy | modern).items() if user}

    def kubelet_settings(self, minor: int) -> list[Any]:
        """All that Talos restarts the kubelet for."""
        prism = self.get("machine.features.kubePrism", {})
        return [
            self.get("machine.kubelet"),
            self.get("cluster.externalCloudProvider"),
            self.get("cluster.network.serviceSubnets"),
            self.secrets.kubernetes.accepted,
            self.secrets.bootstrap_token,
            prism if prism.get("enabled") else self.get("cluster.controlPlane.endpoint"),
            self.is_controlplane and self.get("cluster.allowSchedulingOnControlPlanes", False),
            minor >= 14 and self.get("machine.nodeTaints", {}),
        ]

    @cached_property
    def boot_settings(self) -> dict[str, Any]:
        """The part of the config that only a reboot can change."""
        machine = {k: v for k, v in self.get("machine", {}).items() if k not in LIVE_MACHINE_FIELDS and v}
        if self.get("machine.features") is not None:
            machine["features"] = {k: v for k, v in self.get("machine.features").items() if k not in LIVE_FEATURES}
        return {**{k: v for k, v in self.main.items() if k not in ("debug", "cluster")}, "machine": machine}


def _flag_values(value: Any) -> list[str]:
    return [part for each in (value if isinstance(value, list) else [value or ""]) for part in each.split(",") if part]


def diff(old: list[dict[str, Any]], new: list[dict[str, Any]]) -> str:
    """Like Talos's, this hides no secret."""
    before, after = (
        yaml.dump_all(documents, Dumper=yaml.CSafeDumper, indent=4, sort_keys=False).splitlines(keepends=True)
        for documents in (old, new)
    )
    return "".join(difflib.unified_diff(before, after, "a", "b"))
