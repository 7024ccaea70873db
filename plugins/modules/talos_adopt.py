# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_adopt
short_description: Write the inventory and cluster folder of a cluster that already runs
description:
  - Recovers the secrets bundle from one control plane, finds the other nodes, and writes C(inventory.yml) to the
    working directory, with patches that render to the configs that the nodes run.
  - It plans with those files before it writes them, and lists whatever still differs.
  - It changes nothing in the cluster, overwrites no file, and writes all files or none. It needs no inventory.
extends_documentation_fragment: bronze.talos._common
options:
  talosconfig:
    description: A talosconfig whose current context has the role C(os:admin). Replaces C(talos_adopt_talosconfig).
    type: path
  endpoint:
    description: The address of one control plane. Replaces C(talos_adopt_endpoint).
    type: str
"""

EXAMPLES = r"""
- name: Adopt a cluster, and insist that nothing is left out
  bronze.talos.talos_adopt:
    talosconfig: ~/.talos/config
    endpoint: 192.0.2.11
  register: adoption
  failed_when: adoption is failed or adoption.leftovers | length > 0
"""

RETURN = r"""
inventory:
  description: The path of the inventory.
  type: str
  returned: success
cluster_dir:
  description: The path of the cluster folder.
  type: str
  returned: success
files:
  description: The paths of all files.
  type: list
  elements: str
  returned: success
private_files:
  description: Those that hold credentials, and have mode 0600.
  type: list
  elements: str
  returned: success
leftovers:
  description: What could not be reproduced, or stands in the way of a later upgrade.
  type: list
  elements: str
  returned: success
"""

from ..module_utils._cluster.context import Context, Params, Result, Scope
from ..module_utils._jobs.migration.adoption import draft_from_cluster
from ..module_utils._jobs.migration.output import open_sources, write_draft
from ..module_utils._jobs.migration.request import read_request

SCOPE: Scope = "cluster"
ARGUMENT_SPEC = {"talosconfig": {"type": "path"}, "endpoint": {"type": "str"}}
OPTION_VARIABLES = {"talosconfig": "talos_adopt_talosconfig", "endpoint": "talos_adopt_endpoint"}


def run(params: Params, context: Context) -> Result:
    request = read_request(context)
    return write_draft(context, request, draft_from_cluster(context, request), open_sources(context))
