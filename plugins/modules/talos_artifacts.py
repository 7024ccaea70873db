# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_artifacts
short_description: List the images, charts, clients and boot media that a cluster needs
description:
  - Renders the machine configs and the charts for the inventory's versions, and writes C(out/artifacts.json) and
    C(out/images.txt) in each cluster folder. It needs no node and no secrets bundle.
  - It downloads the charts and the extra manifests, and registers the schematics with the Image Factory, which check
    mode does not. Whatever it cannot find out is a warning.
  - Run it once for the play.
extends_documentation_fragment: bronze.talos._common
"""

EXAMPLES = r"""
- name: List what must be mirrored
  bronze.talos.talos_artifacts:
  run_once: true
  register: artifacts

- name: Fail if a list is incomplete
  ansible.builtin.assert:
    that: artifacts.clusters[talos_cluster_name].unknown == []
  run_once: true
"""

RETURN = r"""
files:
  description: The two files of each cluster.
  type: list
  elements: path
  returned: success
clusters:
  description:
    - For each cluster by name, its C(images), C(charts), C(manifests), C(boot_media) and C(clients).
    - C(unknown) names what the list lacks, and C(assumptions) what it takes for granted.
  type: dict
  returned: success
errors:
  description: The message for each cluster that failed, by its name. The others still have their results.
  type: dict
  returned: when the inventory could be read
"""

from ..module_utils._cluster.context import Context, Params, Result, Scope
from ..module_utils._jobs.site.artifacts.artifacts import list_artifacts

SCOPE: Scope = "play"


def run(params: Params, context: Context) -> Result:
    return list_artifacts(context)
