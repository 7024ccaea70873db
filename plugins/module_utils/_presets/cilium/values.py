"""Cilium's Helm values on Talos: defaults, then the user's, then the keys that the preset owns."""

from collections.abc import Iterator
from functools import reduce
from typing import Any

from ..._base.errors import Problem, refuse_if_any
from ..._base.versions import Minor, Version
from ..._base.yaml_text import Document, merged, nest
from ..._inventory.variables.cni import KubeProxyMode

KUBEPRISM_PORT = 7445
# On the agents' pods, so that a switch restarts them whatever the other values are.
MODE_ANNOTATION = "bronze-talos/kube-proxy"
LAST_WITH_CERTIFICATE_HOOK = Minor(1, 18)

# The chart's lists without SYS_MODULE, which Talos grants to no workload.
AGENT_CAPABILITIES = "CHOWN KILL NET_ADMIN NET_RAW IPC_LOCK SYS_ADMIN SYS_RESOURCE DAC_OVERRIDE FOWNER SETGID SETUID"
CLEANUP_CAPABILITIES = "NET_ADMIN SYS_ADMIN SYS_RESOURCE"
SECRET_READERS = ("ingressController", "gatewayAPI", "envoyConfig", "bgpControlPlane", "tls")
SET_BY_VARIABLE = {
    "kubeProxyReplacement": "talos_kube_proxy",
    "k8sServiceHost": "talos_kube_proxy",
    "k8sServicePort": "talos_kube_proxy",
    "tunnelProtocol": "talos_cilium_tunnel",
}


def cilium_values(
    user_values: Document,
    *,
    kube_proxy: KubeProxyMode = "replaced",
    tunnel: str | None = None,
    controlplanes: int = 3,
    service_mesh: bool = False,
    version: Version | None = None,
) -> Document:
    owned = _owned(kube_proxy, tunnel, service_mesh)
    refuse_if_any(_overrides(user_values, owned))
    defaults = _defaults(controlplanes)
    if version and version.series <= LAST_WITH_CERTIFICATE_HOOK:
        # As a post-install hook, the Job would wait for a healthy Hubble Relay, which waits for its certificates.
        defaults["certgen.annotations.job"] = {"argocd.argoproj.io/hook": "Sync"}
    layers = [_tree(defaults), user_values, _tree({key: value for key, value in owned.items() if value is not None})]
    return reduce(merged, layers)


def _defaults(controlplanes: int) -> dict[str, Any]:
    return {
        # The chart's own method makes new keys on every render, and puts them in the manifest.
        "hubble.enabled": True,
        "hubble.tls.auto.enabled": True,
        "hubble.tls.auto.method": "cronJob",
        # Without it, the certificate Job waits for the first worker.
        "certgen.tolerations": [
            {"key": "node-role.kubernetes.io/control-plane", "operator": "Exists", "effect": "NoSchedule"}
        ],
        # Each workload reads its settings only at start, and has a switch of its own.
        "rollOutCiliumPods": True,
        **{f"{workload}.rollOutPods": True for workload in ("operator", "envoy", "hubble.relay", "hubble.ui")},
        # Helm 3 keeps a null default and Helm 4 drops it, and the chart renders the two differently.
        "k8s.apiServerURLs": "",
        "debug.verbose": "",
        "nodePort.addresses": "",
        "policyCIDRMatchMode": "",
        # A second replica needs a second node, and would block every roll-out without one.
        **({"operator.replicas": 1} if controlplanes == 1 else {}),
    }


def _owned(kube_proxy: KubeProxyMode, tunnel: str | None, service_mesh: bool) -> dict[str, Any]:
    """Return the keys that the preset owns. None means that the key must be absent."""
    owned: dict[str, Any] = {
        "ipam.mode": "kubernetes",
        "securityContext.capabilities.ciliumAgent": AGENT_CAPABILITIES.split(),
        "securityContext.capabilities.cleanCiliumState": CLEANUP_CAPABILITIES.split(),
        "cgroup.autoMount.enabled": False,
        "cgroup.hostRoot": "/sys/fs/cgroup",
        "kubeProxyReplacement": kube_proxy == "replaced",
        f"podAnnotations.{MODE_ANNOTATION}": kube_proxy,
        "tunnelProtocol": tunnel,
        **{f"{reader}.secretsNamespace.name": "cilium-secrets" for reader in SECRET_READERS},
    }
    if kube_proxy == "replaced":
        owned |= {"k8sServiceHost": "localhost", "k8sServicePort": KUBEPRISM_PORT}
        if service_mesh:
            # Otherwise Cilium picks a Service's pod before the sidecar sees the connection.
            owned["socketLB.hostNamespaceOnly"] = True
    return owned


def _overrides(user_values: Document, owned: dict[str, Any]) -> Iterator[Problem]:
    for path, wanted in owned.items():
        given: Any = user_values
        for key in path.split("."):
            given = given.get(key, ...) if isinstance(given, dict) else given
        # Repeating the preset's own value is harmless, and values copied from Talos's guide do.
        if given is not ... and str(given).lower() != str(wanted).lower():
            remedy = f"Use {SET_BY_VARIABLE[path]}." if path in SET_BY_VARIABLE else "Remove it."
            yield Problem(f"talos_cilium_values.{path}", "the Cilium preset owns this key", remedy)


def _tree(by_path: dict[str, Any]) -> Document:
    return reduce(merged, (nest(path.split("."), value) for path, value in by_path.items()), {})
