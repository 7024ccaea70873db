"""Calls to nodes, through talosctl."""

import json
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from .._base.certificates import ClientIdentity
from .._base.errors import ClockSkew, NothingArrived, Refusal, TalosError, Unreachable, Unreadable, certain
from .._base.parallel import in_parallel
from .._talos.client_configs import talosconfig
from .._talos.etcd import EtcdMember, EtcdStatus
from .._talos.machine import Access, Probe
from .program import Output, Piped, Program
from .talosctl_choice import NodeClients
from .transport import Transport

# A kind of resource, and perhaps an ID.
Query = tuple[str, str | None]
ApplyMode = Literal["auto", "no-reboot", "staged", "try"]

# Every other command counts as a write.
READS = (
    "get",
    "list",
    "read",
    "logs",
    "processes",
    "mounts",
    "dmesg",
    "containers",
    "etcd members",
    "etcd status",
    "etcd alarm list",
    "etcd snapshot",
)
NO_ANSWER = ("Unavailable", "DeadlineExceeded", "Canceled")
UNIMPLEMENTED = "Unimplemented"
NO_CONNECTION = ("Error while dialing", "authentication handshake failed")
# With TLS 1.3 a server judges the client's certificate after the client has begun to send. If it refuses it, talosctl
# may find the connection closed before it has read the alert that says why.
HUNG_UP = ("broken pipe", "connection reset by peer")
NOT_VALID_NOW = re.compile(r"current time ([\dTZ:+-]+) is (?:before|after) ([\dTZ:+-]+)")
# What follows these words is a config diff, which Talos does not redact.
DIFF = re.compile(r"(?:Config )?diff:.*", re.DOTALL)
LIST_HEADER = re.compile(r"NODE +NAME")
SHORT_CONTAINER_ID = 12
# The addresses are one argument, which Linux limits to 128 KiB. That is some 3,200 IPv6 addresses.
MOST_NODES_IN_A_CALL = 2000
# A row of `talosctl containers --kubernetes`, whose ID column reads `namespace/pod:container:ID`.
RUNNING_CONTAINER = re.compile(r" \S+/\S+:\S+:([0-9a-f]{12}) .* CONTAINER_RUNNING *$", re.MULTILINE)
OLDER_SERVER = re.compile(r"^WARNING: .* is older than client version .*$", re.MULTILINE)


class RpcError(Unreadable):
    """The node answered with an error. `code` is gRPC's name for it, such as NotFound."""

    def __init__(self, message: str, code: str) -> None:
        super().__init__(message)
        self.code = code


class NoOlderClient(RpcError):
    """A machine in maintenance mode needs an older talosctl, and none can be had."""

    def __init__(self, refusal: Refusal) -> None:
        [problem] = refusal.problems
        super().__init__(f"{problem.subject}: {problem.cause}", UNIMPLEMENTED)
        self.remedy = problem.remedy


class HungUp(Unreachable):
    """The node closed the connection without a reason. It may have refused the client certificate, or be restarting."""


@dataclass(frozen=True)
class Resource:
    id: str
    spec: Any = field(repr=False)


