"""Bootstrap, and the calls that read or change etcd."""

from __future__ import annotations

import asyncio
import hashlib
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress

from grpclib import GRPCError, Status

from lab.kube.etcd import ALARM_FAULTS, CORRUPT
from lab.network import authority
from lab.seam import KubeError
from lab.talos.call import ADMIN, BACKUP, OPERATOR, READER, Call, Reply, rpc
from lab.talos.etcd import EtcdError, Member, Ring
from lab.talos.machine import API_PORT, Phase
from lab.talos.sequences import Sequencer

CHUNK = 256 * 1024
START_SECONDS = 0.5
DIGEST = hashlib.sha256().digest_size
DATABASE = "/var/lib/etcd/member/snap/db"
NOT_RUNNING = "dial tcp 127.0.0.1:2379: connect: connection refused"


@contextmanager
def _failing_as(prefix: str) -> Iterator[None]:
    try:
        yield
    except (EtcdError, KubeError) as error:
        raise GRPCError(Status.UNKNOWN, f"{prefix}{error}") from error


def _local(call: Call, what: str) -> Member:
    call.require_controlplane(what)
    member = call.machine.etcd
    if not member or not member.responds:
        problem = "context deadline exceeded" if member and member.running else NOT_RUNNING
        raise GRPCError(Status.UNKNOWN, f"failed to create etcd client: {problem}")
    return member


def _require_voter(member: Member) -> None:
    """A learner serves only its status and snapshots."""
    if member.learner:
        raise EtcdError("etcdserver: rpc not supported for learner")


def _any_member(call: Call, what: str) -> Member:
    """For most changes Talos dials every control plane, so the machine's own etcd need not run."""
    call.require_controlplane(what)
    rings = [ring for ring in call.site.rings if ring.config.authority == call.config.authority]
    if call.machine.etcd:
        rings = [call.machine.etcd.ring]
    return next((member for ring in rings for member in ring.active), None) or _local(call, what)


def validate_for_upgrade(call: Call) -> None:
    ring = _any_member(call, "upgrade").ring
    with _failing_as("error validating etcd for upgrade: "):
        ring.require_leader()
        if len(ring.members) == 2:
            raise EtcdError("etcd member count(2) is insufficient to maintain quorum if upgrade commences")
        for member in ring.members:
            if not member.healthy:
                rule = "all members must be healthy to perform an upgrade"
                raise EtcdError(f"etcd member {member.id:016x} is not healthy; {rule}")


def _restorable(snapshot: bytes | None, skip_hash_check: bool) -> bytes | None:
    if not snapshot:
        return None
    has_digest = len(snapshot) % 512 == DIGEST
    database = snapshot[:-DIGEST] if has_digest else snapshot
    sealed = database + hashlib.sha256(database).digest()
    return sealed if skip_hash_check or sealed == snapshot else None


@rpc("Bootstrap", ADMIN, write=True)
async def bootstrap(call: Call) -> Reply:
    machine, boot = call.machine, call.machine.boot
    if machine.faults.pop("closed-at-bootstrap", None) is not None:
        sequencer = Sequencer(call.site, machine)
        sequencer.begin(Phase.REBOOTING, sequencer.reboot)
        refused = f"Error while dialing: dial tcp {machine.address}:{API_PORT}: connect: connection refused"
        raise GRPCError(Status.UNAVAILABLE, f'connection error: desc = "transport: {refused}"')
    if machine.phase is not Phase.RUNNING or not machine.booted:
        raise GRPCError(Status.FAILED_PRECONDITION, "bootstrap is not available yet")
    if not machine.is_controlplane:
        raise GRPCError(Status.FAILED_PRECONDITION, "bootstrap can only be performed on a control plane node")
    if machine.etcd:
        raise GRPCError(Status.ALREADY_EXISTS, "etcd data directory is not empty")
    # Talos stops the etcd service, whatever it was doing, and replies before the new one has pulled its image.
    if boot.etcd_start:
        boot.etcd_start.cancel()
    boot.etcd_gave_up, boot.etcd_start = False, call.site.spawn(_start_etcd(call))
    if machine.faults.pop("lose-bootstrap-reply", None) is not None:
        raise GRPCError(Status.UNAVAILABLE, "error reading from server: EOF")
    return {}


async def _start_etcd(call: Call) -> None:
    machine, request = call.machine, call.request
    await asyncio.sleep(machine.seconds_of("slow-etcd", START_SECONDS))
    snapshot = _restorable(machine.boot.recovery_snapshot, request.recover_skip_hash_check)
    # A bad snapshot shows only as an etcd that never starts.
    if snapshot or not request.recover_etcd:
        call.site.bootstrap(machine, call.config, snapshot if request.recover_etcd else None)


@rpc("EtcdRecover", ADMIN, write=True)
async def recover(call: Call) -> Reply:
    call.require_controlplane("etcd recover")
    boot = call.machine.boot
    if not call.machine.booted:
        raise GRPCError(Status.FAILED_PRECONDITION, "etcd service is not ready for recovery yet")
    if boot.recovery_snapshot and boot.etcd_start and not boot.etcd_start.done():
        call.site.journal.harm("snapshot truncated", call.machine.name, "an upload replaced the one being restored")
    boot.recovery_snapshot = b"".join(chunk.bytes for chunk in call.request)
    return {}


@rpc("EtcdSnapshot", OPERATOR | BACKUP)
async def snapshot(call: Call) -> AsyncIterator[Reply]:
    if _local(call, "etcd snapshot").ring is not call.site.primary:
        raise GRPCError(Status.UNKNOWN, "the lab keeps data only for the first cluster that was bootstrapped")
    with _failing_as("failed reading etcd snapshot: "):
        data = await (await call.site.started_kubernetes()).snapshot()
    for start in range(0, len(data), CHUNK):
        yield {"bytes": data[start : start + CHUNK]}


