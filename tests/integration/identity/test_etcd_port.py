"""The probe of etcd's client port against a real etcd, behind the lab's port of each Talos version."""

import asyncio
import socket
import subprocess
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from unittest.mock import Mock

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._clients.handshake import etcd_admits, listens
from ansible_collections.bronze.talos.plugins.module_utils._clients.transport import Transport, _tls_context
from ansible_collections.bronze.talos.plugins.module_utils._presets.linkerd.pki import new_anchor
from ansible_collections.bronze.talos.plugins.module_utils._talos.bundle import Bundle
from lab.network import LoopbackBlock, Port, Relay
from lab.talos import pki
from lab.talos.endpoint.gateway import ETCD_PORT
from lab.talos.tls import GrpcOnlyRelay
from support.lab import BIN, wait_until
from support.offline import bundle_text

HOUR = timedelta(hours=1)


@pytest.fixture(scope="module")
def bundle():
    return Bundle.parse(bundle_text(), "the bundle")


@pytest.fixture(scope="module")
def block(bundle, tmp_path_factory):
    """Loopback addresses, with an etcd that trusts the bundle's CA at `api_server`."""
    block, folder = LoopbackBlock(), tmp_path_factory.mktemp("etcd")
    server = pki.issue(pki.Identity.from_config(bundle.data["certs"]["etcd"]), "etcd", names=[block.api_server])
    files = {
        "cert-file": server.certificate_pem,
        "key-file": server.key_pem,
        "trusted-ca-file": bundle.authority("etcd").pem,
    }
    for name, content in files.items():
        (folder / name).write_bytes(content)
    clients, peers = f"https://{block.api_server}:{ETCD_PORT}", f"http://{block.api_server}:2380"
    options = {
        **{name: name for name in files},
        **dict.fromkeys(("listen-client-urls", "advertise-client-urls"), clients),
        **dict.fromkeys(("listen-peer-urls", "initial-advertise-peer-urls"), peers),
        "initial-cluster": f"default={peers}",
        "client-cert-auth": "true",
        "enable-grpc-gateway": "false",
        "heartbeat-interval": 50,
        "election-timeout": 250,
    }
    command = [BIN / "etcd", *(f"--{name}={value}" for name, value in options.items())]
    with block.http_socket, subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as etcd:
        try:
            wait_until(lambda: listens(Transport(), block.api_server, ETCD_PORT), "etcd")
            yield block
        finally:
            etcd.kill()


def through(relay, block, client):
    """Runs the client against a node's address, whose port 2379 is this kind of relay."""
    address = block.address(1, 0)

    async def serve():
        port = Port(block, ETCD_PORT, lambda: relay(block.api_server, ETCD_PORT))
        port.open_on([address])
        try:
            return await asyncio.to_thread(client, address)
        finally:
            port.close()
            await asyncio.sleep(0)

    return asyncio.run(serve())


@pytest.mark.parametrize("relay", [Relay, GrpcOnlyRelay], ids=["up to Talos 1.13", "Talos 1.14"])
def test_the_probe_tells_a_trusted_certificate_from_another(relay, block, bundle):
    trusted = bundle.authority("etcd").issue("me", "me", HOUR)
    foreign = replace(new_anchor(datetime.now(UTC)).issue("me", "me", HOUR), ca=trusted.ca)
    assert through(relay, block, lambda address: etcd_admits(Transport(), address, trusted))
    assert not through(relay, block, lambda address: etcd_admits(Transport(), address, foreign))


def test_the_probe_asks_again_if_etcd_hangs_up_before_its_alert_arrives():
    transport = Mock(**{"first_reply.side_effect": [b"", OSError("TLSV1_ALERT_UNKNOWN_CA")]})
    assert not etcd_admits(transport, "127.0.0.1", None)


@pytest.mark.parametrize("protocols", [[], ["http/1.1"]])
def test_the_labs_grpc_port_hangs_up_on_a_client_without_http2(protocols, block, bundle):
    context = _tls_context(bundle.authority("etcd").issue("me", "me", HOUR), "issuer")
    context.check_hostname = False
    context.set_alpn_protocols(protocols)

    def connect(address):
        with socket.create_connection((address, ETCD_PORT), 10) as plain, context.wrap_socket(plain) as tls:
            return tls.version()

    assert through(Relay, block, connect)
    with pytest.raises(OSError, match="EOF"):
        through(GrpcOnlyRelay, block, connect)
