# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_validate
short_description: Check an inventory and its patches with no key and no node
description:
  - Renders every config with a throw-away secrets bundle, has talosctl validate it, and says what it could not check.
    Encrypted patches are left out.
  - With O(compare) it shows how the configs differ from another checkout's, and what that does to a node. It
    fails for a change or a version step that a cluster which runs the other checkout would refuse.
  - Writes the same as Markdown to C(out/validate.md). Run it once for the play.
extends_documentation_fragment: bronze.talos._common
options:
  compare:
    description: A checkout of another revision of the working directory. Replaces C(talos_compare).
    type: path
"""

EXAMPLES = r"""
- name: Review a pull request
  bronze.talos.talos_validate:
    compare: ../base
  run_once: true
"""

RETURN = r"""
clusters:
  description:
    - For each cluster by name, what is C(unchecked).
    - After a comparison also whether it C(differs), C(notes) on the whole cluster, and the C(groups) of nodes.
  type: dict
  returned: success
markdown:
  description: The report on all clusters.
  type: str
  returned: success
errors:
  description: The message for each cluster that failed, by its name. The others still have their results.
  type: dict
  returned: when the inventory could be read
"""

from ..module_utils._cluster.context import Context, Params, Result, Scope
from ..module_utils._jobs.site.review.validation import validate

SCOPE: Scope = "play"
OPTION_VARIABLES = {"compare": "talos_compare"}


def run(params: Params, context: Context) -> Result:
    return validate(context)
