"""Ceph on a machine that gets a new system.

Rook pins each daemon's Deployment to its Node, and each pod prepares its own folder in /var/lib/rook as it starts. An
OSD takes all that it needs from its disk. A monitor makes an empty store, which only the other monitors can fill.
"""

from collections.abc import Sequence

from ..._base.errors import Problem, name_some
from ..._cluster.session import Session
from ..._contracts.plan import Plan
from ..._contracts.storage import DataReuse, NewSystem
from .guard import read_clusters
from .preset import RookCeph


class RookReuse(DataReuse):
    def __init__(self, session: Session) -> None:
        self._session = session

    def refilled_folders(self) -> Sequence[str]:
        return RookCeph.folders if read_clusters(self._session.kubernetes) else ()

    def review(self, new: NewSystem) -> Plan:
        problems, notes = [], []
        for ceph in read_clusters(self._session.kubernetes):
            own = [each for each in ceph.on(new.name) if each.is_pinned]
            if osds := [str(each) for each in own if each.kind == "osd"]:
                notes.append(f"{ceph} gets back {name_some(osds)}")
            monitors = [each for each in own if each.kind == "mon"]
            others = [each for each in ceph.all("mon") if each not in monitors]
            if not monitors:
                continue
            names = name_some(list(map(str, monitors)))
            cause = f"the store of {names} goes with the old system, and the other monitors are no quorum"
            # A monitor that is down may have lost its store too.
            down = [each for each in others if not each.is_ready and each.node not in new.returning]
            if len(others) - len(down) >= ceph.quorum:
                notes.append(f"{names} copies its store from the other monitors")
            elif new.is_wiped:
                remedy = "The OSDs keep their data. If the quorum does not return, follow Rook's disaster recovery."
                self._session.warn(Problem(str(ceph), cause, remedy))
            elif len(others) < ceph.quorum:
                problems.append(Problem(str(ceph), cause, "Give it three monitors on three nodes first."))
            else:
                problems.append(Problem(str(ceph), cause, f"Bring {name_some(list(map(str, down)))} back first."))
        return Plan(problems=problems, notes=notes)
