# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_secrets
short_description: Create a cluster's secrets bundle
description:
  - Writes C(secrets.yaml) to the cluster folder with mode 0600, unless it exists or C(talos_secrets) is set. It never
    overwrites a bundle, and returns none of it.
  - With C(talos_encrypt_secrets) the file is encrypted before it reaches the disk. With SOPS, its name is
    C(secrets.sops.yaml).
extends_documentation_fragment: bronze.talos._common
options:
  offline:
    description:
      - Do not ask the nodes. Otherwise a bundle is created only when every node of the cluster is in maintenance mode.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Create the bundle before the machines exist
  bronze.talos.talos_secrets:
    offline: true
  run_once: true
"""

RETURN = r"""
source:
  description: The bundle's file, or V(talos_secrets).
  type: str
  returned: success
"""

from ..module_utils._cluster.context import Context, Params, Result, Scope
from ..module_utils._jobs.site.bundle_file import ensure_bundle

SCOPE: Scope = "cluster"


def run(params: Params, context: Context) -> Result:
    context = context.with_credentials("throwaway")
    session = context.session
    created = ensure_bundle(session, ask_nodes=not params["offline"])
    return {"changed": created, "source": str(session.cluster.folder.secrets) if created else session.bundle.source}
