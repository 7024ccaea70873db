# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_run
short_description: Begin or end a playbook that changes clusters
description:
  - It finds the start and finish hooks, and says how the playbook has ended.
  - It loads no cluster and asks no node, so it also works with an invalid inventory.
  - Run it once for the play.
extends_documentation_fragment: [bronze.talos._common, bronze.talos._common.internal]
options:
  phase:
    description:
      - V(start) notes the time, and forgets what an earlier playbook of the same process has left. It refuses a hook
        file that is missing or that Ansible cannot parse, and returns all its values then too.
      - V(finish) prints the work that is left, and updates C(talos_metrics_file). It never fails.
    type: str
    choices: [start, finish]
    required: true
  playbook:
    description: The playbook's name, such as V(upgrade).
    type: str
    required: true
  failure:
    description:
      - Empty, or the failed C(task), its C(msg) and its C(hosts), and the C(problems) of a refusal.
      - Pass C(msg) on unchanged. RV(result) has it only if it is known to hold no secret.
    type: raw
  completed:
    description: A host of each cluster whose work ran to its end. By default all clusters, unless there is a failure.
    type: list
    elements: str
  current:
    description:
      - A host of the cluster that failed.
      - By default, the clusters whose check has failed, or else all that are not completed.
    type: str
"""

EXAMPLES = r"""
- name: Begin
  bronze.talos.talos_run:
    phase: start
    playbook: upgrade
  run_once: true
  register: began
"""

RETURN = r"""
delegates:
  description: One host of the play for each selected cluster, or else the task's host.
  type: list
  elements: str
  returned: always
hooks:
  description: The absolute path of this phase's hook, by delegate. A file that several clusters name is there once.
  type: dict
  returned: always
run:
  description: What the start hook sees as C(talos_run).
  type: dict
  returned: at the start
result:
  description: What the finish hook sees as C(talos_result).
  type: dict
  returned: at the finish
"""

from ..module_utils._base.errors import Problem, Refusal
from ..module_utils._cluster.context import Context, Params, Result
from ..module_utils._jobs.run.finish import read_result
from ..module_utils._jobs.run.metrics import write_finish_metrics, write_start_metrics
from ..module_utils._jobs.run.start import Start, forget_earlier_playbook, once_each


def run(params: Params, context: Context) -> Result:
    return _start(params, context) if params["phase"] == "start" else _finish(params, context)


def _start(params: Params, context: Context) -> Result:
    forget_earlier_playbook(context.controller.scratch)
    problems: list[Problem] = []
    start = Start.read(context, params["playbook"], problems)
    start.save(context)
    write_start_metrics(context, start)
    result = {
        "delegates": [cluster.delegate for cluster in start.clusters],
        "hooks": once_each({cluster.delegate: cluster.start_tasks for cluster in start.clusters}),
        "run": start.as_result(),
    }
    if problems:
        refusal = Refusal(*problems)
        refusal.result = result
        raise refusal
    return result


def _finish(params: Params, context: Context) -> Result:
    start = Start.load(context, params["playbook"])
    result = read_result(context, start, params["failure"] or {}, params["completed"], params["current"])
    write_finish_metrics(context, result)
    if text := result.left_over_text(context.controller.host_names()):
        context.controller.say(text)
    return {
        "delegates": [cluster.delegate for cluster in start.clusters],
        "hooks": once_each({cluster.delegate: cluster.finish_tasks for cluster in start.clusters}),
        "result": result.as_result(),
    }
