"""The program in the workload's pods. It calls the API through its Service, and reports to a ConfigMap.

Like client-go, it reads the CA once and the token for each request.
"""

import json
import os
import signal
import threading
import time
from pathlib import Path
from typing import Any

from .https import request, trusting
from .sampling import Sampler

ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
INTERVAL = 0.4
REPORT_INTERVAL = 2.0


def main(account: Path = ACCOUNT) -> None:
    server = os.environ["KUBERNETES_SERVICE_HOST"], int(os.environ["KUBERNETES_SERVICE_PORT"])
    context = trusting((account / "ca.crt").read_text())
    config_maps = f"/api/v1/namespaces/{(account / 'namespace').read_text().strip()}/configmaps"
    pod, started = os.environ["POD_NAME"], time.time()

    def call(method: str, name: str, body: object = None) -> Any:
        token = (account / "token").read_text().strip()
        return request(server, context, method, f"{config_maps}/{name}", body, token)

    def report() -> None:
        """Each report has the whole history, so one that fails or that a restore undoes loses nothing."""
        content = {"pod": pod, "started": started, "spans": sampler.spans()}
        try:
            call("PATCH", "reports", {"data": {f"{pod}.{started:.0f}": json.dumps(content)}})
        except OSError as error:
            print(f"{time.strftime('%H:%M:%S')} cannot report: {error}", flush=True)

    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    sampler = Sampler(lambda: call("GET", "kube-root-ca.crt"), INTERVAL)
    sampler.start()
    while not stopping.wait(REPORT_INTERVAL):
        threading.Thread(target=report, daemon=True).start()
    report()


if __name__ == "__main__":
    main()
