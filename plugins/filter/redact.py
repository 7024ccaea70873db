# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
name: redact
short_description: Hide the secrets in a Talos config or patch
description:
  - Replaces keys, tokens, passwords, file contents and the data of inline Secrets with C(<redacted>), by where they
    stand and wherever else their value appears.
  - Text is read as YAML documents and comes back as text, without its comments. A plain sentence loses only what
    looks like a secret by itself, such as the password in a URL.
author: The bronze.talos maintainers (!UNKNOWN)
options:
  _input:
    description: A config, patch or secrets bundle, as text, a mapping or a list.
    type: raw
    required: true
"""

EXAMPLES = r"""
- name: Show a rendered config
  ansible.builtin.debug:
    msg: "{{ lookup('file', 'clusters/prod/out/configs/cp1.yaml') | bronze.talos.redact }}"
"""

RETURN = r"""
_value:
  description: The input without its secrets.
  type: raw
"""

from ..plugin_utils._filter import filter_module

FilterModule = filter_module("redact")
