"""The pod and service subnets as the API server and the controller manager get them, and what those two refuse."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_network

from .._base.errors import Problem
from .._base.versions import Minor
from .._base.yaml_text import dig
from .._inventory.cluster import parse_ip
from .._talos.firewall import Subnet
from .._talos.machine_config import COMPONENTS, MAIN, Component, MachineConfig
from .paths import Findings, Path

API_SERVER: Component = "kube-apiserver"
CONTROLLER_MANAGER: Component = "kube-controller-manager"
PODS, SERVICES = "podSubnets", "serviceSubnets"
DEFAULT_SUBNETS = {PODS: "10.244.0.0/16", SERVICES: "10.96.0.0/12"}
POD_FLAG, SERVICE_FLAG, MASK_FLAG = "cluster-cidr", "service-cluster-ip-range", "node-cidr-mask-size"
DEFAULT_MASKS = {4: 24, 6: 64}
# From this version on, Talos passes a mask size for each family in podSubnets.
TALOS_SETS_MASKS = Minor(1, 14)
# From this version on, the API server no longer keeps a bitmap of the service addresses.
LARGE_SERVICE_SUBNETS = Minor(1, 34)
MOST_BITMAP_BITS = 20
MOST_SERVICE_BITS = 64
MOST_IPV6_NODE_BITS = 16
# Talos gives cluster DNS the tenth address of each service subnet.
FEWEST_SERVICE_BITS = 4
IPAM_CONTROLLERS = ("node-ipam-controller", "nodeipam")
FALSE = ("0", "f", "false")


@dataclass(frozen=True)
class Ranges:
    """A list of subnets as it is written, and the place that sets it."""

    path: Path
    texts: tuple[str, ...]

    @property
    def name(self) -> str:
        return str(self.path[-1])

    @property
    def subnets(self) -> list[Subnet]:
        return [subnet for text in self.texts if (subnet := parse_subnet(text))]


@dataclass(frozen=True)
class Use:
    """What is known of a running cluster's use of its pod subnets."""

    nodes: int
    # The subnets that its Nodes have been given.
    held: Sequence[Subnet] = ()


def parse_subnet(text: str) -> Subnet | None:
    """Python also reads a bare address and a netmask, which Go does not."""
    if re.fullmatch(r"[0-9a-fA-F.:]+/\d+", text):
        with suppress(ValueError):
            return ip_network(text, strict=False)
    return None


def configured(config: MachineConfig, key: str) -> Ranges:
    """Return podSubnets or serviceSubnets."""
    place = ("KubeNetworkConfig",) if "KubeNetworkConfig" in config.documents else (MAIN, "cluster", "network")
    return Ranges((*place, key), tuple(map(str, config.network.get(key) or [DEFAULT_SUBNETS[key]])))


def pod_ranges(config: MachineConfig) -> Ranges:
    """Return the subnets from which the controller manager gives each node its own."""
    return _from_flag(config, CONTROLLER_MANAGER, POD_FLAG) or configured(config, PODS)


def service_ranges(config: MachineConfig) -> Ranges:
    """Return the subnets from which the API server gives each Service its address."""
    return _from_flag(config, API_SERVER, SERVICE_FLAG) or configured(config, SERVICES)


def start_problems(config: MachineConfig, talos: Minor) -> Findings:
    """Yield what keeps a control plane's API server or controller manager from running."""
    yield from api_server_problems(config)
    yield from controller_manager_problems(config, talos)


def api_server_problems(config: MachineConfig) -> Findings:
    ranges = service_ranges(config)
    if problems := list(_list_problems(ranges, API_SERVER)):
        yield from problems
        return
    most_bits = _most_service_bits(config)
    for subnet in ranges.subnets:
        if subnet.num_addresses > 2**most_bits:
            cause = f"{subnet} is too large for the {API_SERVER}"
            remedy = f"Use a /{subnet.max_prefixlen - most_bits} or a smaller subnet."
            yield ranges.path, Problem(ranges.name, cause, remedy)
    first = ranges.subnets[0]
    if first.num_addresses < 8:
        cause = f"{first} has fewer than 8 addresses, so the {API_SERVER} would exit"
        yield ranges.path, Problem(ranges.name, cause, "Use a larger subnet.")
    advertised = parse_ip(_flag(config, API_SERVER, "advertise-address") or "")
    if advertised and not advertised.is_unspecified and advertised.version != first.version:
        cause = f"it is not of the same family as the first service subnet, {first}, so the {API_SERVER} would exit"
        problem = Problem("advertise-address", cause, f"Use an IPv{first.version} address, or remove the flag.")
        yield _flag_path(config, API_SERVER, "advertise-address"), problem


