"""Whether the links that a config names exist on the machine that is about to get it."""

from collections.abc import Callable, Iterator, Mapping

from ..._base.errors import Problem
from ..._base.yaml_text import Document
from ..._inventory.cluster import Node, parse_ip
from ..._talos.link_selectors import is_physical
from ..._talos.links import Uplink, runs_default_dhcp, uplinks
from ..._talos.machine_config import MachineConfig
from ..machines.hardware import mac_of


def link_problems(
    node: Node, config: MachineConfig, links: Mapping[str, Document], warn: Callable[[Problem], None]
) -> Iterator[Problem]:
    """Talos skips what matches no link. A patch for many hosts may rely on that, so some cases only get a warning."""
    wanted = uplinks(config, links)
    choices = dict.fromkeys(choice for uplink in wanted for choice in uplink.choices)
    has_no_network = not runs_default_dhcp(config) and not any(uplink.works for uplink in wanted)
    is_named_by_mac = any(choice.is_by_mac and choice.is_found for choice in choices)
    # Of a patch's alternatives for one address, one is enough.
    with_address = [uplink for uplink in wanted if _has_address(uplink, node)]
    lacks_address = not any(uplink.works for uplink in with_address)
    present = ", ".join(f"{name} ({mac_of(link)})" for name, link in links.items() if is_physical(link)) or "none"
    for choice in (choice for choice in choices if not choice.is_found):
        cause = f"it selects no link of the machine, which has {present}"
        if has_no_network:
            effect = "The node would have no network"
        elif lacks_address and any(choice in uplink.choices for uplink in with_address):
            effect = f"The node would not get its address {node.address}"
        elif choice.is_by_mac and not is_named_by_mac:
            effect = "None of the config's MAC addresses is this machine's"
        else:
            warn(Problem(choice.place, f"{cause}, so Talos will skip it", hosts=(node.name,)))
            continue
        remedy = (
            "Correct it, and write MAC addresses in lower case. "
            "If only the installed image has the link's driver, add -e talos_allow=untested."
        )
        yield Problem(choice.place, f"{cause}. {effect}", remedy)


def _has_address(uplink: Uplink, node: Node) -> bool:
    own = parse_ip(node.address)
    return own is not None and any(parse_ip(address.partition("/")[0]) == own for address in uplink.addresses)
