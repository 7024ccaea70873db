# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
name: cilium_values
short_description: Cilium's Helm values for Talos
description:
  - Merges your values over the preset's defaults and adds the keys that the preset owns, exactly as the playbooks do.
  - Setting an owned key to another value is an error that names it.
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

from typing import Any

from ..module_utils._inventory.settings import parse_variables
from ..module_utils._inventory.variables.cni import CniVariables
from ..module_utils._presets.cilium import values as preset
from ..plugin_utils._filter import filter_module


def cilium_values(
    values: Any,
    kube_proxy: str = "replaced",
    tunnel: str | None = None,
    controlplanes: int = 3,
    service_mesh: bool = False,
    version: str | None = None,
) -> dict[str, Any]:
    given = {
        "talos_cilium_values": values,
        "talos_kube_proxy": kube_proxy,
        "talos_cilium_tunnel": tunnel,
        "talos_cilium_version": version,
    }
    settings = parse_variables(CniVariables, given)
    return preset.cilium_values(
        settings.cilium_values,
        kube_proxy=settings.kube_proxy_mode,
        tunnel=settings.cilium_tunnel,
        controlplanes=int(controlplanes),
        service_mesh=service_mesh,
        version=settings.cilium_version,
    )


FilterModule = filter_module(cilium_values=cilium_values)
