"""The commands that pull images, upgrade a machine or take it down. None of them waits for the machine."""

from __future__ import annotations

from grpclib import GRPCError, Status

from lab import clock
from lab.factory import minor
from lab.memory.talosctl.arguments import NotSimulatedError
from lab.memory.talosctl.client import FROM_NODE, Client, CommandError, command, failing_as
from lab.talos.apid import describe
from lab.talos.call import Reply

NAMESPACES = {"system": "NS_SYSTEM", "cri": "NS_CRI"}
# The first minor version whose client and nodes have ImageService and LifecycleService.
LIFECYCLE_API = 13


async def _begin(client: Client) -> None:
    if client.arguments.switch("wait", default=True):
        raise NotSimulatedError("talosctl's own wait for a machine; pass --wait=false")
    await client.check_version()


@command("reboot", "mode", "wait")
async def reboot(client: Client) -> None:
    await _begin(client)
    with client.failing_as("error executing reboot", "error executing reboot on node {node}"):
        await client.call("Reboot", {"mode": client.arguments.text("mode", "default").upper()})


@command("shutdown", "force", "wait")
async def shutdown(client: Client) -> None:
    await _begin(client)
    with client.failing_as("error executing shutdown", "error executing shutdown on node {node}"):
        await client.call("Shutdown", {"force": client.arguments.switch("force")})


@command("rollback")
async def rollback(client: Client) -> None:
    with client.failing_as("error executing rollback", "error executing rollback on node {node}"):
        await client.call("Rollback")


@command("reset", "graceful", "reboot", "wait", "system-labels-to-wipe", "user-disks-to-wipe")
async def reset(client: Client) -> None:
    await _begin(client)
    arguments = client.arguments
    labels = arguments.items("system-labels-to-wipe")
    request = {
        "graceful": arguments.switch("graceful", default=True),
        "reboot": arguments.switch("reboot"),
        "system_partitions_to_wipe": [{"label": each, "wipe": True} for each in labels],
        "user_disks_to_wipe": arguments.items("user-disks-to-wipe"),
    }
    with client.failing_as("error executing reset", "error executing reset on node {node}"):
        await client.call("Reset", request)


@command("wipe disk", "method", "insecure")
async def wipe_disk(client: Client) -> None:
    method = client.arguments.text("method", "FAST")
    devices = [{"device": name, "method": method} for name in client.arguments.words]
    with client.failing_as("error wiping device", "error wiping device on node {node}"):
        await client.replies("storage.StorageService.BlockDeviceWipe", {"devices": devices})


@command("image pull", "namespace")
async def pull(client: Client) -> None:
    (reference,), namespace = client.arguments.words, client.arguments.text("namespace", "cri")
    if client.minor >= LIFECYCLE_API:
        try:
            await _pull(client, reference, namespace)
        except GRPCError as error:
            if error.status is not Status.UNIMPLEMENTED:
                raise _from_node(client, error) from None
        else:
            return
    with client.failing_as("error pulling image", "error pulling image on node {node}"):
        await client.call("ImagePull", {"namespace": NAMESPACES[namespace], "reference": reference})


@command("upgrade", "image", "reboot-mode", "wait", "force", "stage", "preserve", "legacy", "drain", "no-reboot")
async def upgrade(client: Client) -> None:
    arguments = client.arguments
    if client.minor < LIFECYCLE_API:
        for flag in sorted(arguments.flags.keys() & {"legacy", "drain", "no-reboot"}):
            raise CommandError(f"unknown flag: --{flag}")
    elif not arguments.switch("legacy"):
        with (
            failing_as("error checking Talos version compatibility"),
            client.failing_as("error getting server versions", "{node}: error getting server version"),
        ):
            (node,) = await client.call("Version")
        if minor(node.version.tag) >= LIFECYCLE_API:
            await _install(client)
            return
    if client.minor >= LIFECYCLE_API and arguments.switch("drain", default=True):
        raise NotSimulatedError("talosctl's own drain, which makes it wait; pass --drain=false")
    await _begin(client)
    request = {flag: arguments.switch(flag) for flag in ("force", "stage", "preserve")}
    mode = arguments.text("reboot-mode", "default").upper()
    with client.failing_as("error performing upgrade", f"{FROM_NODE}: error performing upgrade"):
        messages = await client.call("Upgrade", {**request, "image": arguments.text("image"), "reboot_mode": mode})
    rows = [[client.node_of(each), each.ack, f"{clock.now():%F %T %z UTC}"] for each in messages]
    client.print_table([["NODE", "ACK", "STARTED"], *rows])


async def _install(client: Client) -> None:
    if not client.arguments.switch("no-reboot"):
        raise NotSimulatedError("talosctl's own reboot after an upgrade; pass --no-reboot")
    (node,), reference = client.nodes, client.arguments.text("image")
    try:
        await _pull(client, reference, "system")
    except GRPCError as error:
        raise CommandError(f"error pulling upgrade image: {_from_node(client, error)}") from None
    request = {"containerd": _containerd("system"), "source": {"image_name": reference}}
    try:
        replies = await client.replies("machine.LifecycleService.Upgrade", request, node)
    except GRPCError as error:
        raise CommandError(f"error during upgrade: {_from_node(client, error)}") from None
    *said, last = (each["progress"] for each in replies)
    client.stderr += "".join(f"{node}: {each['message']}\n" for each in said)
    if last["exit_code"]:
        raise CommandError(f"error during upgrade: node {node}: upgrade failed with exit code {last['exit_code']}")


async def _pull(client: Client, reference: str, namespace: str) -> None:
    (node,) = client.nodes
    request = {"containerd": _containerd(namespace), "image_ref": reference}
    await client.replies("machine.ImageService.Pull", request, node)


def _containerd(namespace: str) -> Reply:
    return {"driver": "CRI", "namespace": NAMESPACES[namespace]}


def _from_node(client: Client, error: GRPCError) -> CommandError:
    return CommandError(f"error from node {client.nodes[0]}: {describe(error)}")
