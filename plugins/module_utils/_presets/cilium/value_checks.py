"""The Helm values with which Cilium cannot work on Talos, or not with this cluster. All others are the user's."""

from collections.abc import Callable, Iterator
from ipaddress import ip_network
from typing import Any

from ..._base.commands import NAME, command
from ..._base.errors import Problem, name_some
from ..._base.yaml_text import Document, dig
from ..._config import subnets
from ..._contracts.network import Families, Installation
from ..._talos.machine_config import MachineConfig

VARIABLE = "talos_cilium_values"
KUBEPRISM_PORT = 7445
# KubePrism listens on 127.0.0.1 alone.
KUBEPRISM_HOSTS = ("localhost", "127.0.0.1")
CGROUP_ROOT = "/sys/fs/cgroup"
# Talos drops these from the bounding set of every process, so a container that asks for one cannot be created.
WITHHELD_CAPABILITIES = ("SYS_MODULE", "SYS_BOOT")
USE_KUBEPRISM = "Remove k8sServiceHost and k8sServicePort to use KubePrism"


def is_on(values: Document, path: str) -> bool:
    return str(dig(values, *path.split("."))).lower() == "true"


def breaking_values(values: Document, installation: Installation) -> Iterator[Problem]:
    """`values` are the merged ones."""
    yield from _capability_problems(values)
    yield from _api_server_problems(values)
    root = dig(values, "cgroup", "hostRoot", default="")
    if not is_on(values, "cgroup.autoMount.enabled") and str(root).rstrip("/") != CGROUP_ROOT:
        cause = f"Talos mounts cgroups only at {CGROUP_ROOT}, and Cilium is not set to mount them elsewhere"
        yield Problem(f"{VARIABLE}.cgroup.hostRoot", cause, "Remove it, or set cgroup.autoMount.enabled to true.")
    mode, running = dig(values, "ipam", "mode"), installation.config.get("ipam")
    if not mode:
        yield Problem(f"{VARIABLE}.ipam.mode", "it is empty, so pods would get no addresses", "Remove the empty key.")
    elif running and mode != running:
        cause = f"the cluster runs with {running}, and under {mode} its pods' addresses would no longer be routed"
        remedy = f"Set it to {running}. If you migrate by hand, it may follow once cilium-config has the new mode."
        yield Problem(f"{VARIABLE}.ipam.mode", cause, remedy)


def _capability_problems(values: Document) -> Iterator[Problem]:
    if is_on(values, "securityContext.privileged"):
        return
    subject, lists = f"{VARIABLE}.securityContext.capabilities", dig(values, "securityContext", "capabilities")
    for container in ("ciliumAgent", "cleanCiliumState"):
        asked = _capabilities(dig(lists, container))
        if withheld := " and ".join(name for name in WITHHELD_CAPABILITIES if name in asked):
            cause = f"Talos grants {withheld} to no container, so the agents would not start"
            yield Problem(f"{subject}.{container}", cause, f"Take {withheld} out of the list.")
    agent = _capabilities(dig(lists, "ciliumAgent"))
    missing = [] if "NET_ADMIN" in agent else ["NET_ADMIN"]
    if "SYS_ADMIN" not in agent and not {"BPF", "PERFMON"} <= agent:
        missing.append("SYS_ADMIN")
    if missing and "ALL" not in agent:
        cause = f"without {' and '.join(missing)}, the agents cannot load their BPF programs"
        yield Problem(f"{subject}.ciliumAgent", cause, "Add what is missing, or remove the list.")


def _capabilities(listed: Any) -> set[str]:
    return {str(name).upper() for name in listed} if isinstance(listed, list) else set()


def _api_server_problems(values: Document) -> Iterator[Problem]:
    host, port = str(values.get("k8sServiceHost") or ""), str(values.get("k8sServicePort") or "")
    subject, remedy = f"{VARIABLE}.k8sServiceHost", f"{USE_KUBEPRISM}, or name the host and port of talos_endpoint."
    has_other_way = dig(values, "k8sServiceHostRef", "name") or dig(values, "k8s", "apiServerURLs")
    is_service = not host or host.lower().startswith("kubernetes.default")
    if host == "auto":
        yield Problem(subject, "auto reads the ConfigMap cluster-info, which Talos does not create", remedy)
    elif is_service and is_on(values, "kubeProxyReplacement") and not has_other_way:
        yield Problem(subject, "without kube-proxy, Cilium cannot reach the API through its Service", remedy)
    elif port == str(KUBEPRISM_PORT) and host.lower() not in ("", *KUBEPRISM_HOSTS) and not has_other_way:
        cause = f"port {KUBEPRISM_PORT} is KubePrism's, which listens on 127.0.0.1 and not on {host}"
        yield Problem(subject, cause, remedy)


