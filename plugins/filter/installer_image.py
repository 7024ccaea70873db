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

from ..plugin_utils._filter import filter_module

FilterModule = filter_module("installer_image")
