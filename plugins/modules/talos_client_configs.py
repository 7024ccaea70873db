# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_client_configs
short_description: Write the admin's talosconfig and kubeconfig
description:
  - Writes C(out/talosconfig) and C(out/kubeconfig) from the secrets bundle, without asking a node.
  - Their certificates last a year, and are renewed when less than 90 days are left.
  - C(~/.talos) and C(~/.kube) are never read or written.
extends_documentation_fragment: bronze.talos._common
options: {}
"""

EXAMPLES = r"""
- name: Write the client configs
  bronze.talos.talos_client_configs:
  run_once: true
  register: configs

- name: Use one
  kubernetes.core.k8s_info:
    kubeconfig: "{{ configs.kubeconfig }}"
    kind: Node
  delegate_to: localhost
  run_once: true
"""

RETURN = r"""
talosconfig:
  description: The path of the talosconfig.
  type: str
  returned: success
kubeconfig:
  description: The path of the kubeconfig.
  type: str
  returned: success
"""

from ..module_utils._cluster.client_files import ensure_admin_files
from ..module_utils._cluster.context import Context, Params, Result


def run(params: Params, context: Context) -> Result:
    files = ensure_admin_files(context.session)
    return {"changed": any(files.values()), **{path.name: str(path) for path in files}}
