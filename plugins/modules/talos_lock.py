# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_lock
short_description: Hold a cluster's Lease for the whole run
description:
  - Every module that writes takes the Lease C(kube-system/bronze-talos) for the length of its task. This one holds
    it from task to task, so that no other run can come between them. A background process renews it meanwhile,
    also during your own tasks, and ends with the run.
  - It fails, naming the holder, while another run has a Lease that has not expired.
  - A cluster whose API does not answer has no Lease to take, which is no error here. The writing modules then refuse.
  - It never reports a change.
extends_documentation_fragment: [bronze.talos._common, bronze.talos._common.internal]
options:
  state:
    description: Whether this run holds the Lease. Another run's Lease is never released.
    type: str
    choices: [held, released]
    default: held
"""

EXAMPLES = r"""
- name: Work under the Lease
  block:
    - name: Take it
      bronze.talos.talos_lock:

    - name: Configure the nodes
      bronze.talos.talos_patch:
  always:
    - name: Give it back
      bronze.talos.talos_lock:
        state: released
"""

RETURN = r"""
held:
  description: Whether this run now holds the Lease.
  type: bool
  returned: success
"""

from ..module_utils._base.errors import Problem, Unreadable
from ..module_utils._base.waiting import blocker_of
from ..module_utils._cluster.context import Context, Params, Result
from ..module_utils._cluster.enrolment import api_blocker
from ..module_utils._cluster.record.lease_keeper import LeaseKeeper
from ..module_utils._cluster.record.secret_paths import store_secret_paths
from ..module_utils._cluster.route_pins import unpin
from ..module_utils._cluster.session import SEEN_NEW, Session

HELD = "lease-held"


def run(params: Params, context: Context) -> Result:
    if params["state"] == "held":
        return {"held": hold_for_run(context.session)}
    release_for_run(context.session)
    return {"held": False}


def hold_for_run(session: Session) -> bool:
    if session.run_file(SEEN_NEW).exists() or blocker_of(lambda: api_blocker(session.kubernetes)):
        return False
    session.require_write_access()
    if session.check_mode:
        return False
    session.lease.hold(whole_run=True)
    session.run_file(HELD).touch()
    keeper = LeaseKeeper(session.cluster, session.controller)
    with session.exclusive("lease-keeper"):
        if not keeper.is_running:
            keeper.start(session.kubernetes_identity)
    store_secret_paths(session)
    for guard in session.guards:
        guard.tidy()
    return True


def release_for_run(session: Session) -> None:
    # A route ends here, also after a failure and in check mode.
    unpin(session.controller, session.cluster)
    if not session.run_file(HELD).exists():
        return
    LeaseKeeper(session.cluster, session.controller).stop()
    try:
        session.lease.release()
    except Unreadable as error:
        remedy = f"It expires within {session.settings.lock_timeout} s."
        session.warn(Problem("the Lease", f"it could not be released: {error}", remedy))
    session.run_file(HELD).unlink(missing_ok=True)
