"""Whether the Kubernetes API answers where its users reach it."""

from ..._base.errors import Problem
from ..session import Session
from .vip import vip_holders


def endpoint_problem(session: Session) -> Problem | None:
    reason = session.kubernetes.unready_reason(session.settings.endpoint)
    if reason is None:
        return None
    remedy = ""
    for holder in vip_holders(session.talos, session.cluster.controlplanes):
        if len(session.cluster.controlplanes) > 1 and session.api_server_blocker(holder):
            remedy = (
                f"{holder.name} holds the VIP, and its API server is down. "
                f"To move the VIP, run talosctl --nodes {holder.address} service kubelet restart."
            )
    return Problem("the API endpoint is down", reason, remedy)
