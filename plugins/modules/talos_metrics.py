# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_metrics
short_description: Write the outcome of a playbook to the metrics file
description:
  - It updates C(talos_metrics_file) for a playbook whose clusters each succeed or fail alone, as in a backup.
  - It loads no cluster and asks no node. It never fails or reports a change, and writes nothing in check mode.
extends_documentation_fragment: [bronze.talos._common, bronze.talos._common.internal]
options:
  playbook:
    description: The value of the label C(playbook).
    type: str
    required: true
  succeeded:
    description: Whether the playbook has succeeded for the host's cluster.
    type: bool
    required: true
  every_cluster:
    description: Write the outcome for every cluster of the play, and not only for the host's.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Note that the backup has failed
  bronze.talos.talos_metrics:
    playbook: backup
    succeeded: false
"""

RETURN = r"""
clusters:
  description: The names of the clusters that the outcome is for.
  type: list
  elements: str
  returned: always
"""

from functools import partial

from ..module_utils._cluster.context import Context, Params, Result
from ..module_utils._cluster.delegates import cluster_of, find_delegates
from ..module_utils._cluster.metrics.file import metrics_file_of, update_metrics
from ..module_utils._cluster.metrics.runs import set_run


def run(params: Params, context: Context) -> Result:
    hosts = find_delegates(context) if params["every_cluster"] else {cluster_of(context, context.host): context.host}
    change = partial(set_run, playbook=params["playbook"], outcome="succeeded" if params["succeeded"] else "failed")
    for cluster, host in hosts.items():
        update_metrics(context, metrics_file_of(context, host), cluster, change)
    return {"clusters": list(filter(None, hosts))}
