"""etcd: whether it has been started, each member, the quorum, and its space."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...._base.commands import command
from ...._contracts.finding import Finding, Layer, layers
from ...._talos.etcd import NOSPACE, Etcd, EtcdMember, alarm_problem
from ...etcd.space import space_warnings
from ..readings import NodeReading, Readings
from . import remedies
from .evidence import last_words, said_by
from .remedies import DIAGNOSE_AGAIN, TAKE_BACK
from .services import PULL_REMEDY, failed_pull, service_evidence

# An API server talks only to the member on its own machine, and the kubelet there may be stuck on that API server.
ON_ITS_HOST = layers(Layer.ETCD, Layer.KUBELET)
ALL_OF_KUBERNETES = layers(Layer.CONTROL_PLANE)
PEER_PORT = "Check that the control planes reach each other on TCP port 2380."


def etcd_findings(readings: Readings) -> Iterator[Finding]:
    answering = [each for each in readings.controlplanes if each.is_member]
    for reading in answering:
        if (service := reading.services.get("etcd")) and (pull := failed_pull(reading, service)):
            yield _of_member("image-pull-failed", reading, "it cannot pull the image of etcd", pull, PULL_REMEDY)
    if readings.lacks_etcd_data:
        yield _never_started(readings)
        return
    for reading in answering:
        if reading.etcd_status or reading.etcd_error:
            yield from _member_findings(readings, reading)
    if not readings.has_quorum:
        yield _lost_quorum(readings)
    if readings.etcd:
        yield from _absent_members(readings, readings.etcd)
        yield from _alarms(readings, readings.etcd)
    if readings.etcd and not readings.etcd.is_full:
        for problem in space_warnings(readings.etcd_space):
            yield Finding.of("etcd-nearly-full", Layer.ETCD, problem, is_warning=True)


def _of_member(code: str, reading: NodeReading, cause: str, evidence: Sequence[str], remedy: str) -> Finding:
    return Finding(code, Layer.ETCD, (reading.host,), cause, tuple(evidence), remedy, breaks=ON_ITS_HOST)


def _never_started(readings: Readings) -> Finding:
    """`site` starts etcd only when every control plane answers, so those that do not are the cause."""
    controlplanes = readings.controlplanes
    missing = [each for each in controlplanes if not each.is_member]
    evidence = [line for each in controlplanes for line in said_by(each, each.services.get("etcd"))]
    code, cause, remedy = "etcd-not-bootstrapped", "etcd has never been bootstrapped", f"Run {command('site')}."
    if problem := readings.earlier_cluster:
        code, cause, remedy = "etcd-data-lost", problem.cause, remedies.sentence(remedies.recover_etcd(readings))
    hosts = tuple(each.host for each in missing or controlplanes)
    return Finding(code, Layer.ETCD, hosts, cause, tuple(evidence), remedy, breaks_everywhere=ALL_OF_KUBERNETES)


def _member_findings(readings: Readings, reading: NodeReading) -> Iterator[Finding]:
    status, service = reading.etcd_status, reading.services.get("etcd")
    evidence = service_evidence(reading, "etcd")
    member = _member_of(readings, reading)
    if status is None and reading.has_etcd_data is False:
        remedy = f"{PEER_PORT} It cannot join while another member is down, and keeps trying for 30 minutes."
        if service and service.state in ("Failed", "Finished"):
            remedy = f"To let it try again, {remedies.reboot(readings, reading)}."
            if reading.entry is None:
                remedy = f"Run {command('site')}, which lets it try again."
        finding = _of_member("etcd-not-joined", reading, "it has not joined etcd", evidence, remedy)
        # Without discovery, it finds the other members through the endpoint.
        waits_for_endpoint = readings.has_api and readings.endpoint_blocker
        yield replace(finding, layer=Layer.KUBELET) if waits_for_endpoint else finding
    elif readings.etcd and member is None and reading.has_etcd_data:
        remedy = f"To let it join anew, {remedies.reinstall(readings, reading)}."
        yield _of_member("etcd-not-a-member", reading, "it has etcd data, and is not a member", evidence, remedy)
    elif status is None and not _only_waits_for_quorum(readings, reading):
        remedy = remedies.take_back_or_reboot(readings, reading)
        if readings.has_quorum:
            remedy += f" If that does not help, {remedies.reinstall(readings, reading)}."
        else:
            remedy += f" If most members stay down, {remedies.restore(readings)}."
        evidence += said_by(reading, reading.etcd_error)
        yield _of_member("etcd-member-down", reading, "its etcd member does not answer", evidence, remedy)
    elif member and member.learner:
        remedy = f"Talos promotes it once it has caught up, so wait and run {command('diagnose')}. {PEER_PORT}"
        yield _of_member("etcd-learner", reading, "its etcd member is still a learner", evidence, remedy)
    elif status and not status.leader_id.strip("0") and readings.has_quorum:
        cause = "its etcd member is cut off from the leader"
        yield _of_member("etcd-member-cut-off", reading, cause, evidence, f"{PEER_PORT} {DIAGNOSE_AGAIN}")


def _member_of(readings: Readings, reading: NodeReading) -> EtcdMember | None:
    if readings.etcd is None:
        return None
    if status := reading.etcd_status:
        return next((each for each in readings.etcd.members if each.id == status.member_id), None)
    return readings.etcd.member(reading.node_name, reading.probe.address)


def _runs_etcd(reading: NodeReading) -> bool:
    service = reading.services.get("etcd")
    return bool(reading.etcd_status) or (service is not None and service.state == "Running")


def _is_majority(readings: Readings, some: Sequence[NodeReading]) -> bool:
    """Without a quorum etcd lists no members, so the inventory's control planes stand in for them."""
    return len(some) > len(readings.controlplanes) // 2


