# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_import_talhelper
short_description: Convert a talhelper project into an inventory and a cluster folder
description:
  - Reads a C(talconfig.yaml), the files that it names, and the C(talenv) and C(talsecret) files beside it. Writes
    C(inventory.yml) to the working directory, with patches that render to the configs that talhelper generates.
  - It renders those files before it writes them, and names each field that it cannot carry over.
  - It uses no network, overwrites no file, and writes all files or none. It needs no inventory.
extends_documentation_fragment: bronze.talos._common
options:
  file:
    description: The C(talconfig.yaml). Replaces C(talos_import_file).
    type: path
"""

EXAMPLES = r"""
- name: Convert a project that takes a password from the environment
  bronze.talos.talos_import_talhelper:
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
  description: What could not be carried over, and what the collection would refuse to render.
  type: list
  elements: str
  returned: success
"""

from ..module_utils._cluster.context import Context, Params, Result, Scope
from ..module_utils._jobs.migration.output import open_sources, write_draft
from ..module_utils._jobs.migration.request import read_request
from ..module_utils._jobs.migration.talhelper.conversion import draft_from_talhelper

SCOPE: Scope = "cluster"
ARGUMENT_SPEC = {"file": {"type": "path"}}
OPTION_VARIABLES = {"file": "talos_import_file"}


def run(params: Params, context: Context) -> Result:
    request, sources = read_request(context), open_sources(context)
    return write_draft(context, request, draft_from_talhelper(context, request, sources), sources)
