"""The commands that tell how a machine is doing: its logs, its services, and how full its filesystems are."""

from __future__ import annotations

from typing import Any

from lab import clock
from lab.memory.talosctl.arguments import NotSimulatedError
from lab.memory.talosctl.client import Client, CommandError, command
from lab.memory.talosctl.system import stream_error


@command("logs", "kubernetes", "tail")
async def logs(client: Client) -> None:
    arguments = client.arguments
    request = {"namespace": "system", "id": arguments.words[0], "tail_lines": int(arguments.text("tail", "-1"))}
    if arguments.switch("kubernetes"):
        request |= {"namespace": "k8s.io", "driver": "CRI"}
    with client.failing_as("error fetching logs"):
        client.connect()
    with client.failing_as("error getting logs"):
        replies = await client.replies("Logs", request)
    if error := stream_error(replies):
        raise CommandError(f"ERROR: {error}")
    for reply in replies:
        for line in reply["bytes"].decode().splitlines():
            client.print(f"{client.first_node}: {line}")


@command("dmesg")
async def dmesg(client: Client) -> None:
    with client.failing_as("error getting dmesg"):
        client.connect()
    with client.failing_as("error streaming results"):
        replies = await client.replies("Dmesg", {})
    if error := stream_error(replies):
        raise CommandError(f"1 error occurred:\n {error}")
    for reply in replies:
        client.stdout += f"{client.first_node}: ".encode() + reply["bytes"]


@command("mounts")
async def mounts(client: Client) -> None:
    rows = [["NODE", "FILESYSTEM", "SIZE(GB)", "USED(GB)", "AVAILABLE(GB)", "PERCENT USED", "MOUNTED ON"]]
    for node, message in await client.call_many("Mounts", "error getting mount information"):
        for each in (stat for stat in message.stats if stat.size):
            sizes = (f"{size / 1e9:.2f}" for size in (each.size, each.size - each.available, each.available))
            use = f"{100 - 100 * each.available / each.size:.2f}%"
            rows.append([node, each.filesystem, *sizes, use, each.mounted_on])
    client.print_table(rows)


@command("service")
async def service(client: Client) -> None:
    match client.arguments.words:
        case []:
            await _list_services(client)
        case [name] | [name, "status"]:
            await _show_service(client, name)
        case [name, "restart"]:
            with client.failing_as("error starting service"):
                messages = await client.call("ServiceRestart", {"id": name})
            client.print_table([["NODE", "RESPONSE"], *([client.node_of(each), each.resp] for each in messages)])
        case words:
            raise NotSimulatedError(f"talosctl service {' '.join(words)}")


async def _services(client: Client) -> list[tuple[str, Any]]:
    messages = await client.call_many("ServiceList", "error listing services")
    return [(node, each) for node, message in messages for each in message.services]


async def _list_services(client: Client) -> None:
    rows = [["NODE", "SERVICE", "STATE", "HEALTH", "LAST CHANGE", "LAST EVENT"]]
    for node, each in await _services(client):
        last = each.events.events[-1]
        rows.append([node, each.id, each.state, _health(each), _age(last), last.msg])
    client.print_table(rows)


async def _show_service(client: Client, name: str) -> None:
    rows = []
    for node, each in await _services(client):
        if each.id == name:
            rows += [["NODE", node], ["ID", name], ["STATE", each.state], ["HEALTH", _health(each)]]
            if each.health.last_message:
                rows.append(["LAST HEALTH MESSAGE", each.health.last_message])
            for index, event in enumerate(reversed(each.events.events)):
                rows.append(["" if index else "EVENTS", f"[{event.state}]: {event.msg} ({_age(event)})"])
    if not rows:
        raise CommandError(f'service "{name}" is not registered on any nodes')
    client.print_table(rows)


def _health(service: Any) -> str:
    if service.health.unknown:
        return "?"
    return "OK" if service.health.healthy else "Fail"


def _age(event: Any) -> str:
    """As Go prints a duration. It is negative if the machine's clock is ahead."""
    age = round(clock.timestamp() - event.ts.seconds)
    minutes, seconds = divmod(abs(age), 60)
    hours, minutes = divmod(minutes, 60)
    text = f"{hours}h{minutes}m{seconds}s".removeprefix("0h").removeprefix("0m" if not hours else "")
    return f"{'-' if age < 0 else ''}{text} ago"
