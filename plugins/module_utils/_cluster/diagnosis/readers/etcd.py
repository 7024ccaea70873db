"""Reading etcd. Each control plane is asked for its own member first, which answers without a quorum too."""

from contextlib import suppress

from ...._base.errors import TalosError
from ...._base.parallel import read_each
from ...._talos.etcd import Etcd, EtcdMember, EtcdStatus
from ...etcd.bootstrap import earlier_cluster_problem
from ...etcd.reading import has_etcd_data
from ...etcd.space import read_space
from ..reading_session import ReadingSession
from ..readings import NodeReading, Readings


def read_own_member(session: ReadingSession, reading: NodeReading) -> None:
    address = reading.probe.address
    try:
        reading.etcd_status, reading.has_etcd_data = session.talos.etcd_status(address, address), True
    except TalosError as error:
        reading.etcd_error = str(error)
        with suppress(TalosError):
            reading.has_etcd_data = has_etcd_data(session, address)


def note_unread_members(readings: Readings) -> None:
    """An API server is ready only while the member beside it serves. A failed call then says nothing about that."""
    for reading in readings.controlplanes:
        service = reading.services.get("etcd")
        serves = readings.has_api and not reading.api_blocker and (service is None or service.is_well)
        if reading.etcd_error and serves:
            readings.unread[f"the etcd member of {reading.host}"] = reading.etcd_error
            reading.etcd_error = ""


def read_members(session: ReadingSession, readings: Readings) -> None:
    """Read the member list, the alarms and the sizes. The leader is asked, which is neither cut off nor a learner."""
    note_unread_members(readings)
    own = {each: each.etcd_status for each in readings.controlplanes if each.etcd_status}
    following = [each for each, status in own.items() if status.leader_id.strip("0")]
    if not following:
        return
    via = max(following, key=lambda each: own[each].member_id == own[each].leader_id).probe.address
    statuses = {status.member_id: status for status in own.values()}
    asked = {each.probe.address for each in readings.controlplanes}

    def status_of(member: EtcdMember) -> EtcdStatus | None:
        status = session.talos.etcd_status(member.addresses[0], via)
        return status if status.member_id == member.id else None

    with readings.attempt("etcd's members"):
        members = session.talos.etcd_members(via)
        alarms: list[str] = []
        with readings.attempt("etcd's alarms"):
            alarms = session.talos.etcd_alarms(via)
        readings.etcd = etcd = Etcd(tuple(members), statuses, tuple(alarms), via)
        known = [etcd.member(each.node_name, each.probe.address) for each in readings.controlplanes]
        others = [each for each in members if each.id not in statuses and each not in known]
        others = [each for each in others if asked.isdisjoint(each.addresses)]
        statuses |= {member.id: status for member, status in read_each(status_of, others).items()}
        readings.etcd_space = read_space(session.talos, etcd)


def read_earlier_cluster(session: ReadingSession, readings: Readings) -> None:
    if readings.lacks_etcd_data:
        with readings.attempt("the signs of an earlier cluster"):
            probes = {each.node: each.probe for each in readings.nodes.values()}
            readings.earlier_cluster = earlier_cluster_problem(session, probes)