def controller_manager_problems(config: MachineConfig, talos: Minor) -> Findings:
    """It finds most of these only once it leads, so its standbys look healthy."""
    if not _runs_controller_manager(config):
        return
    services = _controller_manager_service_ranges(config)
    if len(services.texts) > 2 or (_allocates(config) and _has_one_family_twice(services)):
        yield services.path, _too_many(services, CONTROLLER_MANAGER)
    for flag in (MASK_FLAG, *map(_mask_flag, DEFAULT_MASKS)):
        if _mask_value(config, flag) is None:
            problem = Problem(flag, f"it is not a number, so the {CONTROLLER_MANAGER} would exit", "Write it as in 24.")
            yield _flag_path(config, CONTROLLER_MANAGER, flag), problem
            return
    if _allocates(config):
        pods = pod_ranges(config)
        yield from (
            list(_list_problems(pods, CONTROLLER_MANAGER))
            or list(_mask_flag_problems(config, talos))
            or _mask_size_problems(config)
        )


def capacity_problems(config: MachineConfig, nodes: int) -> Findings:
    """Yield the pod subnets that cannot give each of that many nodes a subnet of its own."""
    if not _runs_controller_manager(config) or not _allocates(config):
        return
    pods = pod_ranges(config)
    for subnet in pods.subnets:
        path, size = _node_mask(config, subnet)
        if size >= subnet.prefixlen and (room := 2 ** (size - subnet.prefixlen)) < nodes:
            cause = (
                f"{subnet} has room for {room} of the inventory's nodes, since each takes a /{size}, "
                "and the others could run no pods"
            )
            remedy = (
                f"For a new cluster, use a larger subnet or raise {_mask_setting(config, subnet)}. "
                "A running cluster keeps its subnets, so it cannot take more nodes."
            )
            yield pods.path if pods.texts != (DEFAULT_SUBNETS[PODS],) else path, Problem(pods.name, cause, remedy)


def syntax_problems(ranges: Ranges) -> Findings:
    for text in ranges.texts:
        if parse_subnet(text) is None:
            yield ranges.path, Problem(ranges.name, f"'{text}' is not a subnet", "Write it as in 10.244.0.0/16.")


def dns_address_problems(config: MachineConfig) -> Findings:
    ranges = configured(config, SERVICES)
    for subnet in ranges.subnets:
        if subnet.num_addresses < 2**FEWEST_SERVICE_BITS:
            cause = f"{subnet} has no tenth address, which Talos gives to cluster DNS"
            remedy = f"Use a /{subnet.max_prefixlen - FEWEST_SERVICE_BITS} or a larger subnet."
            yield ranges.path, Problem(SERVICES, cause, remedy)


def takes_away(running: MachineConfig, wanted: MachineConfig) -> bool:
    """Return whether the change drops, replaces or reorders a subnet. Adding one at the end does none of these."""
    return any(after.texts[: len(before.texts)] != before.texts for before, after in _pairs(running, wanted))


def fixed_places(running: MachineConfig, wanted: MachineConfig, use: Use) -> list[Path]:
    """Return the places that take away a subnet which the cluster may be using."""
    places = []
    for before, after in _pairs(running, wanted):
        in_use = _in_use(running, before, use)
        if after.subnets[: len(in_use)] != in_use:
            places.append(before.path if after.name in (PODS, SERVICES) else after.path)
    return list(dict.fromkeys(places))


def _pairs(running: MachineConfig, wanted: MachineConfig) -> Iterator[tuple[Ranges, Ranges]]:
    yield from ((configured(running, key), configured(wanted, key)) for key in (PODS, SERVICES))
    if running.is_controlplane and wanted.is_controlplane:
        yield service_ranges(running), service_ranges(wanted)
        if _allocates(running) and _allocates(wanted):
            yield pod_ranges(running), pod_ranges(wanted)


def _in_use(config: MachineConfig, ranges: Ranges, use: Use) -> list[Subnet]:
    """Return the subnets at the start of the list, up to the first that the control plane cannot have been using."""
    found: list[Subnet] = []
    for subnet in ranges.subnets:
        if any(subnet.version == other.version for other in found):
            break
        is_held = any(each.network_address in subnet for each in use.held)
        if not is_held and not _is_usable(config, ranges, subnet, use.nodes, is_second=bool(found)):
            break
        found.append(subnet)
    return found


