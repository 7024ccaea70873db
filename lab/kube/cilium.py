"""Cilium's operator: the CRDs that it creates as it starts, Services' addresses, and its GatewayClass."""

import ipaddress
from collections.abc import Iterator

from lab.kube.api import CONFIG_MAPS, CRDS, Resource
from lab.kube.config import tag_of
from lab.kube.objects import Object, condition, dig, is_ready, labels_of, namespace_of, open_crd
from lab.kube.runtime import Cache, Runtime

# The stand-in chart's version whose agents never start.
CRASHING_CILIUM = "1.20.99"
_BOTH, _ALPHA = ("v2", "v2alpha1"), ("v2alpha1",)
_KINDS = {"CiliumLoadBalancerIPPool": _BOTH, "CiliumL2AnnouncementPolicy": _ALPHA}
_BGP_KINDS = dict.fromkeys(("CiliumBGPClusterConfig", "CiliumBGPPeerConfig", "CiliumBGPAdvertisement"), _BOTH)
_GATEWAY_GROUP = "gateway.networking.k8s.io"
_GATEWAY_PLURALS = ("gatewayclasses", "gateways", "httproutes", "grpcroutes", "referencegrants")


def _is_operator(pod: Object | None) -> bool:
    return pod is not None and labels_of(pod).get("name") == "cilium-operator" and is_ready(pod)


class Operator:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._caches: dict[Resource, Cache] = {}
        # By pod: whether it found all that its gateway controller needs.
        self._runs_gateways: dict[str, bool] = {}
        self._queue = runtime.queue(self._reconcile)
        runtime.pods.listeners.append(lambda _old, pod: self._queue.add() if _is_operator(pod) else None)

    async def _reconcile(self, _key: str) -> None:
        pods = {pod["metadata"]["uid"]: pod for pod in self._runtime.pods if _is_operator(pod)}
        for uid in pods.keys() - self._runs_gateways.keys():
            self._runs_gateways[uid] = await self._start(pods[uid])
        if pods:
            await self._give_addresses()
        if any(self._runs_gateways[uid] for uid in pods):
            classes = self._watch(Resource(f"{_GATEWAY_GROUP}/v1", "gatewayclasses", namespaced=False))
            for each in (each for each in classes if "status" not in each):
                await classes.set_status(each, {"conditions": [condition(None, "Accepted", True, "Accepted")]})

    async def _start(self, pod: Object) -> bool:
        """It reads its settings, and looks for Gateway API, only now."""
        api = self._runtime.api
        settings = dig(await api.get(CONFIG_MAPS.path(namespace_of(pod), "cilium-config")), "data", default={})
        minor, kinds = int(tag_of(pod["spec"]["containers"][0]["image"]).split(".")[1]), dict(_KINDS)
        if settings.get("enable-bgp-control-plane") == "true":
            kinds |= _BGP_KINDS | ({"CiliumBGPPeeringPolicy": _ALPHA} if minor < 19 else {})
        for kind, versions in kinds.items():
            plural = f"{kind.lower()}s".replace("cys", "cies")
            await api.apply(open_crd("cilium.io", kind, plural, versions), "cilium-operator")
        plurals = (*_GATEWAY_PLURALS, *(("tlsroutes", "backendtlspolicies") if minor >= 20 else ()))
        return settings.get("enable-gateway-api") == "true" and all(
            [await api.get(CRDS.path(name=f"{plural}.{_GATEWAY_GROUP}")) for plural in plurals]
        )

    async def _give_addresses(self) -> None:
        services = self._watch(Resource("v1", "services"))
        balancers = [each for each in services if each["spec"].get("type") == "LoadBalancer"]
        if not balancers:
            return
        pools = self._watch(Resource("cilium.io/v2", "ciliumloadbalancerippools", namespaced=False))
        taken = [each["ip"] for one in balancers for each in dig(one, "status", "loadBalancer", "ingress", default=[])]
        free = (address for pool in pools for address in _addresses(pool) if address not in taken)
        waiting = (each for each in balancers if not dig(each, "status", "loadBalancer", "ingress"))
        for service, address in zip(waiting, free, strict=False):
            await services.set_status(service, {"loadBalancer": {"ingress": [{"ip": address}]}})

    def _watch(self, resource: Resource) -> Cache:
        if resource not in self._caches:
            self._caches[resource] = self._runtime.cache(resource)
            self._caches[resource].listeners.append(lambda _old, _new: self._queue.add())
        return self._caches[resource]


def _addresses(pool: Object) -> Iterator[str]:
    for block in dig(pool, "spec", "blocks", default=[]):
        if "cidr" in block:
            networks = [ipaddress.ip_network(block["cidr"], strict=False)]
        else:
            ends = (ipaddress.ip_address(block.get(end, block["start"])) for end in ("start", "stop"))
            networks = list(ipaddress.summarize_address_range(*ends))
        yield from (str(address) for network in networks for address in network)
