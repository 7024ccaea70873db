"""Reading machines with talosctl."""

import os
import socket
import subprocess
from typing import Any

import yaml

from conformance.errors import Failure
from conformance.folder import RunFolder
from conformance.inventory import Host

APID_PORT = 50000


class Talos:
    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder

    def client_version(self) -> str:
        return self._run("version", "--client", "--short").split()[-1]

    def maintenance_problem(self, host: Host) -> str | None:
        """Return why the host is not blank. Each of its addresses that answers must be in maintenance mode."""
        addresses = [address for address in dict.fromkeys([host.address, host.maintenance_address]) if address]
        listening = [address for address in addresses if _listens(address)]
        if not listening:
            return f"{host.name} does not answer on port {APID_PORT} of {' or '.join(addresses)}"
        for address in listening:
            try:
                stages = [spec["stage"] for spec in self._get(address, "machinestatus", "--insecure")]
            except Failure as error:
                return f"{host.name} ({address}) does not answer as a machine in maintenance mode does ({error})"
            if stages != ["maintenance"]:
                return f"{host.name} ({address}) is not in maintenance mode: its stage is {', '.join(stages)}"
        return None

    def node_name(self, host: Host) -> str:
        return str(self._only(host, "nodename")["nodename"])

    def version(self, host: Host) -> str:
        return str(self._only(host, "version")["version"])

    def addresses(self, host: Host) -> set[str]:
        return {spec["address"].partition("/")[0] for spec in self._as_admin(host, "addresses")}

    def config_contains(self, host: Host, text: str) -> bool:
        return any(text in str(spec) for spec in self._as_admin(host, "machineconfig", "v1alpha1"))

    def _only(self, host: Host, kind: str) -> Any:
        specs = self._as_admin(host, kind)
        if not specs:
            raise Failure(f"{host.name} does not report its {kind}")
        return specs[0]

    def _as_admin(self, host: Host, *query: str) -> list[Any]:
        talosconfig = str(self._folder.cluster / "out" / "talosconfig")
        return self._get(host.address, *query, "--talosconfig", talosconfig, "--endpoints", host.address)

    def _get(self, address: str, *arguments: str) -> list[Any]:
        output = self._run("get", *arguments, "--nodes", address, "--output", "yaml")
        try:
            return [resource["spec"] for resource in yaml.safe_load_all(output) if resource]
        except yaml.YAMLError:
            # The parser's message would quote the text, which may be a machine config.
            raise Failure(f"talosctl get {arguments[0]} printed no valid YAML for {address}") from None

    def _run(self, *arguments: str) -> str:
        command = [str(self._folder.programs / "talosctl"), *arguments]
        # Like the collection, dial the nodes directly.
        environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        try:
            result = subprocess.run(
                command,
                env=environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=60,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise Failure(f"talosctl {' '.join(arguments[:2])} did not end within 60 s") from None
        if result.returncode:
            raise Failure(f"talosctl {' '.join(arguments[:2])} failed: {' '.join(result.stderr.split())}")
        return result.stdout


def _listens(address: str) -> bool:
    try:
        socket.create_connection((address, APID_PORT), timeout=5).close()
    except OSError:
        return False
    return True
