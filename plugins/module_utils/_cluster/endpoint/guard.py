"""The API endpoint's part in stopping a control plane."""

from collections.abc import Iterator
from functools import partial

from ..._base.errors import Problem, Unreachable
from ..._contracts.guard import Disruption, Guard
from ..._contracts.plan import Step
from ..session import Session
from .restarts import sole_server
from .vip import election_peers, hand_over_vip, held_vips, other_members


class VipGuard(Guard):
    def __init__(self, session: Session) -> None:
        self._session = session

    def problems_with(self, disruption: Disruption) -> Iterator[Problem]:
        """A rollout and a removal count their own outages, and etcd's guard covers an only control plane."""
        session = self._session
        if not disruption.is_together or len(session.cluster.controlplanes) == 1:
            return
        sole = sole_server(session, session.cluster.controlplanes)
        if sole is None or sole.node not in disruption.nodes:
            return
        announcement = sole.announcement(["is off"])
        if disruption.reason == "shutdown" and not session.cluster.allows("downtime"):
            yield Problem("talos_endpoint", announcement, "Add -e talos_allow=downtime to accept that.")
        else:
            session.say(announcement)

    def prepare(self, disruption: Disruption) -> list[Step]:
        """If the holder loses power, the VIP is gone for a minute. So an evacuated node hands it over."""
        session, node = self._session, disruption.node
        # A removal hands the VIP over at the last moment, just before the node leaves etcd.
        if disruption.reason == "remove" or not node.is_controlplane:
            return []
        # The previous control plane's new kubelet may still be restarting its API server, which must not get the VIP.
        # This node's kubelet restarts only once every other API server is ready, and that passes the VIP on.
        if disruption.reason == "kubelet":
            return []
        try:
            if not held_vips(session.talos, node):
                return []
        except Unreachable:
            # A node that is off holds nothing, and one that does not answer cannot be told to resign.
            return []
        # As Talos stops a node, it passes the VIP on by itself, but also to a node whose API server is down.
        is_stopped_by_talos = disruption.is_rolling or disruption.reason == "shutdown"
        if is_stopped_by_talos and not any(map(session.api_server_blocker, election_peers(session, node))):
            return []
        return [Step("", partial(hand_over_vip, session, node), expects_change=bool(other_members(session, node)))]
