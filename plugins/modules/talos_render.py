# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_render
short_description: Write machine configs and user data without asking any node
description:
  - Writes C(out/configs/<host>.yaml) and C(out/userdata/<host>) for the hosts of the play, and says what it had to
    assume. The files hold the cluster's keys, and get mode 0600.
  - A user-data template that fails for one host fails the task, but only after all other hosts have their files.
  - Run it once for the play.
extends_documentation_fragment: bronze.talos._common
options:
  stage:
    description: Whether control planes get the inline CNI (V(bootstrap)) or not. Replaces C(talos_render_stage).
    type: str
    choices: [bootstrap, joined]
"""

EXAMPLES = r"""
- name: Write configs for machines that join by PXE
  bronze.talos.talos_render:
    stage: joined
  run_once: true
"""

RETURN = r"""
files:
  description: The paths of all files.
  type: list
  elements: str
  returned: success
assumptions:
  description: For each cluster, what a run with access to the nodes would have read from them.
  type: dict
  returned: success
shortfalls:
  description: For each host without user data, the cause.
  type: dict
  returned: success, and when a template failed
errors:
  description: The message for each cluster that failed, by its name. The others still have their results.
  type: dict
  returned: when the inventory could be read
"""

from pathlib import Path

from ..module_utils._cluster.context import Context, Params, Result, Scope
from ..module_utils._cluster.each_cluster import each_cluster
from ..module_utils._cluster.session import Session
from ..module_utils._jobs.site.offline_render import Renders, render_offline, write_renders

SCOPE: Scope = "play"
OPTION_VARIABLES = {"stage": "talos_render_stage"}


def run(params: Params, context: Context) -> Result:
    context.is_offline = True
    context.warn_of_unknown_variables()
    files: dict[Path, bool] = {}

    def render(session: Session) -> Renders:
        renders = render_offline(session, context.targets(session))
        files.update(write_renders(session, renders))
        session.say("\n- ".join([f"rendered to {session.cluster.folder.out}, assuming that:", *renders.assumptions]))
        return renders

    outcomes = each_cluster(context, context.load, lambda cluster: render(context.start(cluster)))
    shortfalls = {host: cause for each in outcomes.results.values() for host, cause in each.shortfalls.items()}
    result = {
        "changed": any(files.values()),
        "files": list(map(str, files)),
        "assumptions": {name: each.assumptions for name, each in outcomes.results.items()},
        "shortfalls": shortfalls,
    }
    if shortfalls:
        lines = (f"{host}: {cause}" for host, cause in shortfalls.items())
        result |= {"failed": True, "msg": "\n- ".join(["All other hosts have their user data, but not:", *lines])}
    return outcomes.finish(result)
