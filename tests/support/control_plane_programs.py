"""The real API server and controller manager, started anew on loopback for each set of flags that they are to judge."""

import json
import os
import socket
import ssl
import subprocess
from contextlib import contextmanager, suppress
from itertools import count

import urllib3
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from lab.kube.programs import flags as as_arguments
from lab.kube.servers import kubeconfig_for
from lab.programs import command
from support.lab import wait_until

TOKEN = "only-for-this-test"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Program:
    def __init__(self, process, log):
        self._process, self._log = process, log

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def outcome(self, probe):
        """Wait until the probe says something, and return that, or `exits`."""
        return wait_until(lambda: "exits" if self._process.poll() is not None else probe(), f"the end of {self._log}")


class Api:
    def __init__(self, port, certificate):
        self.url, self.certificate = f"https://127.0.0.1:{port}", certificate

    def call(self, method, path, body=None):
        """Return the status and the body. The status is None while nothing answers."""
        with suppress(urllib3.exceptions.HTTPError, OSError):
            tls = ssl.create_default_context(cafile=self.certificate)
            with urllib3.PoolManager(ssl_context=tls, retries=False, timeout=30) as pool:
                answer = pool.request(method, self.url + path, json=body, headers={"Authorization": f"Bearer {TOKEN}"})
                return answer.status, answer.data
        return None, b""

    def items(self, path):
        return json.loads(self.call("GET", path)[1])["items"]

    def is_ready(self):
        return self.call("GET", "/readyz")[0] == 200


class ControlPlane:
    def __init__(self, folder):
        self.folder, self._runs, self._etcd = folder, count(), f"http://127.0.0.1:{free_port()}"
        key = ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
        )
        (folder / "account.key").write_bytes(key)
        (folder / "tokens.csv").write_text(f"{TOKEN},admin,admin,system:masters\n")

    @contextmanager
    def _running(self, name, flags):
        log = self.folder / f"{name}-{next(self._runs)}.log"
        environment = {"HOME": str(self.folder), "PATH": os.defpath}
        with log.open("wb") as output:
            arguments = [command(name), *as_arguments(flags)]
            process = subprocess.Popen(arguments, stdout=output, stderr=output, cwd=self.folder, env=environment)
        try:
            yield Program(process, log)
        finally:
            process.kill()
            process.wait()

    def etcd(self):
        peer = f"http://127.0.0.1:{free_port()}"
        flags = {"listen-client-urls": self._etcd, "advertise-client-urls": self._etcd, "unsafe-no-fsync": "true"}
        flags |= {"listen-peer-urls": peer, "initial-advertise-peer-urls": peer, "initial-cluster": f"default={peer}"}
        return self._running("etcd", flags)

    @contextmanager
    def api_server(self, flags):
        port = free_port()
        own = {
            "bind-address": "127.0.0.1",
            "secure-port": port,
            "cert-dir": self.folder,
            "etcd-servers": self._etcd,
            "etcd-prefix": f"/{next(self._runs)}",
            "token-auth-file": "tokens.csv",
            "service-account-issuer": "https://issuer.invalid",
            "service-account-key-file": "account.key",
            "service-account-signing-key-file": "account.key",
            "enable-priority-and-fairness": "false",
        }
        # It compares the families only if it writes its address into Endpoints, which may not hold a loopback address.
        if "advertise-address" not in flags:
            own |= {"advertise-address": "127.0.0.1", "endpoint-reconciler-type": "none"}
        with self._running("kube-apiserver", own | flags) as program:
            yield program, Api(port, self.folder / "apiserver.crt")

    def server_verdict(self, flags):
        """Return `exits`, `no addresses` if a Service cannot get one of each family, or `runs`."""
        with self.api_server(flags) as (program, api):
            if program.outcome(api.is_ready) == "exits":
                return "exits"
            spec = {"ports": [{"port": 80}], "ipFamilyPolicy": "PreferDualStack"}
            status, _ = api.call(
                "POST", "/api/v1/namespaces/default/services", {"metadata": {"name": "a"}, "spec": spec}
            )
            return "runs" if status == 201 else "no addresses"

    def manager_verdict(self, api, flags, nodes):
        """Let it win an election. Return `exits`, `no addresses` if a Node gets no subnet, or `runs`."""
        run = next(self._runs)
        api.call("DELETE", "/api/v1/nodes")
        for index in range(nodes):
            assert api.call("POST", "/api/v1/nodes", {"metadata": {"name": f"run{run}-{index}"}})[0] == 201
        kubeconfig = kubeconfig_for(
            {"server": api.url, "certificate-authority": str(api.certificate)}, {"token": TOKEN}
        )
        (self.folder / "kubeconfig").write_text(json.dumps(kubeconfig))
        own = {"kubeconfig": "kubeconfig", "secure-port": 0, "leader-elect-resource-name": f"run{run}", "v": 1}
        controllers = ",".join(filter(None, [flags.get("controllers"), "node-ipam-controller"]))

        def allocation():
            log = program.log
            if any("node-ipam-controller" in line and "Warning: " in line for line in log.splitlines()):
                return "runs"
            if all(node["spec"].get("podCIDRs") for node in api.items("/api/v1/nodes")):
                return "runs"
            return "no addresses" if "failed to allocate" in log or "Failed to update node PodCIDR" in log else None

        with self._running("kube-controller-manager", own | flags | {"controllers": controllers}) as program:
            return program.outcome(allocation)
