# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_init
short_description: Write a project that runs as C(ansible-playbook site.yml)
description:
  - Writes C(site.yml), C(ansible.cfg), C(requirements.yml), C(.gitignore), a commented C(inventory.yml), the cluster
    folder and a molecule scenario to the working directory.
  - It overwrites nothing. It leaves out a file that the folder has under another usual name.
  - Ansible reads only one config file. So C(ansible.cfg) takes the collections' path and the Vault settings from the
    one that it hides, such as C(~/.ansible.cfg), and nothing else.
  - It takes over C(talos_cluster_dir) if that is set. It needs no inventory and no network.
extends_documentation_fragment: bronze.talos._common
options:
  cluster_name:
    description: The name of the cluster. Replaces C(talos_cluster_name), and one of the two is required.
    type: str
"""

EXAMPLES = r"""
- name: Start a project
  bronze.talos.talos_init:
    cluster_name: prod
"""

RETURN = r"""
files:
  description: The paths of the files that were written, or in check mode would be.
  type: list
  elements: str
  returned: success
cluster_dir:
  description: The path of the cluster folder.
  type: str
  returned: success
"""

from ..module_utils._cluster.context import Context, Params, Result
from ..module_utils._jobs.init.init import init

OPTION_VARIABLES = {"cluster_name": "talos_cluster_name"}


def run(params: Params, context: Context) -> Result:
    return init(context)
