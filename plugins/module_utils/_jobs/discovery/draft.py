"""An inventory for discovered machines, which lacks only their roles."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from ..._base.compatibility.talos import TALOS_SERIES, supported_kubernetes
from ..._base.versions import Version
from ..._cluster.project.skeleton import as_scalar
from ..._inventory.variables.node import MAC, UUID
from ..._talos.disks import Disk
from .addressing import has_remote_gateway
from .scan import Blank
from .subnets import subnet_lines

TESTED_KUBERNETES = Version(1, 34, 3)
SMALLEST_SYSTEM_DISK = 10 * 10**9
# A machine's words are written only if they mean nothing to YAML, Jinja, CEL or a pattern.
PLAIN = re.compile(r"[\w .:/@+,()?-]+", re.ASCII)
FIRST = "hostvars[groups.talos_controlplane[0]].ansible_host"
STATIC_SWITCH = (
    "# With true, each node keeps its ansible_host as a static address, so take these out of the DHCP pool.",
    "# To give a node another address, change its ansible_host, and put the old one in talos_maintenance_address.",
    "static_addresses: false",
)


def draft(blanks: Sequence[Blank], given: Mapping[str, str], has_template: bool = False) -> str:
    """`given` is what the user has stated. `has_template` is true if the cluster has the static address's patch."""
    oldest = min(each.machine.version for each in blanks)
    contract = oldest.series
    guesses = {
        "talos_endpoint": f"https://{_endpoint_host(blanks)}:6443",
        "talos_version": str(oldest),
        "talos_config_contract": str(contract),
        "talos_kubernetes_version": str(_kubernetes_for(oldest)),
        "talos_schedule_on_controlplanes": "{{ groups.talos_worker | length == 0 }}",
    }
    # In one order, whichever were stated: a second scan finds the first one's guesses in the inventory.
    variables = {name: as_scalar(value) for name, value in given.items() if name not in guesses}
    variables |= {name: as_scalar(given[name]) if name in given else json.dumps(guesses[name]) for name in guesses}
    if "talos_endpoint" not in given:
        variables["talos_endpoint"] += "  # For HA: a VIP, a load balancer or a DNS name."
    names = _names(blanks)
    candidates = [f"        # {name}:  # {_label(blank)}" for name, blank in zip(names, blanks, strict=True)]
    lines = [
        "---",
        "# Uncomment each host under talos_controlplane or under talos_worker. One without a role is left alone.",
        "all:",
        "  vars:",
        *(f"    {name}: {value}" for name, value in variables.items()),
        *(f"    {line}" for line in subnet_lines(blanks, contract)),
    ]
    if has_template:
        lines += [f"    {line}" for line in STATIC_SWITCH]
    lines += [
        "  children:",
        "    talos_controlplane:",
        "      hosts:",
        *candidates,
        "    talos_worker:",
        "      hosts:",
        *candidates,
        "  # Each host's config goes only to the machine that has its talos_machine_uuid and talos_machine_mac.",
        "  hosts:",
    ]
    for name, blank in zip(names, blanks, strict=True):
        lines += [f"    {name}:", *(f"      {line}" for line in _host_lines(blank, oldest))]
    return "\n".join([*lines, ""])


def _endpoint_host(blanks: Sequence[Blank]) -> str:
    """Any of the machines may become the first control plane, and an IPv6 address needs brackets in a URL."""
    is_ipv6 = {":" in each.machine.address for each in blanks}
    if len(is_ipv6) > 1:
        return f"{{{{ ('[%s]' if ':' in {FIRST} else '%s') % {FIRST} }}}}"
    return f"[{{{{ {FIRST} }}}}]" if True in is_ipv6 else f"{{{{ {FIRST} }}}}"


def _kubernetes_for(talos: Version) -> Version:
    """Return the version that the collection is tested with, or the nearest that this Talos supports."""
    tested = TESTED_KUBERNETES.series
    oldest, newest = supported_kubernetes(max(talos.series, min(TALOS_SERIES)))
    series = max(oldest, min(newest or tested, tested))
    return TESTED_KUBERNETES if series == tested else Version(series.major, series.minor, 0)


