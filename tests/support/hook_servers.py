"""The servers that examples/hooks talk to, each on a free port of loopback. `make test-hook-examples` installs them."""

import base64
import json
import os
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from ipaddress import ip_address
from pathlib import Path

import pytest
import urllib3
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from support.control_plane_programs import free_port
from support.lab import wait_until

FOLDER = Path(sys.prefix) / "hook-servers"
PYTHON = FOLDER / "bin" / "python"
LOOPBACK = "127.0.0.1"


def needs(program):
    reason = f"{program} is not installed; run `make test-hook-examples`"
    return pytest.mark.skipif(not (FOLDER / "bin" / program).exists(), reason=reason)


def confine(environment):
    """Give a playbook the examples' collections, and keep boto3 from looking for credentials or for AWS."""
    for name in [name for name in environment if name.startswith(("AWS_", "EC2_", "S3_"))]:
        del environment[name]
    environment |= {
        "ANSIBLE_COLLECTIONS_PATH": str(FOLDER / "collections"),
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        # HTTPS to any other address goes to a proxy port that is closed. Python does not read subnets here.
        "no_proxy": f"{environment['no_proxy']},{LOOPBACK}",
    }


def _accepts(port):
    with suppress(OSError), socket.create_connection((LOOPBACK, port), timeout=5):
        return True
    return False


@contextmanager
def _running(folder, port, program, *arguments, wrapper=()):
    log = folder / f"{program}.log"
    with log.open("wb") as output:
        environment = {"HOME": str(folder), "TMPDIR": str(folder), "PATH": os.defpath}
        environment["AWS_EC2_METADATA_DISABLED"] = "true"
        command = [*wrapper, FOLDER / "bin" / program, *map(str, arguments)]
        process = subprocess.Popen(command, stdout=output, stderr=output, cwd=folder, env=environment)
    try:
        wait_until(lambda: process.poll() is not None or _accepts(port), program)
        assert process.poll() is None, log.read_text()
        yield
    finally:
        process.kill()
        process.wait()


@contextmanager
def alertmanager(folder):
    """Yield its URL. It has no receiver to notify, and no listener for peers."""
    (folder / "alertmanager.yml").write_text("{route: {receiver: nobody}, receivers: [{name: nobody}]}")
    port = free_port()
    options = ["--config.file=alertmanager.yml", "--storage.path=data", "--cluster.listen-address="]
    options.append(f"--web.listen-address={LOOPBACK}:{port}")
    # Debian's build reads its templates from a fixed path, so it gets a mount namespace with the unpacked ones there.
    mounting = ["sh", "-c", 'mount --bind "$0" /usr/share && exec "$@"', FOLDER / "share"]
    wrapper = ["unshare", "--map-root-user", "--mount", *mounting]
    with _running(folder, port, "prometheus-alertmanager", *options, wrapper=wrapper):
        yield f"http://{LOOPBACK}:{port}"


@contextmanager
def s3(folder):
    """Yield its URL. It takes any keys."""
    port = free_port()
    with _running(folder, port, "moto_server", "--host", LOOPBACK, "--port", port):
        yield f"http://{LOOPBACK}:{port}"


@contextmanager
def chat():
    """Yield a webhook's URL, and the list of the texts that are posted to it. Other paths answer 404."""
    path, texts = "/services/MARKER-webhook", []

    class Webhook(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.path == path:
                texts.append(body["text"])
            self.send_response(200 if self.path == path else 404)
            self.end_headers()

    with HTTPServer((LOOPBACK, 0), Webhook) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{LOOPBACK}:{server.server_port}{path}", texts
        finally:
            server.shutdown()


class Bmc:
    """sushy-tools's emulator, with one system for each host. All of them are off at first."""

    USERNAME, PASSWORD = "operator", "MARKER-bmc"

    def __init__(self, folder, uuids):
        self._folder, self._uuids, self._port = folder, uuids, free_port()
        self.address, self.certificate = f"{LOOPBACK}:{self._port}", folder / "bmc.crt"

    def running(self):
        _write_self_signed(self.certificate, self._folder / "bmc.key")
        hashing = f"import bcrypt; print(bcrypt.hashpw(b'{self.PASSWORD}', bcrypt.gensalt(4)).decode())"
        digest = subprocess.run([PYTHON, "-c", hashing], capture_output=True, text=True, check=True).stdout
        (self._folder / "users").write_text(f"{self.USERNAME}:{digest}")
        settings = {
            "SUSHY_EMULATOR_AUTH_FILE": "users",
            "SUSHY_EMULATOR_FAKE_SYSTEMS": [
                {"uuid": uuid, "name": host, "power_state": "Off", "nics": []} for host, uuid in self._uuids.items()
            ],
        }
        (self._folder / "sushy.conf").write_text("".join(f"{name} = {value!r}\n" for name, value in settings.items()))
        options = ["--fake", "--config", "sushy.conf", "--ssl-certificate", "bmc.crt", "--ssl-key", "bmc.key"]
        listening = ["--interface", LOOPBACK, "--port", self._port]
        return _running(self._folder, self._port, "sushy-emulator", *options, *listening)

    def hosts_on(self):
        """The emulator takes up to 11 seconds to switch a system on."""
        login = base64.b64encode(f"{self.USERNAME}:{self.PASSWORD}".encode()).decode()
        tls = ssl.create_default_context(cafile=self.certificate)
        with urllib3.PoolManager(ssl_context=tls, headers={"Authorization": f"Basic {login}"}) as pool:
            url = f"https://{self.address}/redfish/v1/Systems"
            systems = {host: pool.request("GET", f"{url}/{uuid}").json() for host, uuid in self._uuids.items()}
        return {host for host, system in systems.items() if system["PowerState"] == "On"}

    @property
    def resets(self):
        """How many requests to change the power have come."""
        return (self._folder / "sushy-emulator.log").read_text().count("/Actions/ComputerSystem.Reset")


def _write_self_signed(certificate, key_file):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=bmc")
    now, hour = datetime.now(UTC), timedelta(hours=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - hour, now + hour)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address(LOOPBACK))]), False)
    pem = serialization.Encoding.PEM
    certificate.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem))
    key_file.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
