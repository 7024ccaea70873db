"""Runs one talosctl command line against an in-memory site."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from grpclib import GRPCError

from lab.memory import memo
from lab.memory.network import MemoryBlock
from lab.memory.talosctl import etcd, lifecycle, logs, resources, system
from lab.memory.talosctl.arguments import Arguments, NotSimulatedError
from lab.memory.talosctl.client import COMMANDS, Client, Command, CommandError
from lab.site import Site
from lab.talos.apid import describe

# Importing these fills the table of commands.
COMMAND_MODULES = (etcd, lifecycle, logs, resources, system)


async def run(
    site: Site, block: MemoryBlock, program: Path, argv: Sequence[str], piped: Mapping[str, bytes]
) -> memo.Outcome:
    """`program` is the real talosctl that would have run; the interpreter behaves as its version does."""
    arguments = Arguments.parse(argv, piped)
    command = _take_command(arguments)
    client = Client(site, block, program, _version(program), arguments)
    code = 1
    try:
        await client.wait_for_silent_endpoints()
        await command.handler(client)
        client.stderr += "".join(f"{each}\n" for each in client.late_errors)
        code = int(bool(client.late_errors))
    except GRPCError as error:
        client.stderr += f"{describe(error)}\n"
    except CommandError as error:
        client.stderr += f"{error}\n"
    return code, bytes(client.stdout), client.stderr.encode()


def _take_command(arguments: Arguments) -> Command:
    for length in (1, 2, 3):
        name = tuple(arguments.words[:length])
        if command := COMMANDS.get(name):
            if unknown := arguments.flags.keys() - command.flags:
                raise NotSimulatedError(f"talosctl {' '.join(name)} --{min(unknown)}")
            del arguments.words[:length]
            return command
    raise NotSimulatedError(f"talosctl {' '.join(arguments.words)}")


@functools.cache
def _version(program: Path) -> str:
    printed = memo.run([program, "version", "--client", "--short"]).stdout.decode()
    return str(re.findall(r"v\d+\.\d+\.\d+\S*", printed)[0])