class TalosApi:
    def __init__(
        self,
        transport: Transport,
        talosctl: NodeClients | Program,
        identity: ClientIdentity,
        before_write: Callable[[], None] | None,
    ) -> None:
        """Without `before_write`, it only reads."""
        self.transport = transport
        self._talosctl = talosctl
        self._before_write = before_write
        self.use(identity)

    def use(self, identity: ClientIdentity) -> None:
        self._talosconfig = talosconfig("run", identity, endpoints=[])
        self.ca = identity.ca

    def call(
        self,
        target: str | Probe,
        *arguments: str | Piped,
        via: str | None = None,
        timeout: float = 60,
        talosctl: Program | None = None,
    ) -> Output:
        """Call a single node, since talosctl can hide a partial failure. Only maintenance mode uses `--insecure`."""
        address, in_maintenance = _address(target), _is_insecure(target)
        program = talosctl or self.program_for(address, in_maintenance=in_maintenance)
        if not _only_reads(arguments):
            certain(self._before_write)()
        if in_maintenance:
            arguments = (*arguments, "--insecure")
        nodes = [self.transport.locate(address)]
        output = self._run(program, arguments, via or address, nodes, timeout)
        # Only a failure tells that a machine in maintenance mode is too old for this client.
        is_too_old = output.code and in_maintenance and f"code = {UNIMPLEMENTED}" in output.stderr
        if is_too_old and (older := self._older_client(address, program)):
            output = self._run(older, arguments, address, nodes, timeout)
        if output.code:
            raise _failure(arguments, address, output.stderr)
        return output

    def program_for(self, address: str, *, in_maintenance: bool = False) -> Program:
        if isinstance(self._talosctl, NodeClients):
            return self._talosctl.program(address, in_maintenance=in_maintenance)
        return self._talosctl

    def _older_client(self, address: str, failed: Program) -> Program | None:
        if not isinstance(self._talosctl, NodeClients):
            return None
        try:
            return self._talosctl.switch_to_older(address, failed)
        except Refusal as refusal:
            raise NoOlderClient(refusal) from None

    def get(
        self, target: str | Probe, kind: str, resource_id: str | None = None, timeout: float = 60, namespace: str = ""
    ) -> list[Resource]:
        """Return the resources, or an empty list for an unknown ID. Without `namespace`, the kind's default is read."""
        options = ["--namespace", namespace] if namespace else []
        try:
            output = self.call(target, *_get(kind, resource_id), *options, timeout=timeout)
        except RpcError as error:
            if resource_id and error.code == "NotFound":
                return []
            raise
        return [resource for _, resource in _resources(output.stdout)]

    def spec(self, target: str | Probe, kind: str, resource_id: str | None = None) -> Any:
        return next((resource.spec for resource in self.get(target, kind, resource_id)), None)

    def get_from_many(
        self, via: str, addresses: Sequence[str], kind: str, resource_id: str | None = None
    ) -> dict[str, list[Resource]]:
        """Read many nodes in few processes, through a control plane. Nodes that did not answer are left out."""
        found: dict[str, list[Resource]] = {}
        for batch in _batches(addresses):
            found |= self._get_through(via, batch, (kind, resource_id))
        return found

    def _get_through(self, via: str, addresses: Sequence[str], query: Query) -> dict[str, list[Resource]]:
        # talosctl looks the kind up on the first node, and gives nothing if that one is down.
        nodes = list(dict.fromkeys([via, *addresses]))
        output = self._run(self.program_for(via), _get(*query), via, nodes, timeout=60 + len(nodes))
        found: dict[str, list[Resource]] = {address: [] for address in nodes} if output.code == 0 else {}
        for address, resource in _resources(output.stdout):
            found.setdefault(address, []).append(resource)
        return found

    def lines_from_many(self, via: str, addresses: Sequence[str], command: str) -> dict[str, list[str]]:
        """Run a command that prints a table in few processes. Return each node's rows, without the column NODE."""
        nodes = {self.transport.locate(address): address for address in addresses}
        found: dict[str, list[str]] = {}
        for table in self._tables_through(via, list(nodes), [command]):
            for line in table.splitlines():
                node, _, row = line.partition(" ")
                if node in nodes:
                    found.setdefault(nodes[node], []).append(row.strip())
        return found

    def _tables_through(self, via: str, nodes: Sequence[str], arguments: Sequence[str]) -> Iterator[str]:
        for batch in _batches(nodes):
            yield self._run(self.program_for(via), arguments, via, batch, timeout=20 + len(batch)).stdout

    def get_each(
        self, via: str | None, requests: Collection[tuple[str | Probe, Query]]
    ) -> dict[tuple[str | Probe, Query], list[Resource]]:
        """Run one process for each query through a control plane, and one more for each node that it missed."""
        asked: dict[Query, list[str]] = {}
        for target, query in requests:
            if via and not _is_insecure(target):
                asked.setdefault(query, []).append(_address(target))
        batches = in_parallel(lambda query: self.get_from_many(certain(via), asked[query], *query), asked)

        def read(request: tuple[str | Probe, Query]) -> list[Resource]:
            batched = batches.get(request[1], {}).get(_address(request[0]))
            return self.get(request[0], *request[1]) if batched is None else batched

        return in_parallel(read, requests)

    def apply_config(self, target: Probe, config: str, mode: ApplyMode, *options: str, timeout: float = 180) -> None:
        if target.access is Access.MAINTENANCE:
            # The machine that was inspected is the only one that may get the keys.
            options = (*options, "--cert-fingerprint", target.fingerprint)
        self.call(target, "apply-config", "--mode", mode, "--file", Piped(config), *options, timeout=timeout)

    def boot_id(self, address: str) -> str:
        return self.call(address, "read", "/proc/sys/kernel/random/boot_id", timeout=20).stdout.strip()

    def list_folder(self, address: str, path: str) -> list[str]:
        """Return the names in a folder, or an empty list if it does not exist."""
        try:
            output = self.call(address, "list", path)
        except RpcError as error:
            if "no such file or directory" in str(error):
                return []
            raise
        lines = output.stdout.splitlines()
        # talosctl prints either a table, or bare names. Before 1.14 the table's header follows those.
        if lines and LIST_HEADER.fullmatch(lines[0]):
            lines = [row["NAME"] for row in parse_table(output.stdout)]
        return [name for name in lines if name not in ("", ".") and not LIST_HEADER.fullmatch(name)]

    def list_on_many(self, via: str, addresses: Sequence[str], path: str) -> list[dict[str, str]]:
        """Return the rows of `list --long` for many nodes, from few processes. Nodes that did not answer have none."""
        nodes = [self.transport.locate(address) for address in addresses]
        tables = self._tables_through(via, nodes, ["list", path, "--long"])
        return [row for table in tables for row in parse_table(table)]

    def running_containers(self, address: str) -> set[str]:
        """Return the IDs of the pods' running containers, which Talos cuts to SHORT_CONTAINER_ID characters."""
        return set(RUNNING_CONTAINER.findall(self.call(address, "containers", "--kubernetes").stdout))

    def service_states(self, address: str) -> dict[str, str]:
        """Return each service's state, such as `Running` or `Failed`. The `service` resource omits stopped ones."""
        return {row["SERVICE"]: row["STATE"] for row in parse_table(self.call(address, "service", timeout=20).stdout)}

    def etcd_members(self, address: str) -> list[EtcdMember]:
        rows = parse_table(self.call(address, "etcd", "members", timeout=20).stdout)
        return [
            EtcdMember(row["ID"], row["HOSTNAME"], tuple(row["PEER URLS"].split(",")), row["LEARNER"] == "true")
            for row in rows
        ]

    def etcd_status(self, address: str, via: str) -> EtcdStatus:
        output = self.call(address, "etcd", "status", via=via, timeout=20)
        for row in parse_table(output.stdout):
            return EtcdStatus.parse(row)
        raise _failure(("etcd", "status"), address, output.stderr)

    def etcd_alarms(self, address: str) -> list[str]:
        rows = parse_table(self.call(address, "etcd", "alarm", "list", timeout=20).stdout)
        return [f"{row['ALARM']} on member {row['MEMBER']}" for row in rows]

    def _run(
        self, talosctl: Program, arguments: Sequence[str | Piped], endpoint: str, nodes: Sequence[str], timeout: float
    ) -> Output:
        endpoint = self.transport.locate(endpoint)
        connection = ("--talosconfig", Piped(self._talosconfig), "--endpoints", endpoint, "--nodes", ",".join(nodes))
        return self.transport.call_talos(talosctl, [*arguments, *connection], timeout)


