# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
name: installer_image
short_description: The Image Factory's installer image for a schematic
description:
  - Gives the reference that the playbooks would install or upgrade to, without asking the factory.
author: The bronze.talos maintainers (!UNKNOWN)
positional: version
options:
  _input:
    description: The schematic, as a mapping or an ID. An empty mapping is the stock one.
    type: raw
    required: true
  version:
    description: The Talos version.
    type: str
    required: true
  extensions:
    description: Official extensions to add to a schematic that is given as a mapping.
    type: list
    elements: str
    default: []
  secure_boot:
    description: Whether to give the Secure Boot installer.
    type: bool
    default: false
  factory:
    description: The Image Factory.
    type: str
    default: https://factory.talos.dev
"""

EXAMPLES = r"""
- name: Show the image to mirror
  ansible.builtin.debug:
    msg: "{{ {} | bronze.talos.installer_image(talos_version, extensions=['intel-ucode']) }}"
"""

RETURN = r"""
_value:
  description: The image reference.
  type: str
"""

from collections.abc import Sequence
from typing import Any

from pydantic import TypeAdapter

from ..module_utils._config.image_choice import choose_image
from ..module_utils._inventory.settings import parse_variables
from ..module_utils._inventory.variables.cluster import PUBLIC_FACTORY
from ..module_utils._inventory.variables.fields import Url
from ..module_utils._inventory.variables.node import ImageVariables
from ..module_utils._talos.image import BootedImage
from ..plugin_utils._filter import filter_module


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


FilterModule = filter_module(installer_image=installer_image)