def _is_usable(config: MachineConfig, ranges: Ranges, subnet: Subnet, nodes: int, *, is_second: bool) -> bool:
    if ranges.name in (SERVICES, SERVICE_FLAG):
        return bool(2**FEWEST_SERVICE_BITS <= subnet.num_addresses <= 2 ** _most_service_bits(config))
    if not config.is_controlplane:
        # Only a control plane's config has the flags that can make a subnet fit or not.
        return not is_second and _mask_size_fault(subnet, DEFAULT_MASKS[subnet.version]) is None
    if not _allocates(config):
        return True
    _, size = _node_mask(config, subnet)
    if is_second and (_mask_value(config, MASK_FLAG) or 2 ** (size - subnet.prefixlen) < nodes):
        return False
    return _mask_size_fault(subnet, size) is None


def _list_problems(ranges: Ranges, component: Component) -> Findings:
    yield from syntax_problems(ranges)
    if _has_one_family_twice(ranges):
        yield ranges.path, _too_many(ranges, component)


def _has_one_family_twice(ranges: Ranges) -> bool:
    return len({subnet.version for subnet in ranges.subnets}) < len(ranges.subnets)


def _too_many(ranges: Ranges, component: Component) -> Problem:
    cause = f"the {component} would get {', '.join(ranges.texts)}, and exits on more than one subnet of a family"
    if (component, ranges.name) == (CONTROLLER_MANAGER, SERVICE_FLAG):
        return Problem(ranges.name, cause, "Talos adds this flag's value to serviceSubnets. Set only those.")
    return Problem(ranges.name, cause, "Keep one IPv4 subnet, one IPv6 subnet, or one of each.")


def _mask_flag_problems(config: MachineConfig, talos: Minor) -> Findings:
    """Yield the mask size flags that do not go together, or do not fit the pod subnets' families."""
    pods = pod_ranges(config)
    families = {subnet.version for subnet in pods.subnets}
    from_talos = {each.version for each in configured(config, PODS).subnets} if talos >= TALOS_SETS_MASKS else set()
    passed = {
        family
        for family in DEFAULT_MASKS
        if _mask_value(config, _mask_flag(family), default=DEFAULT_MASKS[family] if family in from_talos else 0)
    }
    exits = f"so the {CONTROLLER_MANAGER} would exit as soon as it leads"
    if _mask_value(config, MASK_FLAG) and (passed or len(families) > 1):
        own = " and ".join(map(_mask_flag, sorted(passed or families)))
        if len(families) > 1:
            cause = f"a dual-stack cluster needs a flag for each family in its place, {exits}"
        elif passed & from_talos:
            cause = f"Talos {talos} always passes {own}, which must take its place, {exits}"
        else:
            cause = f"it cannot be used together with {own}, {exits}"
        remedy = f"Replace it with {' and '.join(map(_mask_flag, sorted(families)))}."
        yield _flag_path(config, CONTROLLER_MANAGER, MASK_FLAG), Problem(MASK_FLAG, cause, remedy)
    for family in passed - families:
        flag = _mask_flag(family)
        if family in from_talos:
            cause = f"it has no IPv{family} subnet, although Talos {talos} passes {flag} for podSubnets, {exits}"
            yield pods.path, Problem(pods.name, cause, "Remove it, and set only podSubnets.")
        else:
            problem = Problem(flag, f"{pods.name} has no IPv{family} subnet, {exits}", "Remove it.")
            yield _flag_path(config, CONTROLLER_MANAGER, flag), problem


def _mask_size_problems(config: MachineConfig) -> Findings:
    pods = pod_ranges(config)
    for subnet in pods.subnets:
        path, size = _node_mask(config, subnet)
        if fault := _mask_size_fault(subnet, size):
            cause = f"{fault}, so the {CONTROLLER_MANAGER} could give no node a subnet"
            yield path, Problem(pods.name, cause, f"Change the subnet's size, or {_mask_setting(config, subnet)}.")


def _mask_size_fault(subnet: Subnet, size: int) -> str | None:
    if size > subnet.max_prefixlen:
        return f"IPv{subnet.version} has no /{size}"
    if size < subnet.prefixlen:
        return f"{subnet} is smaller than the /{size} that each node takes"
    if subnet.version == 6 and size - subnet.prefixlen > MOST_IPV6_NODE_BITS:
        return f"{subnet} is more than {MOST_IPV6_NODE_BITS} bits larger than the /{size} that each node takes"
    return None


