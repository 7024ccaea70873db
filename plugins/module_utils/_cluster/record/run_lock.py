"""Holding the Lease from task to task."""

from ..._base.errors import Problem, Unreadable
from ..._base.waiting import blocker_of
from ..enrolment import api_blocker
from ..session import SEEN_NEW, Session
from .lease_keeper import LeaseKeeper
from .secret_paths import store_secret_paths

HELD = "lease-held"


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
    if not session.run_file(HELD).exists():
        return
    LeaseKeeper(session.cluster, session.controller).stop()
    try:
        session.lease.release()
    except Unreadable as error:
        remedy = f"It expires within {session.settings.lock_timeout} s."
        session.warn(Problem("the Lease", f"it could not be released: {error}", remedy))
    session.run_file(HELD).unlink(missing_ok=True)
