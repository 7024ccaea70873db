"""Finding machines and reading what they are."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, replace
from functools import lru_cache

import yaml
from pydantic import ValidationError

from ..._base import yaml_text
from ..._base.commands import HOST, command
from ..._base.errors import Problem, Refusal, Unreachable
from ..._base.parallel import SOCKET_WORKERS, in_parallel
from ..._base.versions import LIFECYCLE_API, Version
from ..._clients.handshake import read_listener
from ..._clients.talos_api import NoOlderClient, Query, Resource, RpcError, TalosApi
from ..._config.compare import compare
from ..._inventory.cluster import Node
from ..._talos.disks import Disk, Partition
from ..._talos.image import METAL, BootedImage
from ..._talos.machine import Access, Machine, Probe
from ..._talos.machine_config import MAIN, MachineConfig
from ..._talos.schematic import Schematic
from ..session import Session

STATUS: Query = ("machinestatus", "machine")
VERSION: Query = ("version", None)
SYSTEM: Query = ("systeminformation", None)
EXTENSIONS: Query = ("extensions", None)
SECURITY: Query = ("securitystate", None)
PLATFORM: Query = ("platformmetadata", None)
NODE_NAME: Query = ("nodename", None)
CONFIG: Query = ("machineconfig", MAIN)
CONFIGS: Query = ("machineconfig", None)
SYSTEM_DISK: Query = ("systemdisk", None)
# Beside the active config: the one for the next boot. It exists once any config was applied in this boot.
STORED = "persistent"
FACTS = (VERSION, SYSTEM, EXTENSIONS, SECURITY, PLATFORM)
OPEN_IN_MAINTENANCE = (STATUS, *FACTS)
HALTING_ISO = "A Talos ISO halts, and never answers, on a machine that has Talos on a disk."


def probe(session: Session, node: Node) -> Probe:
    return probe_all(session, [node])[node]


def probe_all(session: Session, nodes: Sequence[Node]) -> dict[Node, Probe]:
    talos = session.talos
    listening = in_parallel(lambda node: probe_certificate(talos, node), nodes, SOCKET_WORKERS)
    return in_parallel(lambda node: classify(talos, listening[node]), nodes)


def probe_certificate(talos: TalosApi, node: Node) -> Probe:
    causes = []
    for address in filter(None, dict.fromkeys([node.address, node.settings.maintenance_address])):
        try:
            listener = read_listener(talos.transport, address)
        except Unreachable as error:
            causes.append(str(error))
            continue
        if not listener.is_signed_by(talos.ca):
            return Probe(Access.UNTRUSTED, address, listener.fingerprint)
        if skew := listener.clock_skew(address):
            return Probe(Access.UNREACHABLE, address, listener.fingerprint, str(skew), "Set both clocks by NTP.")
        return Probe(Access.MEMBER, address, listener.fingerprint)
    return Probe(Access.UNREACHABLE, node.address, detail="; ".join(causes))


def classify(talos: TalosApi, found: Probe) -> Probe:
    """A certificate that is not ours is another cluster's, unless the machine also answers without one of ours."""
    if found.access is not Access.UNTRUSTED:
        return found
    in_maintenance = Probe(Access.MAINTENANCE, found.address, found.fingerprint)
    try:
        talos.get(in_maintenance, *STATUS)
    except RpcError as error:
        # Only maintenance mode answers at all without a client certificate, so even an error is proof of it.
        remedy = "Its console may tell why."
        if isinstance(error, NoOlderClient):
            remedy = f"{error.remedy} Or boot it from an image of Talos {LIFECYCLE_API} or later."
        return replace(in_maintenance, detail=f"it is in maintenance mode but cannot be read ({error})", remedy=remedy)
    except Unreachable:
        restarting = Probe(Access.UNREACHABLE, found.address, detail=f"{found.address} is restarting its API")
        return found if _still_listens(talos, found) else restarting
    return in_maintenance


def _still_listens(talos: TalosApi, found: Probe) -> bool:
    try:
        return read_listener(talos.transport, found.address).fingerprint == found.fingerprint
    except Unreachable:
        return False


def probe_problem(session: Session, node: Node, found: Probe) -> Problem:
    """Say why a machine that is not readable cannot be worked on."""
    if found.remedy:
        return Problem(found.address, found.detail, found.remedy, (node.name,))
    if found.access is Access.UNREACHABLE:
        remedy = (
            "If it is booting, run again. Otherwise leave it out with --limit. If its system disk has died, replace "
            f"that and run {command('reinstall', HOST)}. If it is gone for good, run {command('remove', HOST)}."
        )
        return Problem("ansible_host", found.detail, f"{remedy} {HALTING_ISO}", (node.name,))
    if not session.has_bundle:
        cause = "it does not exist, but the node is already configured"
        remedy = f"Restore the cluster's bundle, or recover it with {command('adopt')}. New secrets would never fit."
        return Problem(str(session.cluster.folder.secrets), cause, remedy, (node.name,))
    cause = "the node is configured with another certificate authority than this bundle's"
    remedy = f"Check that the address is this cluster's. {session.bundle_check.untrusted_remedy(found.address)}"
    return Problem(session.bundle.source, cause, remedy, (node.name,))


