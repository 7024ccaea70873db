"""Keeping a run's Lease renewed between its tasks, and during those that never touch it: hooks, Helm and pauses.

Each task is a process of its own, so this takes a background process. That process ends when the run does, or when
the run's PID file no longer names it.
"""

import json
import os
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path
from urllib.parse import urlsplit

from ..._base.certificates import ClientIdentity
from ..._base.controller import Controller
from ..._base.errors import TalosError
from ..._clients.processes import is_running
from ..._inventory.cluster import Cluster, url_host
from ..._talos.machine_config import API_SERVER_PORT
from . import lease_renewal

# What Python may need in order to start. The rest of the environment may hold secrets.
INHERITED = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "PYTHONHOME", "PYTHONDONTWRITEBYTECODE")


class LeaseKeeper:
    def __init__(self, cluster: Cluster, controller: Controller) -> None:
        self._cluster = cluster
        self._controller = controller
        self._pid_file = controller.scratch / f"{cluster.name}.lease-keeper.pid"

    @property
    def is_running(self) -> bool:
        pid = self._pid_file.read_text() if self._pid_file.exists() else ""
        return pid.isdecimal() and is_running(int(pid))

    def start(self, identity: ClientIdentity) -> None:
        """A process that is running already gives way to the new one."""
        proxy = self._cluster.settings.proxy
        request = {
            "pid_file": str(self._pid_file),
            "run_pid": self._controller.pid,
            "holder": self._controller.run_id,
            "duration": self._cluster.settings.lock_timeout,
            "endpoint": self._cluster.settings.endpoint,
            "proxy": proxy.secret_url if proxy else None,
            "servers": self._servers(),
            "identity": {part: pem.decode() for part, pem in asdict(identity).items()},
        }
        done = subprocess.run(
            [sys.executable, "-P", "-m", lease_renewal.__name__],
            input=json.dumps(request),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            env=_environment(),
            # Ansible ends a task's whole process group.
            start_new_session=True,
            check=False,
        )
        if not self.is_running or done.returncode:
            raise TalosError(f"The process that renews the Lease did not start: {done.stderr.strip()}")

    def use(self, identity: ClientIdentity) -> None:
        """Go on with new credentials, since a rotation of the CA voids the old ones."""
        if self.is_running:
            self.start(identity)

    def stop(self) -> None:
        self._pid_file.unlink(missing_ok=True)

    def _servers(self) -> list[str]:
        """Return the API servers to try when the endpoint does not answer."""
        ports = dict.fromkeys([API_SERVER_PORT, urlsplit(self._cluster.settings.endpoint).port or API_SERVER_PORT])
        return [f"https://{url_host(node.address)}:{port}" for port in ports for node in self._cluster.controlplanes]


def _environment() -> dict[str, str]:
    # Ansible finds collections in folders that are not on Python's own path.
    collections = Path(__file__).parents[__name__.count(".")]
    inherited = {name: os.environ[name] for name in INHERITED if name in os.environ}
    return {**inherited, "PYTHONPATH": os.pathsep.join([str(collections), *filter(None, sys.path)])}
