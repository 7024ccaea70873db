"""A draft that says what a topf project says, proved by rendering it."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from ...._base.errors import Problem, Refusal, name_some, refuse_if_any
from ...._base.versions import HOSTNAME_DOCUMENT_CONTRACT, Minor, Version
from ...._base.yaml_text import dig
from ...._cluster.context import Context
from ...._cluster.programs import talosctls_of
from ...._config.patches.introduced_in import release_needed
from ...._config.patches.patch import Patch
from ...._config.paths import leaves
from ...._inventory.variables.node import HOSTNAME
from ...._talos.image import PUBLIC_REGISTRY
from ...._talos.schematic import Schematic
from .. import proof
from ..drafts.draft import Draft, Host, as_name
from ..drafts.images import lost_schematic, variables_for_image
from ..drafts.layout import Level, Piece, at, piece
from ..drafts.parts import NOT_CARRIED
from ..drafts.sources import Sources, take_bundle
from ..request import Request, passed_on, required
from .install_disk import install_disk
from .patches import Patches
from .project import Node, Project, TopfConfig
from .templates import Templates

# topf 0.5 is built on Talos 1.13, and renders later versions in that layout.
NEWEST_KNOWN_CONTRACT = Minor(1, 13)


def draft_from_topf(context: Context, request: Request, sources: Sources) -> Draft:
    project = Project(required(request.import_file, "talos_import_file", "topf.yaml"), sources)
    config = project.config
    # topf's default moves with its own version.
    version = required(config.talos_version or request.version, "talos_version", "VERSION, or set talosVersion")
    series = _version(str(version)).series
    variables = {**_cluster_variables(project, str(version), series), **passed_on(context)}
    draft = Draft(variables, [_host(project, node) for node in config.nodes], leftovers=list(_not_carried(config)))
    refuse_if_any(proof.host_problems(draft.hosts, "role: control-plane"))

    topfs = {node.host: _topfs_view(config, node) for node in config.nodes}
    ours = {host.name: {**variables, **host.variables, "inventory_hostname": host.name} for host in draft.hosts}
    templates = Templates(context.controller.environment, topfs, ours, draft.confidential)
    for node, host in zip(config.nodes, draft.hosts, strict=True):
        schematic = project.schematic(node, templates)
        known = schematic if isinstance(schematic, Schematic) else None
        identity = topfs[node.host]["topf_schematic_id"] = known.id if known else schematic
        own = _version(node.talos_version or str(version))
        image, _ = variables_for_image(project.installer(node, str(identity), own), project.registry, own, known)
        host.variables.update(image)
        draft.leftovers += (each.on(host.name) for each in lost_schematic(known, image))

    sequences = _sequences(context, project, draft, sources, templates)
    patches = {host: [one for each in own for one in each.patches_for(host.name)] for host, own in sequences.items()}
    contract = request.config_contract or _contract(context, series, chain(*patches.values()), draft.leftovers)
    draft.variables["talos_config_contract"] = str(contract)
    if problems := [problem for host in draft.hosts for problem in _learn(draft, host, patches[host], contract)]:
        # The disk may be in one of those.
        raise Refusal(*problems, *(each for each in draft.leftovers if ".y" in each.subject))
    proof.complete(context, draft, sequences, "topf", templates.as_ansible)
    return draft


def _version(text: str) -> Version:
    try:
        return Version.parse(text)
    except ValueError as error:
        raise Refusal(Problem("talosVersion", str(error))) from None


def _not_carried(config: TopfConfig) -> Iterator[Problem]:
    yield from (Problem(path, NOT_CARRIED) for path in config.undeclared())
    if config.nodes_provider:
        yield Problem("nodesProvider", "the import runs no program, so its nodes are missing", "Add them as hosts.")


def _contract(context: Context, series: Minor, patches: Iterable[Patch], leftovers: list[Problem]) -> Minor:
    if series > NEWEST_KNOWN_CONTRACT and not any(map(_needs_newer_topf, patches)):
        cause = f"it is {NEWEST_KNOWN_CONTRACT}, since topf 0.5 knows no later contract, and no patch needs one"
        remedy = f"If a newer topf built the cluster, import again with -e talos_config_contract={series}."
        leftovers.append(Problem("talos_config_contract", cause, remedy))
        series = NEWEST_KNOWN_CONTRACT
    client = talosctls_of(context).for_import(series).version
    if client.series < series:
        cause = f"it is {client.series}, and not topf's {series}, so the configs differ: talosctl is {client}"
        leftovers.append(Problem("talos_config_contract", cause, f"Import again with talosctl {series}."))
    return min(series, client.series)


def _needs_newer_topf(patch: Patch) -> bool:
    return release_needed(patch.target, (path for path, _ in leaves(patch.data)), NEWEST_KNOWN_CONTRACT) is not None


def _cluster_variables(project: Project, version: str, contract: Minor) -> dict[str, Any]:
    """The versions keep their spelling, since templates print them."""
    config = project.config
    return {
        "talos_cluster_name": as_name(config.cluster_name),
        "talos_endpoint": config.cluster_endpoint,
        "talos_version": version,
        "talos_config_contract": str(contract),
        "talos_kubernetes_version": config.kubernetes_version,
        # Only a patch turns it on.
        "talos_schedule_on_controlplanes": False,
        **({} if project.registry == PUBLIC_REGISTRY else {"talos_image_factory": f"https://{project.registry}"}),
        "talos_cni": "unmanaged",
        "topf_data": project.public(config.data),
        # A host's own wins.
        "topf_node_data": {},
    }


def _host(project: Project, node: Node) -> Host:
    variables = {
        "ansible_host": node.ip or node.host,
        "topf_role": node.role,
        **({"talos_version": node.talos_version} if node.talos_version else {}),
        **({"topf_node_data": data} if (data := project.public(node.data)) else {}),
    }
    return Host(node.host, "worker" if node.role == "worker" else "controlplane", variables)


def _topfs_view(config: TopfConfig, node: Node) -> dict[str, Any]:
    return {
        "talos_cluster_name": config.cluster_name,
        "talos_endpoint": config.cluster_endpoint,
        "talos_kubernetes_version": config.kubernetes_version,
        "talos_version": config.talos_version,
        "topf_data": config.data,
        "inventory_hostname": node.host,
        "ansible_host": node.ip,
        "topf_role": node.role,
        "topf_node_data": node.data,
    }


def _sequences(
    context: Context, project: Project, draft: Draft, sources: Sources, templates: Templates
) -> proof.Sequences:
    config = project.config
    first = list(_take_bundle(context, project, draft, sources))
    if draft.variables["talos_cluster_name"] != config.cluster_name:
        first += piece("clusterName", "cluster", [at("cluster.clusterName", config.cluster_name)])
    own = {node.host: list(first) for node in config.nodes}
    folders: list[tuple[str, Level, list[str]]] = [("all", "cluster", list(own))]
    for role in ("control-plane", "worker"):
        folders.append((role, "role", [each.host for each in config.nodes if each.role == role]))
    folders += [(f"node/{host}", "node", [host]) for host in own]
    encrypted_data = project.path if project.secrets else None
    patches = Patches(project.path.parent / config.patches_dir, sources, templates, encrypted_data)
    for folder in folders:
        for host, each in patches.of_folder(*folder):
            own[host].append(each)
    refuse_if_any(patches.problems)
    draft.leftovers += [*patches.leftovers, *patches.unused_folders(folder for folder, _, hosts in folders if hosts)]
    if patches.expanded:
        reason = "they need what the inventory cannot give, such as encrypted data"
        context.controller.say(f"{name_some(patches.expanded)} became plain patches, since {reason}")
    return {host: list(map(sources.marked, own[host.name])) for host in draft.hosts}


def _take_bundle(context: Context, project: Project, draft: Draft, sources: Sources) -> Iterator[Piece]:
    path = project.path.parent / project.config.secrets_path
    provider = project.config.secrets_provider
    if provider or not path.exists():
        cause = "it comes from a program, and the import runs none" if provider else "there is none"
        remedy = "For a running cluster, save what `topf secrets` prints as secrets.yaml in the cluster folder."
        draft.leftovers.append(Problem("the secrets bundle", cause, remedy))
    else:
        yield from take_bundle(draft, sources.read(path).text, path, sources, context.redactor)


def _learn(draft: Draft, host: Host, patches: Sequence[Patch], contract: Minor) -> Iterator[Problem]:
    """topf leaves the disk and the hostname to patches, and the inventory has to know both."""
    disk, remarks = install_disk(patches)
    if not disk:
        remedy = "Name it there, or in an UnattendedInstallConfig."
        yield Problem("machine.install", "no patch gives it a disk or a diskSelector", remedy, (host.name,))
    host.variables["talos_install_disk"] = disk
    draft.leftovers += (each.on(host.name) for each in remarks)
    path = ("hostname",) if contract >= HOSTNAME_DOCUMENT_CONTRACT else ("machine", "network", "hostname")
    name = next(filter(None, (dig(patch.data, *path) for patch in reversed(patches))), "")
    if name != host.name or not HOSTNAME.fullmatch(name):
        host.variables["talos_hostname"] = name if HOSTNAME.fullmatch(str(name)) else False
