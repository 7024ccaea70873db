"""From addresses to a report and a draft inventory."""

from collections.abc import Sequence
from ipaddress import ip_interface
from typing import Annotated

from ..._base.errors import Problem, Refusal, collecting, refuse_if_any
from ..._cluster.context import Context, Result
from ..._cluster.programs import talosctls_of
from ..._cluster.project.folder import ProjectFolder
from ..._cluster.project.proxy import proxy_variable
from ..._cluster.project.skeleton import cluster_of_unedited
from ..._inventory.cluster import ClusterFolder
from ..._inventory.settings import parse_variables, variable_names
from ..._inventory.variables.fields import PLAIN_NAME, FilePath, FullVersion, InventoryName, Url
from ..._inventory.variables.playbooks import MigrationVariables
from .draft import draft
from .output import has_static_template, keep_draft
from .scan import scan

VARIABLE = "talos_addresses"
# A /20 of IPv4, or a /116 of IPv6.
MOST_ADDRESSES = 4096


class Request(MigrationVariables):
    cluster_name: Annotated[InventoryName, PLAIN_NAME] = "prod"
    cluster_dir: FilePath | None = None
    endpoint: Url | None = None
    kubernetes_version: FullVersion | None = None
    image_factory: Url | None = None
    talosctl_repo: Url | None = None
    helm_repo: Url | None = None
    # It only chooses the talosctl. The draft gets the version that the machines have booted.
    version: FullVersion | None = None

    def stated(self, project: ProjectFolder) -> dict[str, str]:
        values = {f"talos_{name}": getattr(self, name) for name in Request.__annotations__ if name != "version"}
        if self.cluster_dir:
            values["talos_cluster_dir"] = project.name_of(self.cluster_dir)
        return {name: str(value) for name, value in values.items() if value}


def discover(context: Context) -> Result:
    request = _read_request(context)
    addresses = expand(request.addresses)
    blanks, others = scan(context.host_transport, talosctls_of(context), addresses, request.version)
    lines = [line for each in blanks for line in each.lines()]
    lines += (f"{address}: {why}" for address, why in others.items())
    lines.append(f"{len(blanks)} of {len(addresses)} addresses have a machine in maintenance mode.")
    # A terminal would obey the control characters in a machine's own words.
    context.controller.say("\n".join("".join(filter(str.isprintable, line)) for line in lines))
    result = {"machines": [each.as_result() for each in blanks], "others": others}
    if not blanks:
        return {**result, "draft": "", "path": None, "files": []}
    project = ProjectFolder(context)
    folder = ClusterFolder(request.cluster_dir or project.root / "clusters" / request.cluster_name)
    stated = request.stated(project) | proxy_variable(context)
    text = draft(blanks, stated, has_static_template(context, folder))
    return {**result, "draft": text, **keep_draft(context, project, folder, text, request.draft_file)}


def _read_request(context: Context) -> Request:
    values = {}
    for name in variable_names(Request):
        try:
            values[name] = context.variables.get(name)
        except Refusal:
            # An earlier draft's endpoint is that of the first control plane, and has no value until there is one.
            if name != "talos_endpoint":
                raise
    # ansible.cfg may be missing or ignored, and then this run has not read the inventory that init wrote.
    given = {name: value for name, value in values.items() if value is not None}
    return parse_variables(Request, cluster_of_unedited(ProjectFolder(context).inventory) | given)


def expand(written: Sequence[str]) -> list[str]:
    if not written:
        raise Refusal(Problem(VARIABLE, "it is required and not set", f"Add -e {VARIABLE}=192.0.2.0/24."))
    problems: list[Problem] = []
    addresses: dict[str, None] = {}
    for text in written:
        with collecting(problems):
            addresses |= dict.fromkeys(_hosts_of(text))
    refuse_if_any(problems)
    if len(addresses) > MOST_ADDRESSES:
        cause = f"it names {len(addresses)} addresses, which is more than a /20 or a /116"
        raise Refusal(Problem(VARIABLE, cause, "Name fewer."))
    return list(addresses)


def _hosts_of(text: str) -> list[str]:
    try:
        interface = ip_interface(text)
    except ValueError:
        remedy = "Write 192.0.2.11, 192.0.2.0/24 or 2001:db8::11, with commas between several."
        raise Refusal(Problem(VARIABLE, f"{text!r} is neither an IP address nor a subnet", remedy)) from None
    network = interface.network
    if interface.version == 6 and interface.ip.is_link_local:
        remedy = "Name the machine's other address, which its console shows."
        raise Refusal(Problem(VARIABLE, f"{text} is link-local, and no node can be reached there later", remedy))
    if interface.version == 6 and network.num_addresses > MOST_ADDRESSES:
        remedy = "Name the addresses that the machines' consoles show, or a part such as the DHCPv6 pool."
        raise Refusal(Problem(VARIABLE, f"{text} is larger than a /116, and cannot be scanned", remedy))
    if network.num_addresses > MOST_ADDRESSES:
        raise Refusal(Problem(VARIABLE, f"{text} is larger than a /20", "Name a smaller subnet."))
    if interface.ip != network.network_address:
        remedy = f"Write {interface.ip} for that machine, or {network} for its subnet."
        raise Refusal(Problem(VARIABLE, f"{text} could mean one machine or many", remedy))
    if network.is_multicast or interface.ip.is_unspecified:
        raise Refusal(Problem(VARIABLE, f"{text} is no machine's address"))
    # IPv6 has no network address to leave out, and a DHCPv6 pool may begin with the subnet's first.
    return list(map(str, network if network.version == 6 else network.hosts()))
