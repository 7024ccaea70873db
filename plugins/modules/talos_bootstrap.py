# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_bootstrap
short_description: Start a cluster's etcd exactly once, and record its nodes
description:
  - Bootstraps C(talos_bootstrap_host), and only when every control plane answers and has no etcd data. A control
    plane that cannot be asked is never taken for empty.
  - Refuses when the cluster seems to have existed before, unless C(talos_confirm) names it.
  - Then waits for the Kubernetes API, creates the cluster record if there is none, and enters the play's nodes in it.
  - Run it on one host of each cluster.
extends_documentation_fragment: [bronze.talos._common, bronze.talos._common.nodes]
"""

EXAMPLES = r"""
- name: Bootstrap the cluster
  bronze.talos.talos_bootstrap:
  run_once: true
"""

RETURN = r"""
bootstrapped:
  description: Whether this task started etcd.
  type: bool
  returned: success
running:
  description:
    - Whether the Kubernetes API answers now.
    - It does not in check mode on a new cluster, nor when the run leaves out a control plane that is needed.
  type: bool
  returned: success
"""

from ..module_utils._base.commands import again
from ..module_utils._base.errors import Problem
from ..module_utils._base.waiting import blocker_of
from ..module_utils._cluster.configure.first_build import forget_first_build
from ..module_utils._cluster.context import Context, Params, Result, Scope
from ..module_utils._cluster.enrolment import api_blocker, enrol, ensure_record
from ..module_utils._cluster.etcd.bootstrap import Outcome, bootstrap

SCOPE: Scope = "cluster"


def run(params: Params, context: Context) -> Result:
    session = context.session
    nodes = context.targets(session, params["nodes"])
    is_up = not blocker_of(lambda: api_blocker(session.kubernetes))
    outcome = Outcome() if is_up else bootstrap(session, nodes)
    if session.check_mode and not is_up:
        return {"changed": outcome != Outcome(), "bootstrapped": outcome.started_now, "running": False}
    if outcome.deferred:
        session.warn(Problem(f"cluster {session.cluster.name}", f"the bootstrap is deferred: {outcome.deferred}"))
        return {"bootstrapped": False, "running": False}
    session.wait(
        "the Kubernetes API",
        lambda: api_blocker(session.kubernetes),
        left=f"etcd is bootstrapped. Run {again('site')}.",
    )
    if not session.check_mode:
        forget_first_build(session)
    changes = [outcome.started_now, ensure_record(session), enrol(session, nodes)]
    return {"changed": any(changes), "bootstrapped": outcome.started_now, "running": True}
