"""`talosctl bootstrap` and `talosctl etcd`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from lab.memory.talosctl.client import Client, CommandError, command, failing_as
from lab.memory.talosctl.system import download
from lab.talos.rpc.etcd import DIGEST

STATUS_COLUMNS = ["MEMBER", "DB SIZE", "IN USE", "LEADER", "RAFT INDEX", "RAFT TERM", "RAFT APPLIED INDEX", "LEARNER"]


@command("bootstrap", "recover-from", "recover-skip-hash-check")
async def bootstrap(client: Client) -> None:
    if path := client.arguments.text("recover-from"):
        with failing_as("error uploading snapshot"):
            await client.call("EtcdRecover", [{"bytes": client.arguments.read(path)}])
    skips_check = client.arguments.switch("recover-skip-hash-check")
    with failing_as("error executing bootstrap"):
        await client.call("Bootstrap", {"recover_etcd": bool(path), "recover_skip_hash_check": skips_check})


@command("etcd snapshot")
async def snapshot(client: Client) -> None:
    (path,) = client.arguments.words
    data = await download(client, "EtcdSnapshot", {})
    if len(data) % 512 != DIGEST:
        raise CommandError(f"sha256 checksum not found (size {len(data)})")
    part = Path(f"{path}.part")
    part.write_bytes(data)
    part.rename(path)
    client.print(f'etcd snapshot saved to "{path}" ({len(data)} bytes)')


@command("etcd members")
async def members(client: Client) -> None:
    with client.failing_as("error getting members"):
        messages = await client.call("EtcdMemberList", {"query_local": True})
    rows = [["NODE", "ID", "HOSTNAME", "PEER URLS", "CLIENT URLS", "LEARNER"]]
    for message in messages:
        for each in message.members:
            urls = ",".join(each.peer_urls), ",".join(each.client_urls)
            rows.append([client.node_of(message), f"{each.id:016x}", each.hostname, *urls, _word(each.is_learner)])
    client.print_table(rows)


@command("etcd status")
async def status(client: Client) -> None:
    with client.failing_as("error getting status"):
        messages = await client.call("EtcdStatus")
    rows = [["NODE", *STATUS_COLUMNS, "PROTOCOL", "STORAGE", "ERRORS"]]
    for message in messages:
        own = message.member_status
        in_use = f"{_size(own.db_size_in_use)} ({own.db_size_in_use / own.db_size:.2%})"
        row = [client.node_of(message), f"{own.member_id:016x}", _size(own.db_size), in_use]
        row += [f"{own.leader:016x}", own.raft_index, own.raft_term, own.raft_applied_index, _word(own.is_learner)]
        rows.append([*row, own.protocol_version, own.storage_version, ", ".join(own.errors)])
    client.print_table(rows)


@command("etcd alarm list")
async def alarms(client: Client) -> None:
    with client.failing_as("error getting alarms"):
        _print_alarms(client, await client.call("EtcdAlarmList"))


@command("etcd alarm disarm")
async def disarm(client: Client) -> None:
    with client.failing_as("error disarming alarms"):
        _print_alarms(client, await client.call("EtcdAlarmDisarm"))


@command("etcd defrag")
async def defragment(client: Client) -> None:
    await client.call("EtcdDefragment")


def _print_alarms(client: Client, messages: list[Any]) -> None:
    rows = [
        [client.node_of(message), f"{each.member_id:016x}", each.AlarmType.Name(each.alarm)]
        for message in messages
        for each in message.member_alarms
    ]
    if rows:
        client.print_table([["NODE", "MEMBER", "ALARM"], *rows])


@command("etcd leave")
async def leave(client: Client) -> None:
    await client.call("EtcdLeaveCluster")


@command("etcd remove-member")
async def remove_member(client: Client) -> None:
    with client.failing_as(""):
        await client.call("EtcdRemoveMemberByID", {"member_id": int(client.arguments.words[0], 16)})


@command("etcd forfeit-leadership")
async def forfeit_leadership(client: Client) -> None:
    with client.failing_as(""):
        await client.call("EtcdForfeitLeadership")


def _size(size: int) -> str:
    """As go-humanize: decimal units, and one decimal place only below 10."""
    power = (len(str(size)) - 1) // 3
    value = int(size / 1000**power * 10 + 0.5) / 10
    return f"{value:.{int(value < 10)}f} {('B', 'kB', 'MB', 'GB')[power]}"


def _word(value: bool) -> str:
    return str(value).lower()
