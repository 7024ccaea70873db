# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
name: cni_patches
short_description: The Talos patches of a CNI preset
description:
  - Gives the patches that turn Talos's own CNI and kube-proxy off, as the preset needs, in the form of your contract.
  - Cilium's inline manifest is not among them. M(bronze.talos.cilium_bootstrap) renders that.
author: The bronze.talos maintainers (!UNKNOWN)
options:
  _input:
    description: The preset.
    type: str
    choices: [cilium, flannel, unmanaged]
    required: true
  contract:
    description: The config contract, such as V(v1.12).
    type: str
    required: true
  role:
    description: The node's role.
    type: str
    choices: [controlplane, worker]
    default: controlplane
  kube_proxy:
    description: Whether the CNI replaces kube-proxy. By default V(replaced) with Cilium and V(enabled) otherwise.
    type: str
    choices: [replaced, enabled]
"""

EXAMPLES = r"""
- name: Write the patches for talosctl gen config
  ansible.builtin.copy:
    content: "{{ 'cilium' | bronze.talos.cni_patches('v1.12') | map('to_nice_yaml') | join('---\n') }}"
    dest: cni.yaml
    mode: "0644"
"""

RETURN = r"""
_value:
  description: Strategic merge patches, one document each.
  type: list
  elements: dict
"""

from ..plugin_utils._filter import filter_module

FilterModule = filter_module("cni_patches")
