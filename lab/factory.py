"""A stand-in for the Image Factory, and the installer images that machines pull from it."""

from __future__ import annotations

import asyncio
import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml
from aiohttp import web

from lab.talos.config import dig

PUBLIC_FACTORY = "factory.talos.dev"
# Talos 1.15 is not released. Its machines take what upstream's main branch allows, and otherwise behave as 1.14.
RELEASE = re.compile(r"v1\.1[1-5]\.(\d|1[01])(-rc\.\d)?")
LISTED = [f"v1.{minor}.{patch}" for minor in range(11, 15) for patch in range(12)]
FACTORY_IMAGE = re.compile(r"([^/]+)/(?:[\w-]+-)?installer(-secureboot)?/([0-9a-f]{64}):(.+)")
PLAIN_IMAGE = re.compile(r".+/siderolabs/installer:(v1\.1[1-3]\.\d+)")
MANIFEST_TYPE = "application/vnd.oci.image.index.v1+json"

# The fields of a schematic in the order that the factory writes them; None takes any value.
SHAPE: dict[str, Any] = {
    "owner": None,
    "overlay": {"image": None, "name": None, "options": None},
    "customization": {
        "embeddedMachineConfiguration": None,
        "extraKernelArgs": None,
        "meta": {"key": None, "value": None},
        "systemExtensions": {"officialExtensions": None},
        "bootloader": None,
        "secureboot": {"enrollKeys": None, "includeWellKnownCertificates": None},
        "diskImage": {"sectorSize": None},
    },
}


class PullError(Exception):
    """The image does not exist."""


def minor(version: str) -> int:
    return int(version.split(".")[1])


@dataclass(frozen=True)
class Image:
    """What a machine boots. An image that no factory built has no schematic."""

    version: str
    schematic_id: str = ""
    schematic: str = ""
    extensions: tuple[str, ...] = ()
    # Whose key signed it, if it is for Secure Boot.
    signer: str = ""
    factory: str = ""
    # What its installer added to the kernel's command line.
    kernel_arguments: tuple[str, ...] = ()

    @property
    def overlay(self) -> str:
        return str(dig(yaml.safe_load(self.schematic), "overlay.name", ""))

    def __str__(self) -> str:
        return f"{self.version} {self.schematic_id[:12]}".strip()


def _ordered(value: Any, shape: dict[str, Any] | None) -> Any:
    if shape is None:
        return dict(sorted(value.items())) if isinstance(value, dict) else value
    if isinstance(value, list):
        return [_ordered(item, shape) for item in value]
    if not isinstance(value, dict):
        raise ValueError(f"cannot unmarshal {value!r} into a schematic")
    if unknown := value.keys() - shape.keys():
        raise ValueError(f"field {min(map(str, unknown))} not found in type schematic")
    fields = {key: _ordered(value[key], inner) for key, inner in shape.items() if value.get(key)}
    return {key: field for key, field in fields.items() if field}


def _scalar(value: Any) -> str:
    text = yaml.safe_dump(value, width=2**30, allow_unicode=True).removesuffix("...\n").strip()
    looks_like_another_type = isinstance(value, str) and text == f"'{value}'" and re.fullmatch(r"[\w.+-]*", value)
    return json.dumps(value) if looks_like_another_type else text


def _lines(mapping: dict[str, Any]) -> Iterator[str]:
    for key, value in mapping.items():
        if not value or not isinstance(value, dict | list):
            yield f"{key}: {_scalar(value)}"
            continue
        yield f"{key}:"
        if isinstance(value, dict):
            yield from (f"    {line}" for line in _lines(value))
            continue
        for item in value:
            first, *rest = _lines(item) if isinstance(item, dict) and item else [_scalar(item)]
            yield f"    - {first}"
            yield from (f"      {line}" for line in rest)


