"""Reads the documents of contract v1.14 as the sections of the main document that they replace, as Talos does."""

from __future__ import annotations

import base64
import copy
from collections.abc import Iterable, Mapping
from typing import Any

Fields = dict[str, Any]

CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
# Documents whose fields kept their names, or were only renamed.
SECTIONS = {
    "KubeletConfig": "machine.kubelet",
    "KubeNetworkConfig": "cluster.network",
    "KubeAPIServerConfig": "cluster.apiServer",
    "KubeControllerManagerConfig": "cluster.controllerManager",
    "KubeSchedulerConfig": "cluster.scheduler",
    "KubeProxyConfig": "cluster.proxy",
    "KubeCoreDNSConfig": "cluster.coreDNS",
    "KubePrismConfig": "machine.features.kubePrism",
}
# Talos renews the secrets of all three static pods when one of these changes.
SHARED_POD_SETTINGS = (
    "cluster.clusterName",
    "cluster.controlPlane.endpoint",
    "cluster.apiServer.certSANs",
    "cluster.network.serviceSubnets",
    "machine.features.kubePrism",
)
# The scheduler's settings are among the config files whose version the API server's pod carries.
OWN_POD_SETTINGS = {
    "apiServer": (
        "cluster.controlPlane",
        "cluster.serviceAccount",
        "cluster.externalCloudProvider.enabled",
        "cluster.scheduler",
        "machine.controlPlane.scheduler",
    ),
    "controllerManager": ("cluster.externalCloudProvider.enabled", "cluster.network.podSubnets"),
    "scheduler": (),
}
FIELDS = {
    ("KubeletConfig", "config"): "machine.kubelet.extraConfig",
    ("KubeAPIServerConfig", "certExtraSANs"): "cluster.apiServer.certSANs",
    ("KubeAPIServerConfig", "apiPort"): "cluster.controlPlane.localAPIServerPort",
    ("KubeClusterConfig", "clusterName"): "cluster.clusterName",
    ("KubeClusterConfig", "endpoint"): "cluster.controlPlane.endpoint",
    ("DiscoveryIdentityConfig", "clusterID"): "cluster.id",
    ("KubeNodeConfig", "labels"): "machine.nodeLabels",
    ("KubeNodeConfig", "annotations"): "machine.nodeAnnotations",
    ("KubeNodeConfig", "taints"): "machine.nodeTaints",
    ("KubeNodeConfig", "nodeIP"): "machine.kubelet.nodeIP",
    ("KubeNodeConfig", "registerWithFQDN"): "machine.kubelet.registerWithFQDN",
    ("KubeNodeConfig", "skipNodeRegistration"): "machine.kubelet.skipNodeRegistration",
}


def as_main_document(documents: Iterable[Mapping[str, Any]]) -> Fields:
    documents = list(documents)
    main = next((dict(each) for each in documents if "kind" not in each), {})
    moved = [setting for each in documents if "kind" in each for setting in _settings(each).items()]
    kinds = {each.get("kind") for each in documents}
    if kinds & {"KubeNetworkConfig", "KubeFlannelCNIConfig"}:
        moved.append(("cluster.network.cni.name", "flannel" if "KubeFlannelCNIConfig" in kinds else "none"))
    if moved:
        main = copy.deepcopy(main)
    for path, value in moved:
        *parents, last = path.split(".")
        section = main
        for key in parents:
            section = section.setdefault(key, {})
        section[last] = [*section.get(last, []), *value] if isinstance(value, list) else value
    return main


def static_pod_settings(documents: Iterable[Mapping[str, Any]], section: str) -> list[Any]:
    """All but the secrets that Talos restarts this static pod for. `section` is the pod's own part of `cluster`."""
    main, values = as_main_document(documents), []
    for path in (f"cluster.{section}", *OWN_POD_SETTINGS[section], *SHARED_POD_SETTINGS):
        value: Any = main
        for key in path.split("."):
            value = (value or {}).get(key)
        values.append(value)
    return values


def _settings(document: Mapping[str, Any]) -> Fields:
    kind, settings = document["kind"], {}
    for key, value in document.items():
        if path := FIELDS.get((kind, key)):
            settings[path] = value
        elif kind in SECTIONS and key == "enabled":
            settings[f"{SECTIONS[kind]}.disabled"] = not value
        elif kind in SECTIONS and key not in ("apiVersion", "kind"):
            settings[f"{SECTIONS[kind]}.{key}"] = value
    return settings | _reshaped(kind, document)


def _reshaped(kind: str, document: Mapping[str, Any]) -> Fields:
    match kind:
        case "KubePrismConfig":
            return {"machine.features.kubePrism.enabled": True}
        case "DiscoveryServiceConfig":
            return {"cluster.discovery.enabled": True}
        case "KubeNodeConfig":
            return {"cluster.allowSchedulingOnControlPlanes": CONTROL_PLANE not in (document.get("taints") or {})}
        case "KubeAPIServerCAConfig":
            pair = document.get("issuingCA") or {"cert": document["acceptedCAs"][0], "key": ""}
            return {"cluster.ca": {"crt": _encoded(pair["cert"]), "key": _encoded(pair["key"])}}
        case "KubeServiceAccountConfig":
            claims = [document["issuer"]["issuerURL"], document.get("accepted")]
            return {"cluster.serviceAccount": {"key": _encoded(document["issuer"]["privateKey"]), "claims": claims}}
        case "KubeEtcdEncryptionConfig":
            providers = document["config"]["resources"][0]["providers"]
            keys = [key["secret"] for each in providers for key in each.get("secretbox", {}).get("keys", [])]
            return {"cluster.secretboxEncryptionSecret": next(iter(keys), None)}
        case "KubeAdmissionControlConfig":
            return {"cluster.apiServer.admissionControl": [{key: document[key] for key in ("name", "configuration")}]}
        case "KubeInlineManifestConfig":
            return {"cluster.inlineManifests": [{"name": document["name"], "contents": document["manifest"]}]}
    return {}


def _encoded(pem: str) -> str:
    return base64.b64encode(pem.encode()).decode()
