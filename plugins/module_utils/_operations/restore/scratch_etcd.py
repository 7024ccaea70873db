"""Restoring a snapshot into an etcd of our own, which opens no port and lives in a private folder."""

import json
from base64 import b64decode
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from ..._base.errors import TalosError
from ..._base.waiting import wait_for
from ..._clients.program import Program

# etcd takes these for the names of socket files in its working directory.
CLIENTS, PEERS = "unix://localhost:1", "unix://localhost:2"
MEMBER = ("--name=scratch", "--data-dir=data", f"--initial-advertise-peer-urls={PEERS}")
MEMBERS = f"--initial-cluster=scratch={PEERS}"
LISTEN = (f"--listen-peer-urls={PEERS}", f"--listen-client-urls={CLIENTS}", f"--advertise-client-urls={CLIENTS}")
TIMEOUT = 600


class NotRestored(TalosError):
    """The snapshot did not restore. The message is etcd's own."""


@dataclass(frozen=True)
class Served:
    revision: int
    values: Mapping[str, bytes] = field(repr=False)


class ScratchEtcd:
    def __init__(self, environment: Mapping[str, str]) -> None:
        # The user's own settings may name a real etcd.
        clean = {name: value for name, value in environment.items() if not name.startswith("ETCD")}
        self._server, self._client, utility = (
            Program(name, "It comes with etcd.", clean) for name in ("etcd", "etcdctl", "etcdutl")
        )
        # From 3.6 on, only etcdutl restores.
        self._restorer = utility if utility.is_installed else self._client

    @property
    def is_installed(self) -> bool:
        return self._server.is_installed and self._client.is_installed

    def read(self, snapshot: bytes, prefix: str, scratch: Path) -> Served:
        with TemporaryDirectory(dir=scratch) as name:
            folder, log = Path(name), Path(name, "log")
            (folder / "snapshot").write_bytes(snapshot)
            _run(self._restorer, folder, "snapshot", "restore", "snapshot", *MEMBER, MEMBERS)
            with self._server.serving([*MEMBER, MEMBERS, *LISTEN], folder, log) as server:

                def blocker() -> str | None:
                    if server.poll() is not None:
                        raise NotRestored(f"etcd ended with: {_last_line(log.read_text(errors='replace'))}")
                    output = self._client.run([f"--endpoints={CLIENTS}", "endpoint", "health"], folder=folder)
                    return "it is starting" if output.code else None

                wait_for("the scratch etcd", blocker, TIMEOUT, lambda _message: None)
                options = (f"--endpoints={CLIENTS}", f"--command-timeout={TIMEOUT}s", "--write-out=json")
                answer = json.loads(_run(self._client, folder, "get", "--prefix", prefix, *options))
        values = {b64decode(each["key"]).decode(): b64decode(each.get("value", "")) for each in answer.get("kvs", ())}
        return Served(answer["header"]["revision"], values)


def _run(program: Program, folder: Path, *arguments: str) -> str:
    output = program.run(arguments, TIMEOUT, folder)
    if output.code:
        raise NotRestored(f"{program.name} said: {_last_line(output.stderr)}")
    return output.stdout


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2][:300]
