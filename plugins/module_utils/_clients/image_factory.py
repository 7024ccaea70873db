"""The Image Factory."""

import json
from urllib.parse import urlsplit

import yaml

from .._base import yaml_text
from .._base.errors import Problem, Refusal, TalosError
from .._base.versions import Version
from .._talos.schematic import Schematic
from .web import HttpError, Web

MANIFEST_TYPES = "application/vnd.oci.image.index.v1+json, application/vnd.docker.distribution.manifest.list.v2+json"
# A list of releases is optional, and a rollback must not wait long for it.
LIST_TIMEOUT = 10


def register_schematic(web: Web, factory: str, schematic: Schematic) -> None:
    """An ID is only a hash: the factory can build the image once it has been told what is behind it."""
    try:
        headers = {"Content-Type": "application/yaml"}
        answer = web.fetch(f"{factory}/schematics", method="POST", body=schematic.text.encode(), headers=headers)
        given_id = json.loads(answer)["id"]
    except (TalosError, ValueError, LookupError) as error:
        remedy = "Name a factory that this machine can reach, or give the image as talos_installer_image."
        cause = f"the schematic could not be registered: {error}"
        raise Refusal(Problem("talos_image_factory", cause, remedy)) from None
    if given_id != schematic.id:
        cause = f"the factory calls this schematic {given_id}, not {schematic.id}"
        raise Refusal(Problem("talos_schematic", cause, "Set talos_schematic to the factory's ID."))


def read_schematic(web: Web, factory: str, schematic_id: str) -> Schematic | None:
    """Return the schematic with this ID, or None if the factory does not give it."""
    try:
        return Schematic.model_validate(yaml_text.load(web.fetch(f"{factory}/schematics/{schematic_id}").decode()))
    except (TalosError, ValueError, yaml.YAMLError):
        return None


def is_served_by(factory: str, reference: str) -> bool:
    return reference.partition("/")[0] == urlsplit(factory).netloc


def has_image(web: Web, factory: str, reference: str) -> bool | None:
    """Return None if the image is not this factory's, or the factory gives no clear answer."""
    name = reference.partition("/")[2]
    repository, _, tag = name.rpartition(":")
    if not is_served_by(factory, reference) or "@" in name:
        return None
    try:
        web.fetch(f"{factory}/v2/{repository}/manifests/{tag}", headers={"Accept": MANIFEST_TYPES})
    except TalosError as error:
        return False if isinstance(error, HttpError) and error.status in (400, 404) else None
    return True


def read_releases(web: Web, factory: str, *, withdrawn: bool = False) -> set[Version] | None:
    """Return the Talos releases that the factory offers, or those that it calls broken. None if it does not tell."""
    offered = _read_versions(web, f"{factory}/versions")
    if offered is None or not withdrawn:
        return offered
    broken = _read_versions(web, f"{factory}/versions?broken=true")
    # An older factory ignores the parameter, and lists all that it offers. A newer one offers no broken release.
    return None if broken is None else broken - offered


def _read_versions(web: Web, url: str) -> set[Version] | None:
    try:
        # Go writes an empty list as null.
        return {Version.parse(str(each)) for each in json.loads(web.fetch(url, timeout=LIST_TIMEOUT)) or ()}
    except (TalosError, ValueError, TypeError):
        return None
