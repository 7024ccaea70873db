"""The commands about a machine's files, services and containers."""

from __future__ import annotations

from lab.memory.talosctl.arguments import NotSimulatedError
from lab.memory.talosctl.client import Client, CommandError, command, failing_as
from lab.talos.call import Reply


def _stream_error(replies: list[Reply]) -> str:
    """apid reports a node's failure as a message of the stream."""
    return next((each["metadata"]["error"] for each in replies if "error" in each.get("metadata", {})), "")


async def download(client: Client, method: str, request: Reply) -> bytes:
    with failing_as("error reading file"):
        client.connect()
    with failing_as("error reading"):
        replies = await client.replies(method, request)
        if error := _stream_error(replies):
            raise CommandError(error)
    return b"".join(each["bytes"] for each in replies)


@command("read")
async def read(client: Client) -> None:
    client.stdout += await download(client, "Read", {"path": client.arguments.words[0]})


@command("logs")
async def logs(client: Client) -> None:
    with client.failing_as("error fetching logs"):
        client.connect()
    with client.failing_as("error getting logs"):
        replies = await client.replies(
            "Logs", {"namespace": "system", "id": client.arguments.words[0], "tail_lines": -1}
        )
    if error := _stream_error(replies):
        raise CommandError(f"ERROR: {error}")
    for reply in replies:
        for line in reply["bytes"].decode().splitlines():
            client.print(f"{client.first_node}: {line}")


@command("list")
async def list_files(client: Client) -> None:
    request = {"root": next(iter(client.arguments.words), "/"), "recursion_depth": 1}
    with client.failing_as("error fetching logs"):
        client.connect()
    with client.failing_as("error streaming results"):
        replies = await client.replies("List", request)
    error, files = _stream_error(replies), [each for each in replies if "name" in each]
    if any("metadata" in each for each in files):
        client.print_table(
            [["NODE", "NAME"], *([each["metadata"]["hostname"], each["relative_name"]] for each in files)]
        )
    else:
        for each in files:
            client.print(each["relative_name"])
        # Before 1.14 the header of the empty table follows the bare names.
        if not client.calls_each_node:
            client.print_table([["NODE", "NAME"]])
    if error:
        raise CommandError(f"1 error occurred:\n {error}")


@command("containers", "kubernetes")
async def containers(client: Client) -> None:
    request = {"namespace": "system"}
    if client.arguments.switch("kubernetes"):
        request = {"namespace": "k8s.io", "driver": "CRI"}
    with client.failing_as("error getting container list"):
        messages = await client.call("Containers", request)
    rows = [["NODE", "NAMESPACE", "ID", "IMAGE", "PID", "STATUS"]]
    for message in messages:
        for each in sorted(message.containers, key=lambda container: container.id):
            shown = each.id if each.id == each.pod_id else f"└─ {each.id}"
            rows.append([client.node_of(message), each.namespace, shown, each.image, each.pid, each.status])
    client.print_table(rows)


@command("processes")
async def processes(client: Client) -> None:
    rows = [["NODE", "PID", "STATE", "THREADS", "CPU-TIME", "VIRTMEM", "RESMEM", "LABEL", "COMMAND"]]
    with client.failing_as(""):
        messages = await client.call("Processes")
    for message in messages:
        for each in message.processes:
            rows.append([client.node_of(message), each.pid, each.state, "0", "0.00", "0 B", "0 B", "", each.args])
    client.print_table(rows, padding=2)


@command("restart")
async def restart(client: Client) -> None:
    with client.failing_as("error restarting process", "error restarting process on node {node}"):
        await client.call("Restart", {"namespace": "system", "id": client.arguments.words[0]})


@command("service")
async def service(client: Client) -> None:
    match client.arguments.words:
        case []:
            await _list_services(client)
        case [name, "restart"]:
            with client.failing_as("error starting service"):
                messages = await client.call("ServiceRestart", {"id": name})
            client.print_table([["NODE", "RESPONSE"], *([client.node_of(each), each.resp] for each in messages)])
        case words:
            raise NotSimulatedError(f"talosctl service {' '.join(words)}")


async def _list_services(client: Client) -> None:
    with client.failing_as("error listing services"):
        messages = await client.call("ServiceList")
    rows = [["NODE", "SERVICE", "STATE", "HEALTH", "LAST CHANGE", "LAST EVENT"]]
    for message in messages:
        for each in message.services:
            health = "OK" if each.health.healthy else "Fail"
            if each.health.unknown:
                health = "?"
            rows.append([client.node_of(message), each.id, each.state, health, "0s ago", each.events.events[-1].msg])
    client.print_table(rows)
