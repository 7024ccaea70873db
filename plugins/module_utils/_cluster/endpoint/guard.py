"""The VIP's part in stopping a control plane."""

from ..._contracts.guard import Guard, Outage
from ..session import Session
from .vip import election_peers, hand_over_vip, vip_holders


class VipGuard(Guard):
    def __init__(self, session: Session) -> None:
        self._session = session

    def prepare(self, outage: Outage) -> bool:
        """If the holder loses power, the VIP is gone for a minute. So an evacuated node hands it over."""
        session, node = self._session, outage.node
        # A removal hands the VIP over at the last moment, just before the node leaves etcd.
        if outage.reason == "remove" or not node.is_controlplane or not vip_holders(session.talos, [node]):
            return False
        # As Talos stops a node, it passes the VIP on by itself, but also to a node whose API server is down.
        is_stopped_by_talos = outage.is_in_turns or outage.reason == "shutdown"
        if is_stopped_by_talos and not any(map(session.api_server_blocker, election_peers(session, node))):
            return False
        return hand_over_vip(session, node)