def observe(session: Session, node: Node, *, with_config: bool = True) -> Machine:
    """Read the machine. Raise Unreachable unless it answers with our certificate authority or in maintenance mode."""
    found = probe(session, node)
    if found.access in (Access.UNREACHABLE, Access.UNTRUSTED):
        raise Unreachable(f"{node.name}: {probe_problem(session, node, found).cause}")
    if not found.is_readable:
        raise Refusal(probe_problem(session, node, found))
    return observe_all(session, {node: found}, with_config=with_config)[node]


def observe_all(
    session: Session, probes: Mapping[Node, Probe], *, with_config: bool = True, with_stage: bool = True
) -> dict[Node, Machine]:
    """Read the machines that answered. Members are read through a control plane, one process for each resource."""
    members = [node for node, found in probes.items() if found.access is Access.MEMBER]
    member_queries = (*([STATUS] if with_stage else []), *FACTS, NODE_NAME, *([CONFIGS] if with_config else []))
    queries = dict.fromkeys(members, member_queries)
    blank = [node for node, found in probes.items() if found.access is Access.MAINTENANCE and found.is_readable]
    queries |= dict.fromkeys(blank, (*OPEN_IN_MAINTENANCE, SYSTEM_DISK))

    proxy = next((probes[node].address for node in members if node.is_controlplane), None)
    answers = session.talos.get_each(proxy, [(probes[node], query) for node in queries for query in queries[node]])
    machines = {
        node: machine_from(probes[node], {query: answers[probes[node], query] for query in asked})
        for node, asked in queries.items()
    }
    configs = (config for each in machines.values() for config in (each.config, each.staged) if config)
    # Most nodes share the one parsed object of their main document.
    documents = {id(document): document for config in configs for document in config.documents.values()}
    for document in documents.values():
        session.redactor.learn([document])
    for node, machine in machines.items():
        if machine.config:
            session.api_servers.learn(node, machine.config)
    return machines


def observe_blank(talos: TalosApi, found: Probe) -> Machine:
    """Read a machine in maintenance mode, which needs no cluster."""
    return machine_from(found, {query: talos.get(found, *query) for query in (*OPEN_IN_MAINTENANCE, SYSTEM_DISK)})


def machine_from(found: Probe, answers: Mapping[Query, list[Resource]]) -> Machine:
    specs = {query: resources[0].spec for query, resources in answers.items() if resources}
    configs = {resource.id: MachineConfig(resource.spec) for resource in answers.get(CONFIGS, ())}
    specs[CONFIGS] = active = configs.get(MAIN)
    if missing := [query[0] for query in (STATUS, VERSION, CONFIGS) if query in answers and not specs.get(query)]:
        raise Unreachable(f"{found.address} does not report its {' and '.join(missing)} yet")
    stored = configs.get(STORED)
    return Machine(
        probe=found,
        stage=specs[STATUS]["stage"] if STATUS in answers else "",
        version=Version.parse(specs[VERSION]["version"]),
        uuid=specs.get(SYSTEM, {}).get("uuid", ""),
        booted=replace(
            _booted_image(answers[EXTENSIONS]),
            secure_boot=bool(specs.get(SECURITY, {}).get("secureBoot")),
            has_pcr_signing_key=bool(specs.get(SECURITY, {}).get("pcrSigningKeyFingerprint")),
            platform=specs.get(PLATFORM, {}).get("platform") or METAL,
        ),
        node_name=(active and active.node_name_override) or specs.get(NODE_NAME, {}).get("nodename"),
        config=active,
        staged=stored if active and stored and compare(active, stored) else None,
        kept_disk=specs.get(SYSTEM_DISK, {}).get("devPath"),
    )


def _booted_image(extensions: Sequence[Resource]) -> BootedImage:
    by_name = {resource.spec["metadata"]["name"]: resource.spec["metadata"] for resource in extensions}
    # The factory adds one pseudo-extension that describes the schematic, and another for kernel modules.
    stamp = by_name.pop("schematic", None)
    names = tuple(name for name in by_name if name != "modules.dep")
    if stamp is None:
        return BootedImage(extensions=names)
    schematic = _parse_schematic(stamp.get("extraInfo", ""))
    # As in "Image Factory (https://factory.talos.dev/)".
    factory = re.search(r"\(https?://([^/)]+)", stamp.get("author", ""))
    return BootedImage(stamp["version"], schematic, names, factory=factory[1] if factory else "")


# Most nodes of a cluster have booted the same image.
@lru_cache(maxsize=16)
def _parse_schematic(text: str) -> Schematic | None:
    try:
        return Schematic.model_validate(yaml_text.load(text))
    except (ValidationError, yaml.YAMLError):
        return None


def read_config(talos: TalosApi, address: str) -> MachineConfig:
    return MachineConfig(talos.spec(address, *CONFIG) or "")


def read_disks(talos: TalosApi, found: Probe) -> Iterator[Disk]:
    probed = {resource.id: resource.spec for resource in talos.get(found, "discoveredvolumes")}
    # Talos probes only GPT. The partitions of any other table, such as MBR, show only among the kernel's devices.
    devices = {resource.id: resource.spec for resource in talos.get(found, "blockdevices")} | probed
    known = {field.name for field in fields(Disk)}
    for resource in talos.get(found, "disks"):
        partitions = [
            Partition(each.get("partition_label", ""), each.get("name", ""), each.get("partition_type", ""))
            for each in devices.values()
            if each.get("parent") == resource.id
        ]
        described = {key: value for key, value in resource.spec.items() if key in known}
        yield Disk(**described, partitions=partitions, content=probed.get(resource.id, {}).get("name", ""))
