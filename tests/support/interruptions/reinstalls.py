"""The story of the scenarios of a reinstall."""

from support.interruptions.states import state_of
from support.interruptions.stories import Story
from support.reinstalling import longhorn_data, node_id

KEPT = {"same data": True, "new system": True}


class Reinstall(Story):
    def __init__(self, host, *, is_wiped):
        self._host, self._is_wiped = host, is_wiped

    def prepare(self, cluster):
        self._data, self._node_id = longhorn_data(cluster, self._host), node_id(cluster, self._host)
        if self._is_wiped:
            cluster.lab.fault("wipe", self._host)

    def end_state(self, cluster, calls):
        return state_of(cluster, calls) | {
            "installs": [call["host"] for call in calls if call["rpc"] == "ApplyConfiguration"],
            "same data": longhorn_data(cluster, self._host) == self._data,
            "new system": node_id(cluster, self._host) != self._node_id,
        }
