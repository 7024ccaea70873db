# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_discover
short_description: Read the machines that wait in maintenance mode, and draft an inventory
description:
  - Asks port 50000 at the named addresses and nowhere else, and prints each machine's identity, disks and links.
  - Writes an inventory that lacks only the roles, and creates the empty cluster folder that goes with it. It takes
    over C(talos_cluster_name), C(talos_cluster_dir), C(talos_endpoint), C(talos_kubernetes_version) and
    C(talos_image_factory) if they are set.
  - It writes to no machine, overwrites no file, and needs no inventory.
extends_documentation_fragment: bronze.talos._common
options:
  addresses:
    description: IP addresses and subnets, 4,096 addresses at most. Replaces C(talos_addresses).
    type: list
    elements: str
  path:
    description: Where to write the draft. Replaces C(talos_draft_file).
    type: path
"""

EXAMPLES = r"""
- name: Find the new machines
  bronze.talos.talos_discover:
    addresses: [192.0.2.0/24]
"""

RETURN = r"""
machines:
  description:
    - Each has C(address), C(talos), C(uuid), C(serial), C(product), C(fingerprint), C(disks) and C(links).
    - C(installed_on) is the disk that has Talos already, or null.
  type: list
  elements: dict
  returned: success
others:
  description: For each other address at which something listens, why it was not read.
  type: dict
  returned: success
draft:
  description: The inventory's text, also if its file was not written. Empty without a machine.
  type: str
  returned: success
path:
  description: Its file.
  type: str
  returned: success
"""

from ..module_utils._cluster.context import Context, Params, Result
from ..module_utils._jobs.discovery.discover import discover

OPTION_VARIABLES = {"addresses": "talos_addresses", "path": "talos_draft_file"}


def run(params: Params, context: Context) -> Result:
    return discover(context)
