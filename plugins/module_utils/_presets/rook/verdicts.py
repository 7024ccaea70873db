"""Whether Ceph can do without a node."""

from collections.abc import Collection, Iterator
from datetime import datetime, timedelta

from ..._base.errors import Problem, name_some
from ..._base.yaml_text import dig
from ..._cluster.disruption.judging import Finding, Question
from .health_checks import DOMAIN_DOWN, harmless_codes, muted_codes
from .observed import Ceph, Daemon

# The operator looks every minute, and never while it is down.
OLDEST_HEALTH = timedelta(minutes=10)
# The health checks that a stopped daemon explains.
CAUSED_BY = {
    "mon": {"MON_DOWN"},
    "osd": {"OSD_DOWN", "OSD_FLAGS", "FS_DEGRADED", "MDS_INSUFFICIENT_STANDBY", *DOMAIN_DOWN},
}
DEGRADED = ["PG_DEGRADED"]
DOWNTIME = "Add -e talos_allow=downtime to accept that."


def findings(ceph: Ceph, question: Question, ignored: Collection[str], now: datetime) -> Iterator[Finding]:
    own = ceph.on(question.name)
    if question.for_good and (pinned := [str(each) for each in own if each.is_pinned]):
        remedy = "A drain moves no data. Purge its OSDs and fail its monitor over first, as Rook's manual says."
        yield Finding(Problem(str(ceph), f"the node has {name_some(pinned)}", remedy), is_lasting=True)
    # Once they have stopped, the node's end changes nothing, and only its return brings Ceph back to health.
    elif any(each.is_running for each in own):
        yield from _disruption_findings(ceph, question, own, ignored, now)


def recovery_blockers(ceph: Ceph, node: str, ignored: Collection[str], now: datetime) -> Iterator[str]:
    """What other nodes lack is for the next node's gate to judge."""
    down = [each for each in ceph.daemons if not each.is_ready]
    if unready := [each for each in down if each.node == node and not is_given_up(each, ignored)]:
        names = name_some(list(map(str, unready)))
        yield f"{names} of {ceph} is not ready; OSD_DOWN in talos_ceph_ignore gives an OSD up"
    elif ceph.on(node):
        excused = DEGRADED if any(each.kind == "osd" and each.node != node for each in down) else []
        yield from (str(each).rstrip(".") for each in health_problems(ceph, down, [*ignored, *excused], now))


def _disruption_findings(
    ceph: Ceph, question: Question, own: list[Daemon], ignored: Collection[str], now: datetime
) -> Iterator[Finding]:
    domains = {each.domain for each in own if each.kind == "osd"}
    if not question.allows_downtime:
        yield from (Finding(Problem(str(ceph), cause, DOWNTIME), True) for cause in _downtimes(ceph, own, domains))
    if question.returns and question.name in question.cordoned_by_hand and any(each.is_pinned for each in own):
        cause = "the node is cordoned, so its daemons would not start again after the drain"
        yield Finding(Problem(str(ceph), cause, "Uncordon it first."), is_lasting=True)
    absent = [each for each in ceph.daemons if not each.is_ready or each.node in question.away]
    fatal = [each for each in absent if each.kind == "osd" and domains and each.domain not in domains]
    monitors = [each for each in ceph.all("mon") if each not in own]
    if len(monitors) < len(ceph.all("mon")) and sum(each not in absent for each in monitors) < ceph.quorum:
        fatal += [each for each in monitors if each in absent]
    for daemon in fatal:
        if daemon.node in question.away:
            yield question.out_of_service_finding(str(ceph), str(daemon), daemon.node)
        elif not is_given_up(daemon, ignored):
            yield Finding(Problem(str(ceph), f"{daemon} is on {daemon.node or 'no node'}, and is not ready"))
    if domains and ceph.draining_domain not in ("", *domains):
        yield Finding(Problem(str(ceph), f"Rook still waits for the data of {ceph.draining_domain}"))
    expected = [each for each in absent if each in own or each.node in question.away or each.domain in domains]
    # An OSD that has merely crashed would hide another node's recovery behind its own.
    drained = [each for each in expected if each.kind == "osd" and each.node in {*question.away, *question.cordoned}]
    excused = [*ignored, *DEGRADED] if drained else ignored
    yield from map(Finding, health_problems(ceph, expected, excused, now))


def _downtimes(ceph: Ceph, own: list[Daemon], domains: set[str]) -> Iterator[str]:
    monitors, leaving = len(ceph.all("mon")), sum(each.kind == "mon" for each in own)
    if leaving and monitors - leaving < ceph.quorum:
        yield f"with {monitors - leaving} of {monitors} monitors it has no quorum while the node is down"
    if domains and {each.domain for each in ceph.all("osd")} == domains:
        yield "all its OSDs are in the node's failure domain"
    elif domains and ceph.fragile_pools:
        yield f"{name_some(ceph.fragile_pools)} may have every copy on the node"


def is_given_up(daemon: Daemon, ignored: Collection[str]) -> bool:
    return daemon.kind == "osd" and "OSD_DOWN" in ignored


def is_outdated(ceph: Ceph, now: datetime) -> bool:
    checked = ceph.status.get("lastChecked")
    moments = [now - OLDEST_HEALTH, *(each.changed for each in ceph.daemons if each.changed)]
    return not checked or datetime.fromisoformat(checked) <= max(moments)


def health_problems(ceph: Ceph, absent: list[Daemon], ignored: Collection[str], now: datetime) -> Iterator[Problem]:
    if is_outdated(ceph, now):
        checked = ceph.status.get("lastChecked") or "no time"
        yield Problem(str(ceph), f"its health dates from {checked}", "Rook's operator has to renew it.")
        return
    details = dig(ceph.status, "details", default={})
    excused = {*ignored, *harmless_codes(ceph), *(code for each in absent for code in CAUSED_BY[each.kind])}
    health, codes = ceph.status.get("health"), [code for code in details if code not in excused]
    if codes or (health != "HEALTH_OK" and not details):
        reasons = ", ".join(f"{code} ({details[code].get('message')})" for code in codes)
        cause = f"it is {health}: {reasons or 'no reason given'}"
        if muted := sorted(muted_codes(ceph) - excused):
            cause += f". A mute does not excuse {name_some(muted)}, since data may be at risk"
        yield Problem(str(ceph), cause, "talos_ceph_ignore takes the codes that you accept.")
