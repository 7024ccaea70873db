"""The background process that renews a run's Lease. It reads its request, with the client key, from standard input."""

import json
import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Any

from ..._base.errors import TalosError
from ..._clients.processes import is_running

SECONDS_BETWEEN_CHECKS = 0.1


def main() -> None:
    request = json.load(sys.stdin)
    if os.fork():
        return
    pid_file, own_pid = Path(request["pid_file"]), str(os.getpid())
    pid_file.write_text(own_pid)
    # The task that started this process goes on once standard error is closed.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
    # In a thread, so that a request which hangs cannot keep this process alive after the run.
    renewer = Thread(target=_renew, args=(request,), daemon=True)
    renewer.start()
    with suppress(FileNotFoundError):
        while renewer.is_alive() and is_running(request["run_pid"]) and pid_file.read_text() == own_pid:
            time.sleep(SECONDS_BETWEEN_CHECKS)


def _renew(request: dict[str, Any]) -> None:
    interval = request["duration"] / 3
    time.sleep(interval)
    # Most runs end before the first renewal, and need not spend half a second on these imports.
    from ..._base.certificates import ClientIdentity
    from ..._base.proxy import ProxyAddress
    from ..._clients.kubernetes import Kubernetes
    from ..._clients.transport import Transport
    from .lease import Lease

    identity = ClientIdentity(**{part: pem.encode() for part, pem in request["identity"].items()})
    transport = Transport().through(ProxyAddress.parse(request["proxy"])) if request["proxy"] else Transport()
    kubernetes = Kubernetes(transport, request["endpoint"], lambda: request["servers"], identity, claim=lambda: None)
    lease = Lease(kubernetes, request["holder"], request["run_pid"], request["duration"])
    while True:
        # The API is away while an only control plane reboots.
        with suppress(TalosError):
            lease.renew()
        time.sleep(interval)


if __name__ == "__main__":
    main()