class Factory:
    """Knows the stock schematic and those that were sent to it."""

    def __init__(self, authority: str) -> None:
        self._authority = authority
        self._schematics: dict[str, str] = {}
        self._own_images: dict[str, tuple[str, ...]] = {}
        # The releases that it calls broken. It neither lists them nor serves their images.
        self.broken = {"v1.13.1"}
        self.registered = asyncio.Event()
        self.register({})

    def register(self, schematic: Any) -> str:
        fields = _ordered(schematic, SHAPE)
        fields.setdefault("customization", {})
        text = "".join(f"{line}\n" for line in _lines(fields))
        identifier = hashlib.sha256(text.encode()).hexdigest()
        self._schematics[identifier] = text
        self.registered.set()
        self.registered.clear()
        return identifier

    def assume(self, name: str, extensions: list[str]) -> None:
        """Take a schematic's ID, or the repository of a user's own installer, to exist with these extensions."""
        if "/" in name:
            self._own_images[name] = tuple(each.removeprefix("siderolabs/") for each in extensions)
        else:
            like = self.register({"customization": {"systemExtensions": {"officialExtensions": extensions}}})
            self._schematics.setdefault(name, self._schematics[like])

    def boot_medium(self, version: str, extensions: list[str], **more: Any) -> Image:
        identifier = self.register({"customization": {"systemExtensions": {"officialExtensions": extensions}}, **more})
        return self.pull(f"{self._authority}/metal-installer/{identifier}:{version}")

    def pull(self, reference: str) -> Image:
        repository, _, tag = reference.partition("@")[0].rpartition(":")
        if repository in self._own_images and RELEASE.fullmatch(tag):
            schematic = re.search(r"/([0-9a-f]{64})$", repository)
            return Image(tag, schematic[1] if schematic else "", extensions=self._own_images[repository])
        if (plain := PLAIN_IMAGE.fullmatch(reference)) and RELEASE.fullmatch(plain[1]):
            return Image(plain[1])
        if built := FACTORY_IMAGE.fullmatch(reference):
            registry, secure_boot, identifier, version = built.groups()
            text = self._schematics.get(identifier)
            is_offered = RELEASE.fullmatch(version) and version not in self.broken
            if text and registry in (self._authority, PUBLIC_FACTORY) and is_offered:
                names = dig(yaml.safe_load(text), "customization.systemExtensions.officialExtensions", [])
                if all(str(name).startswith("siderolabs/") for name in names):
                    extensions = tuple(dict.fromkeys(name.removeprefix("siderolabs/") for name in names))
                    url = f"{'https' if registry == PUBLIC_FACTORY else 'http'}://{registry}/"
                    return Image(version, identifier, text, extensions, url if secure_boot else "", url)
        raise PullError(f'failed to pull image "{reference}": failed to resolve reference: {reference}: not found')

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/versions", self._versions),
            web.post("/schematics", self._create),
            web.get("/schematics/{id}", self._show),
            web.get("/v2/{repository}/{id}/manifests/{tag}", self._manifest),
        ]

    async def _versions(self, request: web.Request) -> web.Response:
        if request.query.get("broken") == "true":
            return web.json_response(sorted(self.broken) or None)
        return web.json_response([each for each in LISTED if each not in self.broken])

    async def _create(self, request: web.Request) -> web.Response:
        try:
            identifier = self.register(yaml.safe_load(await request.read()) or {})
        except (ValueError, AttributeError, yaml.YAMLError) as error:
            raise web.HTTPBadRequest(text=str(error)) from error
        return web.json_response({"id": identifier, "schematic": self._schematics[identifier]}, status=201)

    async def _show(self, request: web.Request) -> web.Response:
        if text := self._schematics.get(request.match_info["id"]):
            return web.Response(text=text, content_type="application/yaml")
        raise web.HTTPNotFound(text="schematic not found")

    async def _manifest(self, request: web.Request) -> web.Response:
        try:
            self.pull("{}/{repository}/{id}:{tag}".format(self._authority, **request.match_info))
        except PullError as error:
            raise web.HTTPNotFound(text=str(error)) from error
        index = {"schemaVersion": 2, "mediaType": MANIFEST_TYPE, "manifests": []}
        return web.json_response(index, content_type=MANIFEST_TYPE)
