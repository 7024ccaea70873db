"""Putting the admission guard in place, or taking it away."""

from ...._base.references import Reference
from ...._clients.kubernetes import CONFIG_MAP, ApiError, Kubernetes
from ...._cluster import objects
from ...._cluster.record import format as record
from ...._cluster.session import Session
from .admission_policy import NAME, guard_objects


def ensure_guard(session: Session) -> bool:
    is_wanted, parts = session.settings.admission_guard, guard_objects()
    if is_wanted:
        due = [
            each for each in parts if (objects.live_object(session.kubernetes, each) or {}).get("spec") != each["spec"]
        ]
    else:
        due = [each for each in reversed(parts) if objects.live_object(session.kubernetes, each)]
    if session.check_mode or not due:
        return bool(due)
    if is_wanted:
        objects.align(session.kubernetes, objects.drifted(session.kubernetes, due))
    else:
        objects.delete(session.kubernetes, map(Reference.of, due))
    if session.records.read():
        session.wait(
            "the admission guard",
            lambda: (
                None
                if is_enforced(session.kubernetes) == is_wanted
                else "the API server has not taken the change up yet"
            ),
            left="The modules keep their own guards.",
        )
    return True


def is_enforced(kubernetes: Kubernetes) -> bool:
    """Tried with a dry run, since a policy that exists may still lack a binding that works."""
    try:
        kubernetes.request("DELETE", CONFIG_MAP.path(record.NAME, record.NAMESPACE), query={"dryRun": "All"})
    except ApiError as error:
        if error.status == 403:
            return NAME in str(error)
        raise
    return False
