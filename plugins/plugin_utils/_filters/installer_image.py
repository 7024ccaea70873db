from collections.abc import Sequence
from typing import Any

from pydantic import TypeAdapter

from ...module_utils._config.image_choice import choose_image
from ...module_utils._inventory.settings import parse_variables
from ...module_utils._inventory.variables.cluster import PUBLIC_FACTORY
from ...module_utils._inventory.variables.fields import Url
from ...module_utils._inventory.variables.node import ImageVariables
from ...module_utils._talos.image import BootedImage


def installer_image(
    schematic: Any,
    version: Any,
    extensions: Sequence[str] = (),
    secure_boot: bool = False,
    factory: str = PUBLIC_FACTORY,
) -> str:
    given = {
        "talos_schematic": schematic,
        "talos_version": version,
        "talos_extensions": extensions,
        "talos_secure_boot": secure_boot,
    }
    settings = parse_variables(ImageVariables, given)
    return choose_image(settings, TypeAdapter(Url).validate_python(factory), BootedImage(), required=()).reference
