"""The bootstrap manifests that a control plane renders from its config: stand-ins for Talos's, and the inline ones."""

import copy
import functools
import ipaddress
import json

import yaml

from lab.kube.config import Config, as_text
from lab.kube.objects import CONTROL_PLANE, Object, new, parse_objects, workload
from lab.kube.runtime import log
from lab.seam import Host

SYSTEM = "kube-system"
_RBAC = "rbac.authorization.k8s.io"
_EVERYWHERE = [{"operator": "Exists", "effect": "NoSchedule"}, {"operator": "Exists", "effect": "NoExecute"}]


def render(host: Host) -> dict[str, list[Object]]:
    if host.role != "controlplane" or not host.documents:
        return {}
    config = Config(host.documents)
    bootstrappers = {"apiGroup": _RBAC, "kind": "Group", "name": "system:bootstrappers:nodes"}
    manifests = {
        "01-csr-node-bootstrap": [
            _binding("system-bootstrap-node-bootstrapper", "system:node-bootstrapper", bootstrappers)
        ],
        "11-kube-config-in-cluster": [_kubeconfig(config)],
    }
    if token := config.cluster("token"):
        manifests["00-kubelet-bootstrapping-token"] = [_bootstrap_token(token)]
    if config.cluster("network", "cni", "name", default="flannel") == "flannel":
        manifests["05-flannel"] = _flannel(config, host)
    if not config.cluster("proxy", "disabled"):
        manifests["10-kube-proxy"] = _kube_proxy(config)
    if not config.cluster("coreDNS", "disabled"):
        manifests["11-core-dns"] = _core_dns(config)
        manifests["11-core-dns-svc"] = [_dns_service(config)]
    for inline in config.cluster("inlineManifests", default=[]):
        manifests[f"99-{inline['name']}"] = copy.deepcopy(_parse(inline.get("contents") or ""))
    return dict(sorted(manifests.items()))


@functools.lru_cache(maxsize=16)
def _parse(text: str) -> list[Object]:
    try:
        return parse_objects(text)
    except yaml.YAMLError:
        log.warning("an inline manifest is not valid YAML")
        return []


def _bootstrap_token(token: str) -> Object:
    identifier, _, secret = token.partition(".")
    data = {"token-id": identifier, "token-secret": secret, "usage-bootstrap-authentication": "true"}
    data["auth-extra-groups"] = "system:bootstrappers:nodes"
    return new(
        "v1", "Secret", f"bootstrap-token-{identifier}", SYSTEM, type="bootstrap.kubernetes.io/token", stringData=data
    )


def _binding(name: str, role: str, subject: Object) -> Object:
    reference = {"apiGroup": _RBAC, "kind": "ClusterRole", "name": role}
    return new(f"{_RBAC}/v1", "ClusterRoleBinding", name, roleRef=reference, subjects=[subject])


def _node_agent(name: str, account: str, container: Object, **extra: object) -> list[Object]:
    pod = {
        "hostNetwork": True,
        "serviceAccountName": account,
        "priorityClassName": "system-cluster-critical",
        "tolerations": _EVERYWHERE,
        "containers": [{"name": name, **container}],
        **extra,
    }
    daemon_set = workload("DaemonSet", name, SYSTEM, {"k8s-app": account, "tier": "node"}, pod)
    return [daemon_set, new("v1", "ServiceAccount", account, SYSTEM)]


def _kube_proxy(config: Config) -> list[Object]:
    options = {
        "cluster-cidr": ",".join(config.pod_subnets),
        "proxy-mode": config.cluster("proxy", "mode") or "nftables",
    }
    options |= config.cluster("proxy", "extraArgs", default={})
    command = ["/usr/local/bin/kube-proxy", *(f"--{key}={as_text(value)}" for key, value in sorted(options.items()))]
    account = {"kind": "ServiceAccount", "name": "kube-proxy", "namespace": SYSTEM}
    return [
        *_node_agent("kube-proxy", "kube-proxy", {"image": config.image("proxy", "kube-proxy"), "command": command}),
        _binding("kube-proxy", "system:node-proxier", account),
    ]


def _kubeconfig(config: Config) -> Object:
    """kube-proxy's way to the API server."""
    server = f"https://127.0.0.1:{config.kube_prism_port}" if config.kube_prism_port else config.endpoint
    kubeconfig = yaml.safe_dump({"clusters": [{"name": "local", "cluster": {"server": server}}]})
    return new("v1", "ConfigMap", "kubeconfig-in-cluster", SYSTEM, data={"kubeconfig": kubeconfig})


def _flannel(config: Config, host: Host) -> list[Object]:
    document = next((each for each in host.documents if each.get("kind") == "KubeFlannelCNIConfig"), {})
    backend = {"Type": document.get("backendType", "vxlan"), "Port": document.get("backendPort", 4789)}
    settings = new(
        "v1", "ConfigMap", "kube-flannel-cfg", SYSTEM, data={"net-conf.json": json.dumps({"Backend": backend})}
    )
    extra = document.get("extraArgs") or config.cluster("network", "cni", "flannel", "extraArgs", default=[])
    container = {"image": "ghcr.io/siderolabs/flannel:v0.27.4", "args": ["--ip-masq", "--kube-subnet-mgr", *extra]}
    if port := config.kube_prism_port:
        address = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(port)}
        container["env"] = [{"name": name, "value": value} for name, value in address.items()]
    volumes = [{"name": "cni", "hostPath": {"path": "/etc/cni/net.d"}}]
    return [settings, *_node_agent("kube-flannel", "flannel", container, volumes=volumes)]


def _core_dns(config: Config) -> list[Object]:
    image = config.cluster("coreDNS", "image") or "registry.k8s.io/coredns/coredns:v1.13.2"
    pod = {
        "serviceAccountName": "coredns",
        "priorityClassName": "system-cluster-critical",
        "tolerations": [{"key": CONTROL_PLANE, "operator": "Exists", "effect": "NoSchedule"}],
        "containers": [{"name": "coredns", "image": image}],
    }
    return [
        new("v1", "ServiceAccount", "coredns", SYSTEM),
        workload("Deployment", "coredns", SYSTEM, {"k8s-app": "kube-dns"}, pod, replicas=2),
    ]


def _dns_service(config: Config) -> Object:
    spec = {
        "selector": {"k8s-app": "kube-dns"},
        "clusterIP": str(ipaddress.ip_network(config.service_subnets[0], strict=False)[10]),
        "ports": [{"name": "dns", "port": 53, "protocol": "UDP"}],
    }
    return new("v1", "Service", "kube-dns", SYSTEM, spec=spec)
