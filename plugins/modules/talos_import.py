# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_import
short_description: Write an inventory and a cluster folder from a running cluster, talhelper or topf
description:
  - Writes C(inventory.yml) to the working directory, with the secrets bundle and with patches that render to the same
    configs as the source has. It renders these files before it writes them, and lists what it could not carry over.
  - It changes nothing in a cluster, and writes all these files or none. It needs no inventory. The only file that it
    replaces is an C(inventory.yml) of M(bronze.talos.talos_init) or M(bronze.talos.talos_discover) that was not edited.
  - It adds C(site.yml), C(ansible.cfg), C(requirements.yml) and C(.gitignore) where they are missing.
extends_documentation_fragment: bronze.talos._common
options:
  source:
    description:
      - V(cluster) recovers the secrets bundle from one control plane, finds the other nodes, and reads their configs.
      - V(talhelper) reads a C(talconfig.yaml), the files that it names, and the C(talenv) and C(talsecret) files beside
        it. It uses no network.
      - V(topf) reads a C(topf.yaml), its patch folders and its secrets, and turns Go templates into Jinja. It uses no
        network.
    type: str
    choices: [cluster, talhelper, topf]
    required: true
  talosconfig:
    description:
      - For V(cluster), a talosconfig whose current context has the role C(os:admin).
      - Replaces C(talos_adopt_talosconfig).
    type: path
  endpoint:
    description: For V(cluster), the address of one control plane. Replaces C(talos_adopt_endpoint).
    type: str
  file:
    description: The C(talconfig.yaml) or C(topf.yaml). Replaces C(talos_import_file).
    type: path
"""

EXAMPLES = r"""
- name: Adopt a cluster, and insist that nothing is left out
  bronze.talos.talos_import:
    source: cluster
    talosconfig: ~/.talos/config
    endpoint: 192.0.2.11
  register: adoption
  failed_when: adoption is failed or adoption.leftovers | length > 0

- name: Convert a project that takes a password from the environment
  bronze.talos.talos_import:
    source: talhelper
    file: talos/talconfig.yaml
  environment:
    REGISTRY_PASSWORD: "{{ registry_password }}"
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
  description: What could not be carried over, or would stop a later render or upgrade.
  type: list
  elements: str
  returned: success
"""

from ..module_utils._cluster.context import Context, Params, Result, Scope
from ..module_utils._jobs.migration.adoption import draft_from_cluster
from ..module_utils._jobs.migration.output import open_sources, write_draft
from ..module_utils._jobs.migration.request import read_request
from ..module_utils._jobs.migration.talhelper.conversion import draft_from_talhelper
from ..module_utils._jobs.migration.topf.conversion import draft_from_topf

SCOPE: Scope = "cluster"
OPTION_VARIABLES = {
    "talosconfig": "talos_adopt_talosconfig",
    "endpoint": "talos_adopt_endpoint",
    "file": "talos_import_file",
}


def run(params: Params, context: Context) -> Result:
    request, sources = read_request(context), open_sources(context)
    if params["source"] == "cluster":
        draft = draft_from_cluster(context, request)
    elif params["source"] == "talhelper":
        draft = draft_from_talhelper(context, request, sources)
    else:
        draft = draft_from_topf(context, request, sources)
    return write_draft(context, request, draft, sources)
