import ast
import ipaddress
import ssl
import threading
import time
from base64 import b64encode
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from conformance import preflight
from conformance.errors import Failure
from conformance.probes.api import Api
from conformance.probes.credentials import Credentials
from conformance.probes.sampling import Sampler
from support.paths import ROOT

PEM = serialization.Encoding.PEM


class Authority:
    """As in Talos, all have the same name. Each is also its own server's certificate."""

    def __init__(self):
        key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("O=kubernetes")
        now = datetime.now(UTC)
        self.certificate = (
            x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
            .not_valid_before(now - timedelta(days=1))
            .not_valid_after(now + timedelta(days=1))
            .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
            .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
            .sign(key, hashes.SHA256())
            .public_bytes(PEM)
        )
        self.key = key.private_bytes(PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption())

    def store(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        pair = {"crt": b64encode(self.certificate).decode(), "key": b64encode(self.key).decode()}
        (folder / "secrets.yaml").write_text(yaml.safe_dump({"certs": {"k8s": pair}}))


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(b"{}")


class Server(HTTPServer):
    status = 200

    def use(self, signing, accepted, scratch):
        (scratch / "server.pem").write_bytes(signing.certificate + signing.key)
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.load_cert_chain(scratch / "server.pem")
        self.context.load_verify_locations(cadata=accepted.certificate.decode())
        self.context.verify_mode = ssl.CERT_REQUIRED

    def get_request(self):
        connection, address = super().get_request()
        return self.context.wrap_socket(connection, server_side=True), address


@pytest.fixture
def server():
    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_the_probe_gets_an_answer_at_every_stage_of_a_rotation(server, tmp_path):
    old, new, cluster = Authority(), Authority(), tmp_path / "cluster"
    old.store(cluster)
    api = Api(Credentials(cluster), [server.server_address])
    server.use(old, old, tmp_path)
    assert api.get("/") == {}
    new.store(cluster / "bundles" / "rotating" / "next")
    for signing, accepted in [(new, old), (old, new), (new, new), (old, old)]:
        server.use(signing, accepted, tmp_path)
        assert api.get("/") == {}


def test_neither_another_cluster_nor_an_error_nor_a_control_plane_counts_as_the_endpoint(server, tmp_path):
    own = Authority()
    own.store(tmp_path / "cluster")
    api = Api(Credentials(tmp_path / "cluster"), [server.server_address])
    server.use(Authority(), own, tmp_path)
    with pytest.raises(ssl.SSLCertVerificationError):
        api.probe_endpoint()

    server.use(own, own, tmp_path)
    with Server(("127.0.0.1", 0), Handler) as closed:
        dead = closed.server_address
    detour = Api(Credentials(tmp_path / "cluster"), [dead, server.server_address])
    assert detour.get("/") == {}
    with pytest.raises(ConnectionRefusedError):
        detour.probe_endpoint()

    server.status = 500
    with pytest.raises(OSError, match="HTTP 500"):
        api.probe_endpoint()


def test_an_endpoint_that_is_in_use_is_refused(server, tmp_path):
    server.use(Authority(), Authority(), tmp_path)
    with pytest.raises(Failure, match="already answers"):
        preflight.require_unused_endpoint(SimpleNamespace(server=server.server_address, endpoint="https://127.0.0.1"))


def test_the_scenario_imports_neither_the_collection_nor_the_lab():
    names = set()
    for path in (ROOT / "conformance").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                names.add(node.module)
    packages = {name.split(".")[0] for name in names}
    assert "ssl" in packages
    assert not packages & {"ansible", "ansible_collections", "plugins", "lab"}


def test_a_probe_that_has_stopped_has_no_call_under_way():
    begun, ended = threading.Event(), threading.Event()

    def attempt():
        begun.set()
        time.sleep(0.2)
        ended.set()

    sampler = Sampler(attempt, interval=60)
    sampler.start()
    begun.wait()
    sampler.stop()
    assert ended.is_set()
