# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
name: schematic_id
short_description: The ID of an Image Factory schematic
description:
  - Computes the ID offline. The order of the extensions is part of it.
  - The factory can build an image only for a schematic that it has been sent, which the playbooks do before an install
    or upgrade.
author: The bronze.talos maintainers (!UNKNOWN)
options:
  _input:
    description: The schematic. An empty mapping is the stock one.
    type: dict
    required: true
  extensions:
    description: Official extensions to add after those that it has.
    type: list
    elements: str
    default: []
"""

EXAMPLES = r"""
- name: Show the ID of an image for Longhorn nodes
  ansible.builtin.debug:
    msg: "{{ {} | bronze.talos.schematic_id(extensions=['iscsi-tools', 'util-linux-tools']) }}"
"""

RETURN = r"""
_value:
  description: The ID, as 64 hex digits.
  type: str
"""

from ..plugin_utils._filter import filter_module

FilterModule = filter_module("schematic_id")
