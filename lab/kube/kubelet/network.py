"""The pod network and the service proxy on each node, and the harm of losing either."""

from collections import defaultdict
from dataclasses import dataclass, field

from lab.kube.api import CONFIG_MAPS, NODES
from lab.kube.cilium import CRASHING_CILIUM
from lab.kube.config import Config, tag_of
from lab.kube.objects import Object, dig, is_terminating, name_of, namespace_of, owner_of
from lab.kube.runtime import Runtime, node_name
from lab.seam import Host

DaemonSetKey = tuple[str, str]


def _is_cni(name: str, pod_spec: Object) -> bool:
    paths = [dig(volume, "hostPath", "path", default="") for volume in pod_spec.get("volumes", [])]
    installs_plugin = any(path.startswith(("/etc/cni", "/opt/cni")) for path in paths)
    return bool(pod_spec.get("hostNetwork")) and (name in ("cilium", "kube-flannel") or installs_plugin)


def _daemon_set_of(pod: Object) -> str:
    kind, name = owner_of(pod)
    return name if kind == "DaemonSet" else ""


@dataclass
class _Kernel:
    """What agents have programmed on a node. It outlasts their pods, for as long as their DaemonSets exist."""

    boot_id: str = ""
    networks: set[DaemonSetKey] = field(default_factory=set)
    proxies: set[DaemonSetKey] = field(default_factory=set)
    had_proxy: bool = False


class Network:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._kernels: defaultdict[str, _Kernel] = defaultdict(_Kernel)
        runtime.daemon_sets.listeners.append(self._daemon_set_changed)

    def is_up(self, host: Host) -> bool:
        return bool(self._kernel(host).networks)

    def forget(self, node: str) -> None:
        self._kernels.pop(node, None)

    async def start(self, host: Host, pod: Object) -> str:
        """Let a pod do what it does to the network as it starts. Returns why it crashed, if it did."""
        kernel = self._kernel(host)
        name = _daemon_set_of(pod)
        key = namespace_of(pod), name
        if name == "kube-proxy":
            kernel.proxies.add(key)
        elif name and _is_cni(name, pod["spec"]):
            kernel.networks.discard(key)
            if "cni-crash" in host.faults:
                return "the agent crashed"
            if name == "cilium" and (problem := await self._start_cilium(host, pod, key)):
                return problem
            kernel.networks.add(key)
        return ""

    def observe(self, host: Host, pods: list[Object]) -> None:
        """Drop what deleted DaemonSets provided, and record a node that is left with no service proxy."""
        kernel = self._kernel(host)
        running = {(namespace_of(pod), _daemon_set_of(pod)) for pod in pods if not is_terminating(pod)}
        for provided in (kernel.networks, kernel.proxies):
            provided -= {key for key in provided - running if not self._runtime.daemon_sets.get(key[1], key[0])}
        if kernel.had_proxy and not kernel.proxies:
            self._runtime.harm("no service proxy", host.name, "neither kube-proxy nor Cilium's replacement serves it")
        kernel.had_proxy = bool(kernel.proxies)

    async def _start_cilium(self, host: Host, pod: Object, key: DaemonSetKey) -> str:
        kernel = self._kernel(host)
        settings = await self._runtime.api.get(CONFIG_MAPS.path(namespace_of(pod), "cilium-config"))
        if not settings:
            return 'configmap "cilium-config" not found'
        if tag_of(pod["spec"]["containers"][0]["image"]) == f"v{CRASHING_CILIUM}":
            return "the agent crashed"
        env = {each["name"]: each.get("value") for each in pod["spec"]["containers"][0].get("env", [])}
        server, port = env.get("KUBERNETES_SERVICE_HOST"), env.get("KUBERNETES_SERVICE_PORT")
        if not server and not kernel.proxies:
            return "the kubernetes Service cannot be reached without a service proxy"
        if server in ("localhost", "127.0.0.1") and port != str(Config(host.documents).kube_prism_port):
            return f"nothing listens on {server}:{port}"
        if dig(settings, "data", "ipam") == "kubernetes":
            node = await self._runtime.api.get(NODES.path(name=node_name(host)))
            allocated = {6 if ":" in cidr else 4 for cidr in dig(node, "spec", "podCIDRs", default=[])}
            for version in {4, 6} - allocated:
                if dig(settings, "data", f"enable-ipv{version}") == "true":
                    return f"required IPv{version} PodCIDR not available"
        if dig(settings, "data", "kube-proxy-replacement") in ("true", "strict"):
            kernel.proxies.add(key)
        else:
            kernel.proxies.discard(key)
        return ""

    def _kernel(self, host: Host) -> _Kernel:
        kernel = self._kernels[node_name(host)]
        if kernel.boot_id != host.boot_id:
            kernel.boot_id = host.boot_id
            kernel.networks.clear()
        return kernel

    def _daemon_set_changed(self, old: Object | None, new: Object | None) -> None:
        def is_cni(daemon_set: Object) -> bool:
            return _is_cni(name_of(daemon_set), daemon_set["spec"]["template"]["spec"])

        if old and not new and is_cni(old) and not any(map(is_cni, self._runtime.daemon_sets)):
            self._runtime.harm("CNI deleted", "", f"DaemonSet {namespace_of(old)}/{name_of(old)} was deleted")
