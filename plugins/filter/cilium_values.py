# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
name: cilium_values
short_description: Cilium's Helm values for Talos
description:
  - Merges your values over the preset's defaults, as the playbooks do for a new IPv4 cluster. For other clusters,
    put C(ipv4.enabled), C(ipv6.enabled) and C(upgradeCompatibility) in your values.
  - A value with which Cilium cannot work on Talos, or which contradicts an option, is an error that names it.
author: The bronze.talos maintainers (!UNKNOWN)
options:
  _input:
    description: Your own Helm values.
    type: dict
    required: true
  kube_proxy:
    description: Whether Cilium replaces kube-proxy.
    type: str
    choices: [replaced, enabled]
    default: replaced
  tunnel:
    description: The tunnel protocol. By default the chart's.
    type: str
    choices: [vxlan, geneve]
  controlplanes:
    description: The number of control planes. With one, the operator gets one replica.
    type: int
    default: 3
  service_mesh:
    description: Whether the cluster runs Linkerd, whose sidecars must see connections to Services.
    type: bool
    default: false
  version:
    description: The chart's version. Up to 1.18, Argo CD must be told to make Hubble's certificates during the sync.
    type: str
"""

EXAMPLES = r"""
- name: Write the values for a chart that Flux installs
  ansible.builtin.copy:
    content: "{{ talos_cilium_values | bronze.talos.cilium_values(tunnel='geneve') | to_nice_yaml }}"
    dest: cilium-values.yaml
    mode: "0644"
"""

RETURN = r"""
_value:
  description: All values.
  type: dict
"""

from ..plugin_utils._filter import filter_module

FilterModule = filter_module("cilium_values", file="cilium_values")
