# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_discover
short_description: Read the machines that wait in maintenance mode, and draft an inventory
description:
  - Asks port 50000 at the named addresses and nowhere else, and prints each machine's identity, disks and links.
  - Writes an inventory that lacks only the roles. It ties each host to its machine, and has all that a static address
    needs. It takes over C(talos_cluster_name), C(talos_cluster_dir), C(talos_endpoint), C(talos_kubernetes_version),
    C(talos_proxy), C(talos_image_factory), C(talos_talosctl_repo) and C(talos_helm_repo) if they are set.
  - The draft goes to C(inventory.yml) if that is missing or unedited. Unless it replaced that file, it also goes to
    C(discovered.yml). No other file is overwritten.
  - It adds the cluster folder, C(site.yml), C(ansible.cfg), C(requirements.yml) and C(.gitignore) if they are missing.
  - It writes to no machine, and needs no inventory.
extends_documentation_fragment: bronze.talos._common
options:
  addresses:
    description: IP addresses and subnets, 4,096 addresses at most. Replaces C(talos_addresses).
    type: list
    elements: str
  path:
    description: The only file to write the draft to. Replaces C(talos_draft_file).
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
    - C(network) has the variables for a static address, such as C(prefix_length), C(gateway) and C(nameservers).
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
  description: Its file. If it is in two, this is C(discovered.yml).
  type: str
  returned: success
files:
  description: The paths of the files that were written, or in check mode would be.
  type: list
  elements: str
  returned: success
"""

from ..module_utils._cluster.context import Context, Params, Result
from ..module_utils._jobs.discovery.discover import discover

OPTION_VARIABLES = {"addresses": "talos_addresses", "path": "talos_draft_file"}


def run(params: Params, context: Context) -> Result:
    return discover(context)
