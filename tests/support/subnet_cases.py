"""A control plane's subnet settings, as a config for us and as the flags that Talos makes of them."""

from dataclasses import dataclass, field

import yaml

from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Minor
from ansible_collections.bronze.talos.plugins.module_utils._config import subnets
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine_config import MachineConfig


@dataclass(frozen=True)
class Case:
    pods: str = "10.244.0.0/16"
    services: str = "10.96.0.0/12"
    # The extraArgs of the controller manager and of the API server.
    manager: dict = field(default_factory=dict)
    server: dict = field(default_factory=dict)
    talos: int = 13
    nodes: int = 1
    kubernetes: str = "v1.34.3"

    def config(self, role="controlplane"):
        cluster = {"network": {"podSubnets": self.pods.split(), "serviceSubnets": self.services.split()}}
        if role == "controlplane":
            cluster["controllerManager"] = {"extraArgs": self.manager}
            cluster["apiServer"] = {"image": f"kube-apiserver:{self.kubernetes}", "extraArgs": self.server}
        return MachineConfig(yaml.safe_dump({"machine": {"type": role}, "cluster": cluster}))

    def server_problems(self):
        return [str(problem) for _, problem in subnets.api_server_problems(self.config())]

    def manager_problems(self):
        found = list(subnets.controller_manager_problems(self.config(), Minor(1, self.talos)))
        return [str(problem) for _, problem in found or subnets.capacity_problems(self.config(), self.nodes)]

    def server_flags(self):
        return {"service-cluster-ip-range": ",".join(self.services.split()), **self.server}

    def manager_flags(self):
        """As Talos builds them, apart from `controllers`, to which Talos adds a `*`."""
        flags = {"allocate-node-cidrs": "true", "cluster-cidr": ",".join(self.pods.split())}
        if self.talos >= 14:
            for subnet in self.pods.split():
                flags |= {"node-cidr-mask-size-ipv6": "64"} if ":" in subnet else {"node-cidr-mask-size-ipv4": "24"}
        services = self.services.split()
        if SERVICE_FLAG in self.manager:
            services = dict.fromkeys([*services, *self.manager[SERVICE_FLAG].split(",")])
        return {**flags, **self.manager, SERVICE_FLAG: ",".join(services)}


DUAL_PODS, DUAL_SERVICES = "10.244.0.0/16 fd00:10::/56", "10.96.0.0/12 fd00:96::/112"
MASK, MASK_4, MASK_6 = "node-cidr-mask-size", "node-cidr-mask-size-ipv4", "node-cidr-mask-size-ipv6"
SERVICE_FLAG = "service-cluster-ip-range"

# What the real programs do, each with words of our refusal, or None if they run. An extended test asks them again.
SERVER_FINDINGS = [
    (Case(), None),
    (Case(services="10.96.0.0/12 10.112.0.0/16"), "more than one subnet of a family"),
    (Case(services=f"{DUAL_SERVICES} fd00:97::/112"), "more than one subnet of a family"),
    (Case(services="fd00:96::/112 10.96.0.0/12"), None),
    (Case(services="10.96.0.0/11"), None),
    (Case(services="10.96.0.0/11", server={"feature-gates": "DisableAllocatorDualWrite=false"}), "Use a /12"),
    (Case(services="fd00:96::/64"), None),
    (Case(services="fd00:96::/63"), "Use a /64"),
    (Case(services="10.96.0.0/12 fd00:96::/63"), "Use a /64"),
    (Case(server={SERVICE_FLAG: "10.96.0.0/29"}), None),
    (Case(server={SERVICE_FLAG: "10.96.0.0/30"}), "fewer than 8"),
    (Case(server={SERVICE_FLAG: "10.96.0.0"}), "is not a subnet"),
    (Case(server={SERVICE_FLAG: "10.96.0.0/12, fd00:96::/112"}), "is not a subnet"),
    (Case(services="10.96.0.0/12 10.112.0.0/16", server={SERVICE_FLAG: "10.96.0.1/16"}), None),
    (Case(server={"advertise-address": "2001:db8::11"}), "not of the same family"),
]
MANAGER_FINDINGS = [
    (Case(nodes=3), None),
    (Case(pods="10.244.0.0/16 10.245.0.0/16"), "more than one subnet of a family"),
    (Case(pods="10.244.0.0/16 10.245.0.0/16", manager={"allocate-node-cidrs": "false"}), None),
    (Case(pods="10.244.0.0/16 10.245.0.0/16", manager={"controllers": "-nodeipam"}), None),
    (Case(manager={"cluster-cidr": "10.244.0.0/16,10.245.0.0/16"}), "more than one subnet of a family"),
    (Case(manager={"cluster-cidr": "10.244.0.0/255.255.0.0"}), "is not a subnet"),
    (Case(manager={SERVICE_FLAG: "10.112.0.0/16"}), "Talos adds this flag's value"),
    (Case(manager={SERVICE_FLAG: "10.96.0.0/12"}), None),
    (Case(services=f"{DUAL_SERVICES} 10.96.0.0/12", manager={"allocate-node-cidrs": "false"}), "more than one"),
    (Case(pods=DUAL_PODS), None),
    (Case(services=DUAL_SERVICES), None),
    (Case(pods="10.244.0.0/25"), "smaller than the /24"),
    (Case(pods="10.244.0.0/23", nodes=2), None),
    (Case(pods="10.244.0.0/23", nodes=3), "room for 2"),
    (Case(pods="10.244.0.0/23", nodes=3, manager={MASK: "25"}), None),
    (Case(pods="10.244.0.0/16 fd00:10::/64", nodes=2), "room for 1"),
    (Case(pods="fd00:10::/48"), None),
    (Case(pods="fd00:10::/47"), "more than 16 bits"),
    (Case(pods="10.128.0.0/9", manager={MASK_4: "28"}), None),
    (Case(manager={MASK: "33"}), "IPv4 has no /33"),
    (Case(manager={MASK: "/25"}), "not a number"),
    (Case(manager={MASK: "25"}, talos=14), "always passes node-cidr-mask-size-ipv4"),
    (Case(manager={MASK: "0"}, talos=14), None),
    (Case(manager={MASK_4: "25"}), None),
    (Case(manager={MASK_4: "25"}, talos=14), None),
    (Case(manager={MASK: "25", MASK_4: "25"}), "cannot be used together"),
    (Case(pods=DUAL_PODS, manager={MASK: "24"}), "a flag for each family"),
    (Case(manager={MASK_6: "64"}), "has no IPv6 subnet"),
    (Case(manager={"cluster-cidr": "fd00:10::/56"}), None),
    (Case(manager={"cluster-cidr": "fd00:10::/56"}, talos=14), "has no IPv4 subnet"),
]