def _only_waits_for_quorum(readings: Readings, reading: NodeReading) -> bool:
    """A member that starts without a quorum serves no client, not even its status."""
    running = list(filter(_runs_etcd, readings.controlplanes))
    return not readings.has_quorum and reading in running and not _is_majority(readings, running)


def _lost_quorum(readings: Readings) -> Finding:
    controlplanes = readings.controlplanes
    alive = [each for each in controlplanes if each.etcd_status or _only_waits_for_quorum(readings, each)]
    at_fault = [each for each in controlplanes if each not in alive]
    cause, remedy = "etcd has lost its quorum", f"Bring its members back, or {remedies.restore(readings)}."
    if not any(each.is_member for each in controlplanes):
        cause = "etcd cannot be read"
    if _is_majority(readings, alive):
        at_fault, cause = alive, "etcd's members run, and cannot elect a leader"
        remedy = f"{PEER_PORT} {TAKE_BACK}"
    evidence = [f"{len(alive)} of {len(controlplanes)} control planes run etcd, and none of them sees a leader"]
    evidence += (line for each in alive for line in last_words(each, "etcd"))
    hosts = tuple(each.host for each in at_fault)
    return Finding(
        "etcd-no-quorum", Layer.ETCD, hosts, cause, tuple(evidence), remedy, breaks_everywhere=ALL_OF_KUBERNETES
    )


def _absent_members(readings: Readings, etcd: Etcd) -> Iterator[Finding]:
    """Yield the members that are down, and whose machines could not be asked."""
    by_member = {_member_of(readings, each): each for each in readings.controlplanes}
    for member in etcd.members:
        reading = by_member.get(member)
        if reading and not reading.is_member:
            yield Finding("etcd-member-down", Layer.ETCD, (reading.host,), "its etcd member cannot be asked")
        elif reading is None and member.id not in etcd.statuses and member.hostname:
            unknown = (each for each in readings.unknown_nodes if each.address in member.addresses)
            fallback = f"If it is gone for good, run {command('remove', member.hostname, confirm=member.hostname)}."
            remedy = next((each.remedy for each in unknown), fallback)
            cause = f"etcd's member {member} does not answer, and is no control plane of the inventory"
            yield Finding(
                "etcd-stale-member", Layer.ETCD, (), cause, (f"its address is {member.addresses[0]}",), remedy
            )


def _alarms(readings: Readings, etcd: Etcd) -> Iterator[Finding]:
    """An alarm of one member stops the writes of all. So Leases expire, and no status is renewed."""
    hosts_by_id = {member.id: each.host for each in readings.controlplanes if (member := _member_of(readings, each))}
    for kind in dict.fromkeys(alarm.split()[0] for alarm in etcd.alarms):
        alarms = [alarm for alarm in etcd.alarms if alarm.startswith(kind)]
        ids = (alarm.split()[-1] for alarm in alarms)
        hosts = tuple(hosts_by_id[each] for each in ids if each in hosts_by_id)
        evidence = [f"etcd has the alarm {alarm}" for alarm in alarms]
        code, cause = "etcd-corrupt", "its etcd member has corrupt data (CORRUPT), so etcd takes no writes"
        remedy = f"Do not disarm it, but {remedies.restore(readings)}. The snapshot must predate the alarm."
        if kind == NOSPACE:
            remedy = alarm_problem(alarms[0]).remedy
            code, cause = "etcd-no-space", "etcd's database has reached its quota (NOSPACE), so it takes no writes"
            evidence += (f"the database of {member} has {space}" for member, space in readings.etcd_space.items())
        stalled = layers(Layer.CONTROL_PLANE, Layer.NODE)
        yield Finding(code, Layer.ETCD, hosts, cause, tuple(evidence), remedy, breaks_everywhere=stalled)
