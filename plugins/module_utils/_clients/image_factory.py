"""The Image Factory."""

import json

from .._model.errors import Problem, Refusal, TalosError
from .._model.schematic import Schematic
from .web import Web


def register_schematic(web: Web, factory: str, schematic: Schematic) -> None:
    """An ID is only a hash: the factory can build the image once it has been told what is behind it."""
    try:
        answer = web.fetch(
            f"{factory}/schematics",
            method="POST",
            body=schematic.text.encode(),
            headers={"Content-Type": "application/yaml"},
        )
        given_id = json.loads(answer)["id"]
    except (TalosError, ValueError, LookupError) as error:
        remedy = "Name a factory that this machine can reach, or give the image as talos_installer_image."
        raise Refusal(
            Problem("talos_image_factory", f"the schematic could not be registered: {error}", remedy)
        ) from None
    if given_id != schematic.id:
        cause = f"the factory calls this schematic {given_id}, not {schematic.id}"
        raise Refusal(Problem("talos_schematic", cause, "Set talos_schematic to the factory's ID."))
