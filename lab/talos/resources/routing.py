"""The routes, name servers and time servers that the LAN gives a machine. Those of a config are not shown."""

from __future__ import annotations

import ipaddress
from typing import Any

from lab.talos.call import Call
from lab.talos.resources.types import Specs, resource

# A router advertises itself by its link-local address.
IPV6_ROUTER = "fe80::1"
DEFAULT_RESOLVERS = ["1.1.1.1", "8.8.8.8"]


def _dhcp_routers(call: Call) -> list[str]:
    networks = (ipaddress.ip_interface(prefix).network for prefix in call.machine.prefixes)
    return [str(next(iter(network.hosts()))) for network in networks if network.version == 4][:1]


@resource("RouteStatuses.net.talos.dev", "network", "dst", "gateway", "outLinkName", extra_aliases=("route", "routes"))
def routes(call: Call) -> Specs:
    link, found = call.machine.links[0].name, {}

    def add(family: str, dst: str, gateway: str, priority: int, **more: Any) -> None:
        spec = {"family": family, "dst": dst, "src": "", "gateway": gateway, "outLinkIndex": 8, "outLinkName": link}
        spec |= {"table": "main", "priority": priority, "scope": "global", "type": "unicast", "flags": "", **more}
        parts = [str(spec["table"])] if spec["table"] != "main" else []
        parts += [link] if family == "inet6" else []
        found["/".join([*parts, family, gateway, dst, str(priority)])] = spec

    for held in map(ipaddress.ip_interface, call.machine.prefixes):
        family = f"inet{held.version}"
        add(family, f"{held.ip}/{held.max_prefixlen}", "", 0, table="local", type="local", protocol="kernel")
        if held.version == 4:
            add(family, str(held.network), "", 1024, scope="link", src=str(held.ip), protocol="kernel")
        else:
            add(family, str(held.network), "", 256, protocol="kernel")
            add(family, "", IPV6_ROUTER, 1024, protocol="ra")
    for router in _dhcp_routers(call):
        add("inet4", "", router, 1024, protocol="boot")
    return found


@resource("ResolverStatuses.net.talos.dev", "network", "dnsServers", extra_aliases=("resolvers",))
def resolvers(call: Call) -> Specs:
    return {"resolvers": {"dnsServers": _dhcp_routers(call) or DEFAULT_RESOLVERS, "searchDomains": []}}


@resource("TimeServerStatuses.net.talos.dev", "network", "timeServers", extra_aliases=("timeserver", "timeservers"))
def time_servers(call: Call) -> Specs:
    return {"timeservers": {"timeServers": _dhcp_routers(call) or ["time.cloudflare.com"]}}
