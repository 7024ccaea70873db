"""What is wrong with a Ceph cluster."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import datetime

from ..._base.errors import name_some
from ..._contracts.finding import Finding, Layer
from .observed import Ceph
from .verdicts import DEGRADED, health_problems, is_given_up, is_outdated


def findings(ceph: Ceph, ignored: Collection[str], now: datetime) -> Iterator[Finding]:
    namespace = ceph.name.partition("/")[0]
    down = [each for each in ceph.daemons if not each.is_ready]
    missed = [each for each in down if not is_given_up(each, ignored)]
    nodes = tuple(dict.fromkeys(each.node for each in missed))
    for node in nodes:
        names = [str(each) for each in missed if each.node == node]
        cause = f"{name_some(names)} of {ceph} {'is' if len(names) == 1 else 'are'} not ready"
        remedy = f"Look at the pods: `kubectl -n {namespace} get pods -o wide`."
        yield Finding("ceph-daemon-down", Layer.WORKLOADS, (node,) if node else (), cause, remedy=remedy)
    excused = [*ignored, *DEGRADED] if any(each.kind == "osd" for each in missed) else ignored
    for problem in health_problems(ceph, missed, excused, now):
        if is_outdated(ceph, now):
            yield Finding.of("ceph-health-outdated", Layer.WORKLOADS, problem.on(*filter(None, nodes)))
        else:
            # The daemons that are down do not account for it, as for data that cannot be reached.
            remedy = f"Read `ceph health detail` in Rook's toolbox. {problem.remedy}"
            yield replace(Finding.of("ceph-unhealthy", Layer.WORKLOADS, problem), remedy=remedy, stands_alone=True)