def _names(blanks: Sequence[Blank]) -> list[str]:
    """Name hosts after their MAC addresses, since a DHCP lease may change. Equal names are numbered."""
    macs = [min((link.mac for link in each.links), default="") for each in blanks]
    stems = [f"node-{re.sub('[^0-9a-f]', '', mac)[-6:] or 'x'}" for mac in macs]
    counts = Counter(stems)
    return [stem if counts[stem] == 1 else f"{stem}-{number}" for number, stem in enumerate(stems, 1)]


def _host_lines(blank: Blank, usual: Version) -> Iterator[str]:
    machine, system = blank.machine, _system_disk(blank)
    yield f"ansible_host: {json.dumps(machine.address)}"
    yield from _identity_lines(blank)
    yield from _network_lines(blank)
    if machine.version != usual:
        yield f"talos_version: {machine.version}"
    if system and (selector := _selector(system, blank.disks)):
        fate = "is erased" if system.is_blank else "is NOT BLANK: it holds an operating system, and is erased"
        if machine.kept_disk:
            fate = "keeps its Talos"
        yield f"# {_plain(str(system))} {fate}."
        yield f"talos_install_disk: {json.dumps(selector)}"
    else:
        yield "# No disk is plainly fit for Talos: set talos_install_disk."
    for disk in blank.disks:
        # By its bay, so that a replacement matches too.
        if disk is not system and disk.is_blank and disk.transport != "usb" and PLAIN.fullmatch(disk.bus_path):
            yield f"# For {_plain(str(disk))} as the disk of a talos_storage_preset:"
            yield f"# talos_storage_disk_selector: disk.bus_path == '{disk.bus_path}' && !system_disk"


def _label(blank: Blank) -> str:
    return ", ".join(filter(None, [blank.machine.address, _plain(blank.product), _plain(blank.serial)]))


def _identity_lines(blank: Blank) -> Iterator[str]:
    """These last through reboots and wipes. The certificate's fingerprint does not even last a day."""
    if re.fullmatch(UUID.pattern, blank.machine.uuid):
        yield f"talos_machine_uuid: {json.dumps(blank.machine.uuid)}"
    links = [blank.uplink] if blank.uplink else blank.links
    if mac := min((link.mac for link in links if re.fullmatch(MAC.pattern, link.mac)), default=None):
        yield f"talos_machine_mac: {json.dumps(mac)}"


def _network_lines(blank: Blank) -> Iterator[str]:
    variables = blank.addressing.variables(blank.machine.address)
    yield from (f"{name}: {json.dumps(value)}" for name, value in variables.items())
    if not variables:
        yield "# No physical link has that address, so a static one needs a patch of your own."
    elif has_remote_gateway(blank.machine.address, variables):
        yield "# The gateway is outside the subnet, so a static address also needs a route to it."
    if variables and (others := [link.name for link in blank.links if link.addresses and link is not blank.uplink]):
        yield f"# A static address also ends DHCP on {_plain(', '.join(others))}, unless a patch has a DHCPv4Config."


def _system_disk(blank: Blank) -> Disk | None:
    """Pick the smallest blank disk, so that the large ones are left for data. Never pick one that holds data."""
    if blank.machine.kept_disk:
        return next((disk for disk in blank.disks if disk.dev_path == blank.machine.kept_disk), None)
    large = [disk for disk in blank.disks if disk.size >= SMALLEST_SYSTEM_DISK]
    fit = [disk for disk in large if disk.transport != "usb" and not disk.holds_data]
    return min(fit, key=lambda disk: (not disk.is_blank, disk.rotational, disk.size), default=None)


def _selector(disk: Disk, disks: Sequence[Disk]) -> dict[str, str] | str | None:
    """Never select by device path, which can change. Talos's selectors match no disk without a transport."""
    if not disk.transport:
        links = [link for link in disk.symlinks if PLAIN.fullmatch(link) and "/by-diskseq/" not in link]
        return min(links, default=None)
    for key, field in (("serial", "serial"), ("wwid", "wwid"), ("busPath", "bus_path")):
        value = getattr(disk, field)
        if PLAIN.fullmatch(value) and sum(getattr(other, field) == value for other in disks) == 1:
            return {key: value}
    return None


def _plain(text: str) -> str:
    return " ".join(PLAIN.findall(text))
