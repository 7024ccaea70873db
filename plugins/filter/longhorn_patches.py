# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
name: longhorn_patches
short_description: The Talos patches that prepare a node for Longhorn
description:
  - Gives the patches of the preset V(longhorn-v1), exactly as the playbooks apply them.
  - The node's image also needs the extensions C(siderolabs/iscsi-tools) and C(siderolabs/util-linux-tools), which no
    patch can add.
author: The bronze.talos maintainers (!UNKNOWN)
positional: contract
options:
  _input:
    description: A CEL expression that picks the data disk.
    type: str
    required: true
  contract:
    description: The cluster's config contract, such as V(v1.12).
    type: str
    required: true
  register:
    description: With V(config), the patches also hold the Node's label and annotations.
    type: str
    choices: [api, config]
    default: api
  tags:
    description: Longhorn tags of the disk, for the annotation.
    type: list
    elements: str
    default: []
  node_tags:
    description: Longhorn tags of the node, for the annotation.
    type: list
    elements: str
    default: []
  reserved:
    description: Space that Longhorn leaves alone, in bytes or as in V(50GiB), for the annotation.
    type: raw
  version:
    description: The Talos version that the node runs. It matters before 1.12, which reads no size in per cent.
    type: str
"""

EXAMPLES = r"""
- name: Write the patches for a cluster that another tool configures
  ansible.builtin.copy:
    content: "{{ patches | map('to_nice_yaml') | join('---\n') }}"
    dest: longhorn.yaml
    mode: "0644"
  vars:
    patches: "{{ '!system_disk' | bronze.talos.longhorn_patches('v1.12', register='config', tags=['ssd']) }}"
"""

RETURN = r"""
_value:
  description: The patches, one document each.
  type: list
  elements: dict
"""

from ..plugin_utils._filter import filter_module

FilterModule = filter_module("longhorn_patches", file="longhorn_patches")
