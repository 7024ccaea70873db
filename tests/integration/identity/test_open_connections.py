"""Connections to the Talos API that were opened with a certificate whose CA the node has since dropped."""

import subprocess
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from datetime import timedelta

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import DeadlineExpired
from ansible_collections.bronze.talos.plugins.module_utils._clients.handshake import talos_admits
from ansible_collections.bronze.talos.plugins.module_utils._clients.talos_api import TalosApi
from ansible_collections.bronze.talos.plugins.module_utils._clients.transport import Transport
from ansible_collections.bronze.talos.plugins.module_utils._cluster.machines.connections import end_open_connections
from ansible_collections.bronze.talos.plugins.module_utils._cluster.machines.observe import read_config
from ansible_collections.bronze.talos.plugins.module_utils._operations.rotation.edits import Level, edited
from ansible_collections.bronze.talos.plugins.module_utils._operations.rotation.secrets import Bundles
from ansible_collections.bronze.talos.plugins.module_utils._talos import client_configs
from ansible_collections.bronze.talos.plugins.module_utils._talos.bundle import Bundle
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine import Access, Probe
from support.in_process import open_context
from support.lab import BIN, wait_until
from support.rolling import BARE, running_cluster


@pytest.fixture
def cluster(tmp_path):
    with running_cluster(tmp_path, BARE, controlplanes=1, workers=1, no_storage=True) as running:
        yield running


@pytest.fixture
def real_cluster(tmp_path):
    """The lab in memory keeps no connection open."""
    with running_cluster(tmp_path, BARE, controlplanes=1, workers=1, no_storage=True, in_memory=False) as running:
        yield running


@contextmanager
def watching_events(talosconfig, address):
    """A talosctl that keeps one connection open, and exits when the node ends it."""
    options = ("--talosconfig", talosconfig, "--endpoints", address, "--nodes", address)
    with subprocess.Popen([BIN / "talosctl", "events", "--tail=-1", *options], stdout=subprocess.PIPE) as process:
        try:
            assert any(b"MachineStatusEvent" in line for line in process.stdout)
            yield process
        finally:
            process.kill()


@pytest.mark.extended
def test_a_connection_outlasts_its_ca_until_apid_is_restarted(real_cluster, tmp_path):
    cluster = real_cluster
    with closing(open_context(cluster.lab.directory)) as context, ExitStack() as stack:
        session, nodes = context.session, context.session.cluster.nodes
        fresh = Bundle.parse(session.talosctl.generate_secrets(session.settings.config_contract), "fresh")
        bundles = Bundles.replacing(fresh, session.bundle, ["talos_ca"])
        identity = fresh.talos_ca.issue("former", "os:reader", timedelta(hours=1))
        identity = replace(identity, ca=session.bundle.talos_ca.pem)
        (talosconfig := tmp_path / "talosconfig").write_text(client_configs.talosconfig("lab", identity, []))

        def set_old_ca(level, *, is_admitted):
            for node in nodes:
                config = edited(read_config(session.talos, node.address), bundles, {"talos_ca": level})
                session.talos.apply_config(Probe(Access.MEMBER, node.address), config.text, "no-reboot")
            for node in nodes:
                assert talos_admits(Transport(), session.talosctl.program, node.address, identity) == is_admitted

        set_old_ca(Level.ISSUE, is_admitted=True)
        watchers = [stack.enter_context(watching_events(talosconfig, node.address)) for node in nodes]
        set_old_ca(Level.DROP, is_admitted=False)
        assert [watcher.poll() for watcher in watchers] == [None, None]
        cluster.new_writes()

        end_open_connections(session, nodes, left="")

        wait_until(lambda: all(watcher.poll() is not None for watcher in watchers), "the connections to end", 30)
        assert [(call["host"], call["rpc"]) for call in cluster.new_writes()] == [("cp1", "Restart"), ("w1", "Restart")]
        assert all(session.talos.get(node.address, "version") for node in nodes)
        assert cluster.lab.audit() == []


def test_an_apid_that_keeps_running_fails_the_step_before_other_nodes_are_touched(cluster, monkeypatch):
    call, restarted = TalosApi.call, []

    def ignoring_restarts(api, address, *arguments, **options):
        return restarted.append(address) if arguments[0] == "restart" else call(api, address, *arguments, **options)

    monkeypatch.setattr(TalosApi, "call", ignoring_restarts)
    session = open_context(cluster.lab.directory, talos_wait_timeout=2).session
    with pytest.raises(DeadlineExpired, match=r"apid on cp1 to restart: the old process still runs\. Run again\."):
        end_open_connections(session, session.cluster.nodes, left="Run again.")
    assert restarted == [cluster.lab.address("cp1")]
