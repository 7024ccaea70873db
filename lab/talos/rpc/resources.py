"""COSI's Get and List, behind `talosctl get`."""

from __future__ import annotations

import functools
import json
from collections.abc import AsyncIterator
from typing import Any

from grpclib import GRPCError, Status

from lab.talos import descriptors
from lab.talos.call import ADMIN, READER, Call, Reply, rpc
from lab.talos.resources import block as block_resources
from lab.talos.resources import catalogue as resources
from lab.talos.resources import health, routing
from lab.talos.resources.types import TYPES, ResourceType

# Importing these fills the table of types.
PROVIDER_MODULES = (block_resources, health, resources, routing)
SERVICE = "cosi.resource.State"
DEFINITIONS = "ResourceDefinitions.meta.cosi.dev"


def _resource(namespace: str, name: str, identifier: str, spec: Any, version: int = 1) -> dict[str, Any]:
    metadata = {"namespace": namespace, "type": name, "id": identifier, "version": str(version), "phase": "running"}
    return {"metadata": metadata, "spec": {"yaml_spec": json.dumps(spec, ensure_ascii=False)}}


def _definition(kind: ResourceType) -> dict[str, Any]:
    definition = descriptors.message("cosi.resource.meta.ResourceDefinitionSpec")(
        resource_type=kind.name,
        display_type=kind.singular,
        default_namespace=kind.namespace,
        aliases=kind.aliases,
        all_aliases=kind.aliases,
        print_columns=[{"name": path.rpartition(".")[2], "json_path": f"{{.{path}}}"} for path in kind.columns],
        sensitivity=int(kind.sensitive),
    )
    spec = {"type": kind.name, "defaultNamespace": kind.namespace, "aliases": kind.aliases}
    resource = _resource("meta", DEFINITIONS, kind.name.lower(), spec)
    resource["spec"]["proto_spec"] = definition.SerializeToString()
    return resource


@functools.cache
def _definitions(minor: int) -> dict[str, dict[str, Any]]:
    itself = ResourceType(DEFINITIONS, "meta", lambda _: {}, extra_aliases=("api-resources",))
    return {kind.name.lower(): _definition(kind) for kind in (itself, *TYPES.values()) if kind.since <= minor}


def _find(call: Call, only: str | None = None) -> dict[str, dict[str, Any]]:
    request = call.request
    if request.type == DEFINITIONS:
        return _definitions(call.machine.minor)
    if not (kind := TYPES.get(request.type)) or kind.since > call.machine.minor:
        raise GRPCError(Status.PERMISSION_DENIED, f'resource type "{request.type}" is not supported')
    if kind.sensitive and not call.roles & ADMIN:
        raise GRPCError(Status.PERMISSION_DENIED, "not authorized")
    specs = kind.provide(call) if request.namespace == (kind.served_in or kind.namespace) else {}
    version = call.machine.boot.config_version
    names = sorted(name for name in specs if only in (None, name))
    found = {name: _resource(request.namespace, kind.name, name, specs[name], version) for name in names}
    if kind.singular == "MachineConfig":
        for resource in found.values():
            resource["metadata"]["annotations"] = {"talos.dev/yaml-spec": "1"}
    return found


@rpc("Get", READER, in_maintenance=True, service=SERVICE)
async def get(call: Call) -> Reply:
    request = call.request
    if resource := _find(call, request.id).get(request.id):
        return {"resource": resource}
    name = f"{request.type}({request.namespace}/{request.id}@undefined)"
    raise GRPCError(Status.NOT_FOUND, f"resource {name} doesn't exist")


@rpc("List", READER, in_maintenance=True, service=SERVICE)
async def list_resources(call: Call) -> AsyncIterator[Reply]:
    for resource in _find(call).values():
        yield {"resource": resource}
