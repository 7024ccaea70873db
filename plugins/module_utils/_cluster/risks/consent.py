"""What a known risk does to a run: it refuses until `untested` is allowed, and is printed either way."""

from collections.abc import Iterable
from dataclasses import replace

from ..._base.errors import Problem, merge_hosts
from ..._inventory.cluster import Cluster
from ..session import Session
from .judge import Exposure


def risk_problems(session: Session, exposures: Iterable[Exposure]) -> list[Problem]:
    """Return the refusals, and warn of all other risks."""
    found = list(exposures)
    session.warn_all(warnings(session.cluster, found))
    return refusals(session.cluster, found)


def refusals(cluster: Cluster, exposures: Iterable[Exposure]) -> list[Problem]:
    if cluster.allows("untested"):
        return []
    return [_worded(each, "Or add -e talos_allow=untested.") for each in exposures if each.refuses]


def warnings(cluster: Cluster, exposures: Iterable[Exposure]) -> list[Problem]:
    """The inventory may allow `untested` for another reason, so a risk that it lets pass is still named."""
    found = []
    for each in exposures:
        if not each.refuses:
            found.append(_worded(each))
        elif cluster.allows("untested"):
            found.append(_worded(each, "It goes ahead only because talos_allow has untested."))
    return list(merge_hosts(found))


def _worded(exposure: Exposure, consent: str = "") -> Problem:
    source = exposure.source and f"See {exposure.source}"
    return replace(exposure.problem, remedy=" ".join(filter(None, (exposure.problem.remedy, consent, source))))
