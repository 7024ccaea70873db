"""Documents for Talos's ingress firewall."""

LAN, ANYWHERE = "192.0.2.0/24", ("0.0.0.0/0", "::/0")
BLOCK = {"apiVersion": "v1alpha1", "kind": "NetworkDefaultActionConfig", "ingress": "block"}


def rule(name, ports, *sources, protocol="tcp"):
    return {
        "apiVersion": "v1alpha1",
        "kind": "NetworkRuleConfig",
        "name": name,
        "portSelector": {"ports": ports, "protocol": protocol},
        "ingress": [{"subnet": source} if isinstance(source, str) else source for source in sources],
    }


def recommended(role, controlplanes, tunnel=4789, lan=LAN):
    """The ports and sources that Talos's guide to its firewall recommends."""
    common = [BLOCK, rule("kubelet", [10250], lan), rule("tunnel", [tunnel], lan, protocol="udp")]
    if role == "worker":
        return [*common, rule("apid", [50000], lan)]
    return [
        *common,
        rule("apid", [50000], *ANYWHERE),
        rule("trustd", [50001], lan),
        rule("api", [6443], *ANYWHERE),
        rule("etcd", ["2379-2380"], *(f"{address}/32" for address in controlplanes)),
    ]
