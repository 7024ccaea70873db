"""`talosctl get`, and the commands that change a machine config."""

from __future__ import annotations

import functools
import json
from collections.abc import Sequence
from typing import Any

import yaml
from grpclib import GRPCError, Status

from lab.memory import memo
from lab.memory.talosctl.arguments import NotSimulatedError
from lab.memory.talosctl.client import Client, CommandError, command, multi_error
from lab.talos import descriptors
from lab.talos.apid import describe
from lab.talos.call import Reply
from lab.talos.config import dig
from lab.talos.rpc.resources import DEFINITIONS, SERVICE

# The lab's resources carry no times, and Go prints the zero of a protobuf timestamp so.
NO_TIME = "1970-01-01T00:00:00Z"


@functools.cache
def _definitions_named(name: str, specs: tuple[bytes, ...]) -> list[Any]:
    definitions = map(descriptors.message("cosi.resource.meta.ResourceDefinitionSpec").FromString, specs)
    return [each for each in definitions if name in (each.resource_type.lower(), *each.all_aliases)]


async def _resolve(client: Client, node: str, name: str) -> Any:
    """talosctl asks the first node which type a name stands for."""
    listed = await client.replies(f"{SERVICE}.List", {"namespace": "meta", "type": DEFINITIONS}, node)
    matched = _definitions_named(name.lower(), tuple([each["resource"]["spec"]["proto_spec"] for each in listed]))
    if not matched:
        raise GRPCError(Status.NOT_FOUND, f'resource "{name}" is not registered')
    if len(matched) > 1:
        types = " ".join(each.resource_type.lower() for each in matched)
        raise GRPCError(Status.INVALID_ARGUMENT, f'resource type "{name}" is ambiguous: [{types}]')
    return matched[0]


async def _fetch(client: Client, node: str, definition: Any, identifier: str) -> list[Reply]:
    request = {"namespace": client.arguments.text("namespace") or definition.default_namespace}
    request["type"] = definition.resource_type
    if identifier:
        replies = await client.replies(f"{SERVICE}.Get", {**request, "id": identifier}, node)
    else:
        replies = await client.replies(f"{SERVICE}.List", request, node)
    return [each["resource"] for each in replies]


@command("get", "output", "namespace", "insecure", "cert-fingerprint")
async def get(client: Client) -> None:
    kind, identifier = [*client.arguments.words, ""][:2]
    await client.check_version()
    nodes = client.nodes or [""]
    definition = await _resolve(client, nodes[0], kind)
    found: list[tuple[str, Reply]] = []
    errors = []
    for node in nodes:
        name = (node or client.first_node) if client.calls_each_node else node
        try:
            found += [(name, each) for each in await _fetch(client, node, definition, identifier)]
        except GRPCError as error:
            action = "getting resource" if identifier else "listing resources"
            lead = f"error {action} on node {name}: " if client.calls_each_node else ""
            errors.append(lead + describe(error))
    _print_resources(client, definition, found)
    if errors:
        raise CommandError("\n".join(errors)) if client.calls_each_node else multi_error(errors)


def _print_resources(client: Client, definition: Any, found: Sequence[tuple[str, Reply]]) -> None:
    documents = [_document(node, resource) for node, resource in found]
    match client.arguments.text("output", "table"):
        case "json":
            # Without the indentation, which only Python's slow encoder can add.
            for document in documents:
                client.print(json.dumps(document))
        case "yaml":
            client.stdout += yaml.dump_all(documents, Dumper=yaml.CSafeDumper, indent=4, sort_keys=False).encode()
        case "table":
            columns = definition.print_columns
            rows = [["NODE", "NAMESPACE", "TYPE", "ID", "VERSION", *(each.name.upper() for each in columns)]]
            for document in documents:
                metadata = document["metadata"]
                fixed = [document["node"], metadata["namespace"], definition.display_type, metadata["id"]]
                values = (dig(document["spec"], each.json_path[2:-1], "") for each in columns)
                rows.append([*fixed, metadata["version"], *map(_cell, values)])
            client.print_table(rows)
        case other:
            raise NotSimulatedError(f"talosctl get --output {other}")


def _document(node: str, resource: Reply) -> dict[str, Any]:
    metadata = {**resource["metadata"], "owner": None, "created": NO_TIME, "updated": NO_TIME}
    metadata["version"] = int(resource["metadata"]["version"])
    return {"node": node, "metadata": metadata, "spec": json.loads(resource["spec"]["yaml_spec"])}


def _cell(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


@command("apply-config", "file", "mode", "timeout", "dry-run", "insecure", "cert-fingerprint", "config-patch")
async def apply_config(client: Client) -> None:
    config = client.arguments.read(client.arguments.text("file"))
    if not config:
        raise CommandError("no configuration data read")
    if patches := client.arguments.flags.get("config-patch"):
        config = _patched(client, config, patches)
    with client.failing_as("error applying new configuration", "{node}: error applying configuration"):
        await _apply(client, config)


@command("patch", "patch", "mode", "timeout", "dry-run")
async def patch(client: Client) -> None:
    await client.check_version()
    (node,) = client.nodes
    definition = await _resolve(client, node, client.arguments.words[0])
    (resource,) = await _fetch(client, node, definition, "v1alpha1")
    config = json.loads(resource["spec"]["yaml_spec"]).encode()
    await _apply(client, _patched(client, config, client.arguments.flags["patch"]))
    client.stderr += f"patched {definition.resource_type}/v1alpha1 at the node {node}\n"


def _patched(client: Client, config: bytes, patches: Sequence[str]) -> bytes:
    """The real talosctl does the patching."""
    texts = [client.arguments.read(each[1:]).decode() if each.startswith("@") else each for each in patches]
    done = memo.run([client.program, "machineconfig", "patch", "/dev/stdin", *(f"--patch={t}" for t in texts)], config)
    if done.returncode:
        raise CommandError(done.stderr.decode().strip())
    return done.stdout.removesuffix(b"\n")


async def _apply(client: Client, config: bytes) -> None:
    request = {
        "data": config,
        "mode": client.arguments.text("mode", "auto").upper().replace("-", "_"),
        "dry_run": client.arguments.switch("dry-run"),
        "try_mode_timeout": {"seconds": client.arguments.seconds("timeout", "1m")},
    }
    for message in await client.call("ApplyConfiguration", request):
        client.stderr += "".join(f"WARNING: {each}\n" for each in message.warnings)
        if message.mode_details:
            client.stderr += f"{message.mode_details}\n"
