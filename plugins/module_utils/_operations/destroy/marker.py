"""`out/destroyed`: the machines that a destruction has sent into their reset.

A wiped machine takes an address from DHCP, and so may never be seen again. A second run goes on without it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from ..._clients.files import prepare_out, write_if_changed
from ..._inventory.cluster import ClusterFolder

CONFIRMED = "wiped"
SENT = "reset"


@dataclass
class DestroyMarker:
    # The node ID of each machine of the cluster, by host. Talos makes a new one after each wipe of STATE.
    node_ids: dict[str, str] = field(default_factory=dict)
    sent: set[str] = field(default_factory=set)
    # Those that were seen in maintenance mode afterwards.
    confirmed: set[str] = field(default_factory=set)

    @classmethod
    def read(cls, folder: ClusterFolder) -> Self:
        marker = cls()
        lines = folder.destroyed.read_text().splitlines() if folder.destroyed.exists() else []
        for host, *details in filter(None, map(str.split, lines)):
            node_id, state = details if len(details) == 2 else ("-", SENT)
            marker.node_ids[host] = node_id
            if state in (SENT, CONFIRMED):
                marker.sent.add(host)
            if state == CONFIRMED:
                marker.confirmed.add(host)
        return marker

    def write(self, folder: ClusterFolder) -> None:
        states = dict.fromkeys(self.sent, SENT) | dict.fromkeys(self.confirmed, CONFIRMED)
        lines = (f"{host} {node_id} {states.get(host, 'running')}\n" for host, node_id in sorted(self.node_ids.items()))
        prepare_out(folder)
        write_if_changed(folder.destroyed, "".join(lines))

    def for_cluster(self, running: Mapping[str, str]) -> "DestroyMarker":
        """The marker for the cluster whose machines answer with these node IDs. A rebuilt one starts afresh."""
        if not running:
            # Nothing shows which cluster this is, and a machine that was seen wiped may have been installed since.
            return DestroyMarker(self.node_ids, self.sent - self.confirmed)
        return self if running.items() <= self.node_ids.items() else DestroyMarker(dict(running))