def _node_mask(config: MachineConfig, subnet: Subnet) -> tuple[Path, int]:
    """Return the place that decides the size of each node's part of the subnet, and that prefix length."""
    for flag in (_mask_flag(subnet.version), MASK_FLAG):
        if size := _mask_value(config, flag):
            return _flag_path(config, CONTROLLER_MANAGER, flag), size
    key = f"nodeCIDRMaskSizeIPv{subnet.version}"
    if key in config.network and _flag(config, CONTROLLER_MANAGER, _mask_flag(subnet.version)) is None:
        return ("KubeNetworkConfig", key), config.network[key]
    return pod_ranges(config).path, DEFAULT_MASKS[subnet.version]


def _mask_flag(family: int) -> str:
    return f"{MASK_FLAG}-ipv{family}"


def _mask_setting(config: MachineConfig, subnet: Subnet) -> str:
    path, _ = _node_mask(config, subnet)
    if "KubeNetworkConfig" in config.documents and "extraArgs" not in path:
        return f"nodeCIDRMaskSizeIPv{subnet.version} of KubeNetworkConfig"
    return f"{_mask_flag(subnet.version)} in the controller manager's extraArgs"


def _mask_value(config: MachineConfig, flag: str, default: int = 0) -> int | None:
    """Return None for a value that is no number. To the controller manager, 0 is the same as no flag."""
    text = _flag(config, CONTROLLER_MANAGER, flag)
    if text is None:
        return default
    return int(text) if re.fullmatch(r"[-+]?[0-9]+", text) else None


def _controller_manager_service_ranges(config: MachineConfig) -> Ranges:
    """Talos adds this flag's values to its own, where it lets the others replace its own."""
    ranges = configured(config, SERVICES)
    if added := [text.strip() for text in config.flag(CONTROLLER_MANAGER, SERVICE_FLAG) if text.strip()]:
        path = _flag_path(config, CONTROLLER_MANAGER, SERVICE_FLAG)
        return Ranges(path, tuple(dict.fromkeys([*ranges.texts, *added])))
    return ranges


def _runs_controller_manager(config: MachineConfig) -> bool:
    is_disabled = dig(config.main, "machine", "controlPlane", "controllerManager", "disabled")
    return not is_disabled and dig(config.documents, "KubeControllerManagerConfig", "enabled") is not False


def _allocates(config: MachineConfig) -> bool:
    """Return whether the controller manager gives the nodes their subnets."""
    if (_flag(config, CONTROLLER_MANAGER, "allocate-node-cidrs") or "").lower() in FALSE:
        return False
    controllers = [name.strip() for name in config.flag(CONTROLLER_MANAGER, "controllers")]
    # The first entry that names the controller decides.
    return next((name[0] != "-" for name in controllers if name.removeprefix("-") in IPAM_CONTROLLERS), True)


def _most_service_bits(config: MachineConfig) -> int:
    return MOST_BITMAP_BITS if _keeps_bitmap(config) else MOST_SERVICE_BITS


def _keeps_bitmap(config: MachineConfig) -> bool:
    gates = dict(gate.replace(" ", "").partition("=")[::2] for gate in config.flag(API_SERVER, "feature-gates"))
    if "DisableAllocatorDualWrite" in gates:
        return gates["DisableAllocatorDualWrite"].lower() in FALSE
    # A worker's config names only the kubelet's version.
    version = config.kubernetes_versions.get(API_SERVER) or config.kubernetes_versions.get("kubelet")
    return version is not None and version.series < LARGE_SERVICE_SUBNETS


def _from_flag(config: MachineConfig, component: Component, flag: str) -> Ranges | None:
    text = _flag(config, component, flag)
    if text is None or (component == API_SERVER and not text):
        return None
    return Ranges(_flag_path(config, component, flag), tuple(text.split(",")))


def _flag(config: MachineConfig, component: Component, flag: str) -> str | None:
    """Talos repeats a flag whose value is a list, and of these flags the last one counts."""
    value = dig(config.section(*COMPONENTS[component]), "extraArgs", flag)
    if isinstance(value, list):
        value = value[-1] if value else None
    return None if value is None else str(value)


def _flag_path(config: MachineConfig, component: Component, flag: str) -> Path:
    section, kind = COMPONENTS[component]
    place = (kind,) if kind in config.documents else (MAIN, *section)
    return (*place, "extraArgs", flag)
