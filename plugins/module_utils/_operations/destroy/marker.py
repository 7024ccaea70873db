"""The entry of the local journal that lists the machines which destroy.yml has sent into their reset.

A wiped machine takes an address from DHCP, and so may never be seen again. A second run goes on without it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from ..._base import clock
from ..._cluster.record.journal import DESTROY, read_local_journal, write_local_journal
from ..._inventory.cluster import ClusterFolder


@dataclass
class DestroyProgress:
    # The node ID of each machine of the cluster, by host. Talos makes a new one after each wipe of STATE.
    node_ids: dict[str, str] = field(default_factory=dict)
    sent: set[str] = field(default_factory=set)
    # Those that were seen in maintenance mode afterwards.
    confirmed: set[str] = field(default_factory=set)

    @classmethod
    def read(cls, folder: ClusterFolder) -> Self:
        saved = read_local_journal(folder).get(DESTROY, {})
        return cls(saved.get("node_ids", {}), set(saved.get("sent", ())), set(saved.get("confirmed", ())))

    def write(self, folder: ClusterFolder) -> None:
        hosts = {"node_ids": self.node_ids, "sent": sorted(self.sent), "confirmed": sorted(self.confirmed)}
        write_local_journal(folder, DESTROY, {"time": clock.now().timestamp(), **hosts})

    def for_cluster(self, running: Mapping[str, str]) -> "DestroyProgress":
        """Return the entry for the cluster whose machines answer with these node IDs. A rebuilt one starts afresh."""
        if not running:
            # Nothing shows which cluster this is, and a machine that was seen wiped may have been installed since.
            return DestroyProgress(self.node_ids, self.sent - self.confirmed)
        return self if running.items() <= self.node_ids.items() else DestroyProgress(dict(running))
