"""Why a cluster is not well. What cannot be read counts against it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..._base.errors import Unreadable
from ..._clients.kubernetes import ApiError
from ..._cluster.session import Session
from .cluster_warnings import unfinished_operation_problems


def health_blockers(session: Session, rows: Sequence[dict[str, Any]], endpoint: Mapping[str, Any]) -> Iterator[str]:
    """`rows` and `endpoint` are those of the status."""
    if endpoint["problem"]:
        yield endpoint["problem"]
    for row in (row for row in rows if row["service"] != "removed"):
        is_voter = row["etcd"] in ("leader", "follower")
        faults = {
            f"it is {row['stage']}": row["stage"] != "running",
            "its Node is not Ready": not row["ready"],
            f"its etcd member is {row['etcd'] or 'unknown'}": row["role"] == "controlplane" and not is_voter,
            "its API server is down": row["api"] == "down",
            "it is out of service": row["service"] == "out-of-service",
        }
        if found := [fault for fault, holds in faults.items() if holds]:
            yield f"{row['host']}: {', and '.join(found)}"

    def cluster_problems() -> Iterator[str]:
        yield from map(str, unfinished_operation_problems(session))
        if problem := session.bundle_problem(ask_api=True):
            yield str(problem)

    for ask in (cluster_problems, *(guard.unrecovered for guard in session.guards)):
        try:
            yield from ask()
        except Unreadable as error:
            # A reader may see neither volumes nor databases.
            if not (isinstance(error, ApiError) and error.status == 403 and session.uses_given_credentials):
                yield str(error)