async def read_database(call: Call) -> bytes:
    """A member's file can be read whether or not its etcd runs."""
    if not call.machine.etcd or call.machine.etcd.ring is not call.site.primary:
        raise GRPCError(Status.UNKNOWN, "the lab keeps data only for the first cluster that was bootstrapped")
    with _failing_as(""):
        return (await call.site.started_kubernetes()).database_file()


@rpc("EtcdMemberList", READER | BACKUP)
async def member_list(call: Call) -> Reply:
    asked = (_local if call.request.query_local else _any_member)(call, "member list")
    ring = asked.ring
    with _failing_as(""):
        _require_voter(asked)
        ring.require_leader()
    members = [
        {
            "id": member.id,
            "hostname": member.hostname,
            "peer_urls": [f"https://{authority(member.address, 2380)}"],
            "client_urls": [f"https://{authority(member.address, 2379)}"],
            "is_learner": member.learner,
        }
        for member in sorted(ring.members, key=lambda member: member.id)
    ]
    return {"members": members, "legacy_members": [member["hostname"] for member in members]}


async def _read_database(call: Call, ring: Ring) -> None:
    """While the servers are being replaced, the last reading stands."""
    if ring is call.site.primary:
        with suppress(KubeError):
            ring.database = await call.site.kubernetes.database() or ring.database


def _alarm_reply(ring: Ring) -> Reply:
    return {"member_alarms": [{"member_id": member.id, "alarm": kind} for member, kind in ring.alarms]}


@rpc("EtcdStatus", READER | BACKUP)
async def status(call: Call) -> Reply:
    member = _local(call, "etcd status")
    ring, index = member.ring, 1000 + call.site.journal.writes
    await _read_database(call, ring)
    alarms = [f"memberID:{each.id} alarm:{kind} " for each, kind in ring.alarms]
    return {
        "member_status": {
            "member_id": member.id,
            "protocol_version": member.version,
            "storage_version": f"{ring.storage_version}.0",
            "db_size": member.size,
            "db_size_in_use": ring.database.in_use,
            "leader": ring.leader.id if ring.leader else 0,
            "raft_index": index,
            "raft_term": ring.term,
            "raft_applied_index": index,
            "errors": [*([] if ring.leader else ["etcdserver: no leader"]), *alarms],
            "is_learner": member.learner,
        }
    }


@rpc("EtcdAlarmList", READER | BACKUP)
async def alarm_list(call: Call) -> Reply:
    asked = _local(call, "etcd alarm list")
    ring = asked.ring
    with _failing_as("failed to list etcd alarms: "):
        _require_voter(asked)
        ring.require_leader()
    await _read_database(call, ring)
    return _alarm_reply(ring)


@rpc("EtcdAlarmDisarm", OPERATOR, write=True)
async def alarm_disarm(call: Call) -> Reply:
    """Talos names no alarm, so etcd's client clears those of every kind and member."""
    asked = _local(call, "etcd alarm disarm")
    ring = asked.ring
    with _failing_as("failed to disarm etcd alarm: "):
        _require_voter(asked)
        ring.require_leader()
        await _read_database(call, ring)
        cleared = _alarm_reply(ring)
        for member, kind in ring.alarms:
            if kind == CORRUPT:
                call.site.journal.harm("corruption disarmed", member.machine.name, "its member serves its data again")
        await (await call.site.started_kubernetes()).disarm()
    for member in ring.members:
        for fault in ALARM_FAULTS:
            member.machine.faults.pop(fault, None)
    await _read_database(call, ring)
    call.site.changed(call.machine)
    return cleared


@rpc("EtcdDefragment", OPERATOR, write=True)
async def defragment(call: Call) -> Reply:
    """Neither Talos nor etcd asks whether the others can do without this member."""
    member = _local(call, "etcd defragment")
    ring = member.ring
    with _failing_as("failed to defragment etcd: "):
        _require_voter(member)
        others = [each for each in ring.active if each is not member]
        if ring.has_quorum and len(others) <= len(ring.voters) // 2:
            detail = f"{len(others)} of {len(ring.voters)} etcd members serve while it is defragmented"
            call.site.journal.harm("quorum lost", call.machine.name, detail)
        await _read_database(call, ring)
        for each in ring.members:
            each.undefragmented_size = 0 if each is member else each.size
        await (await call.site.started_kubernetes()).defragment()
    await _read_database(call, ring)
    return {}


@rpc("EtcdLeaveCluster", ADMIN, write=True)
async def leave(call: Call) -> Reply:
    member = _local(call, "etcd leave")
    with _failing_as("failed to leave cluster: "):
        _require_voter(member)
        member.ring.leave(member)
    call.site.changed(call.machine)
    return {}


@rpc("EtcdRemoveMemberByID", ADMIN, write=True)
async def remove_member(call: Call) -> Reply:
    ring = _any_member(call, "etcd remove member").ring
    member = next((member for member in ring.members if member.id == call.request.member_id), None)
    if not member:
        raise GRPCError(Status.NOT_FOUND, "etcdserver: member not found")
    with _failing_as("failed to remove member: "):
        ring.remove(member)
    call.site.changed(member.machine)
    return {}


@rpc("EtcdForfeitLeadership", ADMIN, write=True)
async def forfeit_leadership(call: Call) -> Reply:
    member = _local(call, "etcd forfeit leadership")
    ring = member.ring
    with _failing_as("failed to forfeit leadership: "):
        if len(ring.voters) == 1:
            raise EtcdError("cannot forfeit leadership, only one member")
        if ring.require_leader() is not member:
            return {}
        ring.elect(avoiding=member)
        return {"member": ring.require_leader().hostname}