def parse_table(text: str) -> list[dict[str, str]]:
    """Cells can be empty or hold spaces, so they are cut at the headings' columns."""
    header, *rows = text.splitlines() or [""]
    headings = list(re.finditer(r"\S+(?: \S+)*", header))
    ends = [*(heading.start() for heading in headings[1:]), None]
    return [
        {heading[0]: row[heading.start() : end].strip() for heading, end in zip(headings, ends, strict=True)}
        for row in rows
        if row.strip()
    ]


def _batches(addresses: Sequence[str]) -> Iterator[Sequence[str]]:
    for start in range(0, len(addresses), MOST_NODES_IN_A_CALL):
        yield addresses[start : start + MOST_NODES_IN_A_CALL]


def _address(target: str | Probe) -> str:
    return target if isinstance(target, str) else target.address


def _is_insecure(target: str | Probe) -> bool:
    return isinstance(target, Probe) and target.access is Access.MAINTENANCE


def _only_reads(arguments: Sequence[str | Piped]) -> bool:
    return list(arguments) == ["service"] or any(list(arguments[: len(each)]) == each for each in map(str.split, READS))


def _get(kind: str, resource_id: str | None) -> list[str]:
    return ["get", kind, *([resource_id] if resource_id else []), "--output", "json"]


def _resources(text: str) -> Iterator[tuple[str, Resource]]:
    """The output is JSON objects one after another, not an array."""
    decoder, position = json.JSONDecoder(), text.find("{")
    while position >= 0:
        item, end = decoder.raw_decode(text, position)
        yield item["node"], Resource(str(item["metadata"]["id"]), item["spec"])
        position = text.find("{", end)


def _failure(arguments: Sequence[str | Piped], address: str, stderr: str) -> TalosError:
    codes = re.findall(r"code = (\w+)", stderr)
    stderr = OLDER_SERVER.sub("", stderr)
    cause = re.sub(r"rpc error: code = \w+ desc = |\d+ errors? occurred:|\t\* ", "", DIFF.sub("", stderr))
    operation = " ".join(word for word in arguments[:2] if isinstance(word, str) and not word.startswith("-"))
    message = f"talosctl {operation} failed on {address}: {' '.join(cause.split())}"
    code = codes[-1] if codes else "Unknown"
    # With any other code, the words are the node's own, about a connection of its own.
    if any(words in stderr for words in HUNG_UP) and (not codes or code in NO_ANSWER) and not _never_left(stderr):
        return HungUp(f"{message}. The node is restarting its API, or does not accept this client certificate")
    if code not in NO_ANSWER:
        return RpcError(message, code)
    if times := NOT_VALID_NOW.search(stderr):
        now, limit = map(datetime.fromisoformat, times.groups())
        return ClockSkew(address, (limit - now).total_seconds())
    if "tls: expired certificate" in stderr:
        return NothingArrived(f"{message}. Either the clocks differ by over an hour, or the credentials have expired")
    return (NothingArrived if _never_left(stderr) else Unreachable)(message)


def _never_left(stderr: str) -> bool:
    return any(words in stderr for words in NO_CONNECTION)
