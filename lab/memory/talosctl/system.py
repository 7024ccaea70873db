"""The commands about a machine's files, services and containers."""

from __future__ import annotations

from datetime import datetime

from grpclib import GRPCError

from lab import clock
from lab.memory.talosctl.client import Client, CommandError, command, failing_as
from lab.talos.call import Reply

HALF_YEAR = 6 * 30 * 24 * 3600


def stream_error(replies: list[Reply]) -> str:
    """apid reports a node's failure as a message of the stream."""
    return next((each["metadata"]["error"] for each in replies if "error" in each.get("metadata", {})), "")


async def download(client: Client, method: str, request: Reply) -> bytes:
    with failing_as("error reading file"):
        client.connect()
    with failing_as("error reading"):
        replies = await client.replies(method, request)
        if error := stream_error(replies):
            raise CommandError(error)
    return b"".join(each["bytes"] for each in replies)


@command("read")
async def read(client: Client) -> None:
    client.stdout += await download(client, "Read", {"path": client.arguments.words[0]})


@command("list", "long")
async def list_files(client: Client) -> None:
    request = {"root": next(iter(client.arguments.words), "/"), "recursion_depth": 1}
    if client.arguments.switch("long"):
        await _list_long(client, request)
        return
    with client.failing_as("error fetching logs"):
        client.connect()
    with client.failing_as("error streaming results"):
        replies = await client.replies("List", request)
    error, files = stream_error(replies), [each for each in replies if "name" in each]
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


async def _list_long(client: Client, request: Reply) -> None:
    """Each node's files are printed, whatever the others answer. Times are local, and have a year only when old."""
    with client.failing_as("error fetching logs"):
        client.connect()
    rows, errors = [["NODE", "MODE", "UID", "GID", "SIZE(B)", "LASTMOD", "LABEL", "NAME"]], []
    for node in client.nodes if client.calls_each_node else [None]:
        try:
            replies = await client.replies("List", request, node)
        except GRPCError as error:
            errors.append(f"error from node {node}: rpc error: {error.message}")
            continue
        errors += filter(None, [stream_error(replies)])
        for each in (each for each in replies if "name" in each):
            modified, is_recent = (
                datetime.fromtimestamp(each["modified"]).astimezone(),
                clock.timestamp() - each["modified"] < HALF_YEAR,
            )
            when = f"{modified:%b %e %H:%M:%S}" if is_recent else f"{modified:%b %e %Y %H:%M}"
            host = each.get("metadata", {}).get("hostname") or node or client.first_node
            mode = "drwx------" if each["is_dir"] else "-rwx------"
            rows.append([host, mode, "0", "0", each["size"], when, "", each["relative_name"]])
    client.print_table(rows)
    if errors:
        raise CommandError("\n".join(errors))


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
