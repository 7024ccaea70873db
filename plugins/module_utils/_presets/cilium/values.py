"""Cilium's Helm values on Talos: the preset's defaults, with the user's merged over them."""

from collections.abc import Iterator
from functools import reduce
from typing import Any

from ..._base.errors import Problem, refuse_if_any
from ..._base.versions import Minor, Version
from ..._base.yaml_text import Document, dig, merged, nest
from ..._contracts.network import Installation
from ..._inventory.variables.cni import KubeProxyMode
from .value_checks import CGROUP_ROOT, KUBEPRISM_PORT, VARIABLE, breaking_values

# On the agents' pods, so that a switch restarts them whatever the other values are.
MODE_ANNOTATION = "bronze-talos/kube-proxy"
LAST_WITH_CERTIFICATE_HOOK = Minor(1, 18)
FIRST_WITH_AUTOMATIC_UNDERLAY = Minor(1, 20)

# The chart's lists without SYS_MODULE, which Talos grants to no workload.
AGENT_CAPABILITIES = "CHOWN KILL NET_ADMIN NET_RAW IPC_LOCK SYS_ADMIN SYS_RESOURCE DAC_OVERRIDE FOWNER SETGID SETUID"
CLEANUP_CAPABILITIES = "NET_ADMIN SYS_ADMIN SYS_RESOURCE"
SECRET_READERS = ("ingressController", "gatewayAPI", "envoyConfig", "bgpControlPlane", "tls")


def cilium_values(
    user_values: Document,
    *,
    kube_proxy: KubeProxyMode = "replaced",
    tunnel: str | None = None,
    controlplanes: int = 3,
    service_mesh: bool = False,
    version: Version | None = None,
    installation: Installation | None = None,
) -> Document:
    installation = installation or Installation()
    for_talos = _for_talos(kube_proxy, installation.config.get("ipam"))
    defaults = {
        **_defaults(controlplanes),
        **for_talos,
        **_for_families(installation, version, user_values),
        **_for_version(installation.first_version, version),
    }
    given = merged(_tree(defaults), user_values)
    required = _required(kube_proxy, tunnel, service_mesh)
    values = merged(given, _tree({path: value for path, (value, _) in required.items()}))
    refuse_if_any([*_contradictions(user_values, required), *breaking_values(values, installation)])
    # A value such as "7445" repeats the default, and must render the same bytes.
    repeated = {path: value for path, value in for_talos.items() if _is_same(dig(values, *path.split(".")), value)}
    return merged(values, _tree(repeated))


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


def _for_talos(kube_proxy: KubeProxyMode, running_ipam: str | None) -> dict[str, Any]:
    values: dict[str, Any] = {
        "ipam.mode": running_ipam or "kubernetes",
        "securityContext.capabilities.ciliumAgent": AGENT_CAPABILITIES.split(),
        "securityContext.capabilities.cleanCiliumState": CLEANUP_CAPABILITIES.split(),
        "cgroup.autoMount.enabled": False,
        "cgroup.hostRoot": CGROUP_ROOT,
        **{f"{reader}.secretsNamespace.name": "cilium-secrets" for reader in SECRET_READERS},
    }
    if kube_proxy == "replaced":
        values |= {"k8sServiceHost": "localhost", "k8sServicePort": KUBEPRISM_PORT}
    return values


def _for_families(installation: Installation, version: Version | None, user_values: Document) -> dict[str, Any]:
    """Return only what differs from the chart's defaults, which are those of an IPv4 cluster."""
    families = installation.families or {4}
    values: dict[str, Any] = {"ipv6.enabled": True} if 6 in families else {}
    if 4 not in families:
        values["ipv4.enabled"] = False
        picks_underlay = version is not None and version.series >= FIRST_WITH_AUTOMATIC_UNDERLAY
        if not picks_underlay and user_values.get("routingMode") != "native":
            values["underlayProtocol"] = "ipv6"
    return values


def _for_version(first: Version | None, version: Version | None) -> dict[str, Any]:
    values: dict[str, Any] = {}
    if version and version.series <= LAST_WITH_CERTIFICATE_HOOK:
        # As a post-install hook, the Job would wait for a healthy Hubble Relay, which waits for its certificates.
        values["certgen.annotations.job"] = {"argocd.argoproj.io/hook": "Sync"}
    # It keeps a later chart's new defaults from a running cluster. For the first version's own chart it says nothing.
    if first and version and first.series < version.series:
        values["upgradeCompatibility"] = f"{first.major}.{first.minor}"
    return values


def _required(kube_proxy: KubeProxyMode, tunnel: str | None, service_mesh: bool) -> dict[str, tuple[Any, str]]:
    """Return the values that follow from other variables, each with the remedy for one that contradicts it."""
    other_mode = "enabled" if kube_proxy == "replaced" else "replaced"
    switch = f"It follows talos_kube_proxy: remove it, or set that to {other_mode}."
    required: dict[str, tuple[Any, str]] = {
        "kubeProxyReplacement": (kube_proxy == "replaced", switch),
        f"podAnnotations.{MODE_ANNOTATION}": (kube_proxy, switch),
    }
    if tunnel:
        required["tunnelProtocol"] = tunnel, "It follows talos_cilium_tunnel: remove one of the two."
    if kube_proxy == "replaced" and service_mesh:
        remedy = "Remove it, or Cilium picks a Service's pod before Linkerd's proxy sees the connection."
        required["socketLB.hostNamespaceOnly"] = True, remedy
    return required


def _contradictions(user_values: Document, required: dict[str, tuple[Any, str]]) -> Iterator[Problem]:
    for path, (wanted, remedy) in required.items():
        given = dig(user_values, *path.split("."))
        if given not in (None, "") and not _is_same(given, wanted):
            cause = f"it is {str(given).lower()}, and this cluster needs {str(wanted).lower()}"
            yield Problem(f"{VARIABLE}.{path}", cause, remedy)


def _is_same(first: Any, second: Any) -> bool:
    return str(first).lower() == str(second).lower()


def _tree(by_path: dict[str, Any]) -> Document:
    return reduce(merged, (nest(path.split("."), value) for path, value in by_path.items()), {})