def unserved_port(user_values: Document, config: MachineConfig, *, replaces_kube_proxy: bool) -> str | None:
    """Return the port on the node itself at which Cilium looks for the API, if this config does not serve it."""
    host = user_values.get("k8sServiceHost", "localhost" if replaces_kube_proxy else None)
    port = str(user_values.get("k8sServicePort", KUBEPRISM_PORT))
    served = [config.kubeprism_port, config.api_server_port if config.is_controlplane else None]
    return port if str(host).lower() in KUBEPRISM_HOSTS and port not in map(str, filter(None, served)) else None


def family_problems(user_values: Document, config: MachineConfig, families: Families) -> Iterator[Problem]:
    """`families` are those that Cilium gets unless the user's values say otherwise. Subjects are config paths."""
    section = "KubeNetworkConfig" if config.has_documents_for_kubernetes else "cluster.network"
    pods = {subnet.version for subnet in subnets.pod_ranges(config).subnets}
    if config.is_controlplane and dig(user_values, "ipam", "mode", default="kubernetes") == "kubernetes":
        for family in sorted({4, 6} - pods):
            if is_on(user_values, _switch(family)):
                cause = f"it has no IPv{family} subnet, for which Cilium's agents would wait for ever"
                remedy = f"Remove {_switch(family)} from {VARIABLE}, or give a new cluster such a subnet."
                yield Problem(f"{section}.{subnets.PODS}", cause, remedy)
    for first in subnets.service_ranges(config).subnets[:1]:
        if not _is_enabled(user_values, families, first.version):
            cause = f"the API's own Service is in {first}, and Cilium would give pods no IPv{first.version} address"
            remedy = (
                "Give podSubnets and serviceSubnets the same families, on all nodes. "
                f"If they have, set {_switch(first.version)} to true in {VARIABLE}."
            )
            yield Problem(f"{section}.{subnets.SERVICES}", cause, remedy)


def family_warnings(user_values: Document, config: MachineConfig, families: Families) -> Iterator[Problem]:
    """A running cluster keeps its families, since its Nodes may have no pod CIDR of the other one."""
    for subnet in subnets.pod_ranges(config).subnets:
        switch = _switch(subnet.version)
        if subnet.version not in families and dig(user_values, *switch.split(".")) is None:
            cause = f"Cilium runs without IPv{subnet.version}, so pods get no address from {subnet}"
            remedy = (
                "Set it to false to keep that, or to true: "
                "the agents then restart, and each pod gets its second address when it is next created."
            )
            yield Problem(f"{VARIABLE}.{switch}", cause, remedy)


def pod_cidr_problems(
    values: Document, running: Families | None, nodes: Callable[[], list[Document]]
) -> Iterator[Problem]:
    """A Node gets its pod CIDRs as it registers, so a subnet that was added later is not among them."""
    if not running or dig(values, "ipam", "mode") != "kubernetes":
        return
    for family in {4, 6} - running:
        if not is_on(values, _switch(family)):
            continue
        lacking = []
        for node in nodes():
            if family not in {ip_network(each).version for each in dig(node, "spec", "podCIDRs", default=[])}:
                lacking.append(node["metadata"]["name"])
        if lacking:
            cause = f"the agents on {name_some(lacking)} would wait for ever for an IPv{family} range in spec.podCIDRs"
            rejoin = f"run {command('remove', NAME)} and {command('site')} for each"
            remedy = f"Set it to false. A Node gets that range only as it joins: {rejoin}."
            yield Problem(f"{VARIABLE}.{_switch(family)}", cause, remedy)


def _is_enabled(user_values: Document, families: Families, family: int) -> bool:
    is_stated = dig(user_values, *_switch(family).split(".")) is not None
    return is_on(user_values, _switch(family)) if is_stated else family in families


def _switch(family: int) -> str:
    return f"ipv{family}.enabled"
