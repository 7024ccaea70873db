# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
name: userdata
short_description: Boot-time user data from a machine config
description:
  - Renders a plain, sandboxed Jinja2 template as the render playbook does. It has no lookups, and sees only
    C(machine_config), C(cluster_id), C(host) and C(requirements).
  - An undefined or null value is an error.
author: The bronze.talos maintainers (!UNKNOWN)
positional: template
options:
  _input:
    description: The machine config, as text.
    type: str
    required: true
  template:
    description: The template's text. Without it, the result is the machine config.
    type: str
  cluster_id:
    description: The cluster's ID.
    type: str
    default: ""
  host:
    description: The host's name.
    type: str
    default: ""
  requirements:
    description: Objects with C(key), C(operator) and C(values).
    type: list
    elements: dict
    default: []
"""

EXAMPLES = r"""
- name: Wrap a config for a provisioning service
  ansible.builtin.set_fact:
    boot_data: "{{ config | bronze.talos.userdata(lookup('file', 'userdata.j2'), host=inventory_hostname) }}"
  no_log: true
"""

RETURN = r"""
_value:
  description: The user data, which holds the config's secrets.
  type: str
"""

from ..plugin_utils._filter import filter_module

FilterModule = filter_module("userdata")
